"""Tables of up to ten million rows: builds, inserts, queries and pages read."""
