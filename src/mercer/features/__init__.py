"""Images and texts to vectors, through pretrained models."""

from mercer.features.files import Features, Model
from mercer.features.loading import load_features, load_matching

__all__ = ["Features", "Model", "load_features", "load_matching"]
