"""Linear learners, their features and the Monte Carlo correction."""
