"""One run: the loop, what it records, and the executors that compute it."""
