"""Files and frames as batches of Arrow columns."""
