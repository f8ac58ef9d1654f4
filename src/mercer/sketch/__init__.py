"""Features fitted without labels, and their sums over bins of rows."""
