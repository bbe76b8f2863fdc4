"""Measures an index on a table that changes."""
