"""Turns graded runs into knowledge: banks of past mistakes, and bands for the gate."""
