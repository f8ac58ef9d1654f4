"""The only code that loops over many pairs of rows."""
