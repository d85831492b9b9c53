"""Runs model-written Python in confined processes, and trusts nothing that they return."""
