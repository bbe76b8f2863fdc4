"""The learned router: the making of its shipped weights, and the routing paper's experiments."""
