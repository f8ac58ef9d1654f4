"""Arrays, frames and files as checked numeric rows with column descriptions, and back."""
