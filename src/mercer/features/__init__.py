"""Images and texts to vectors, through pretrained models."""
