"""What each column is, decided on the pooled rows, and the rule that reads it as numbers."""
