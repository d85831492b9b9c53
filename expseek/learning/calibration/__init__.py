"""Fits the gate's entropy bands and the answers' confidence to graded runs."""
