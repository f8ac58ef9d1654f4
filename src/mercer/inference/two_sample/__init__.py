"""The adaptive two-sample test."""
