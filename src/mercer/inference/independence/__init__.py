"""The adaptive independence test."""
