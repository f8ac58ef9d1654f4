"""Scores for generative models, on features."""
