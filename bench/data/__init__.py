"""Data sets, their queries and the true answers."""
