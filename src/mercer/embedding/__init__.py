"""Mean embeddings and the estimators built on them."""
