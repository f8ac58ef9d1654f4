"""What ties rows to each other: time, an identifier, or copies."""
