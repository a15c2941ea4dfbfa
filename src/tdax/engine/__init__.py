"""Runs agents: one run, then many over seeds, settings and devices."""
