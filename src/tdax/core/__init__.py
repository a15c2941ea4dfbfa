"""The few types that all else shares: agents, problems, settings and errors."""
