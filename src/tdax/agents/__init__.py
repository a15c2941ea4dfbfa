"""Linear agents, network agents, and the parts that they are made of."""
