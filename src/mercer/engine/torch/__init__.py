"""The tiled engine in PyTorch: the same code on any device. It loads when a tensor is given."""
