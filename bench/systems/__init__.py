"""The systems that are measured, and the database that some of them share."""
