"""Agents that learn with neural networks."""
