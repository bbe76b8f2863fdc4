"""The queries that applications send: tenants, dates, JSON, joins and unindexed conditions."""
