"""Scores, intervals, claims and plots, in NumPy over stored runs."""
