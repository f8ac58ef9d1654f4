"""Mercer compares distributions by turning each into a vector, its kernel mean embedding.

Start with `compare(a, b)`: do two tables differ, by how much, and where?
"""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "torch"]  # `import *` must work without the extra
