"""Random tables, data and nearest-neighbour queries, for test_generated.py."""
