"""The conditional independence test."""
