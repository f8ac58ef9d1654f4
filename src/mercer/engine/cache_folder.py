"""Where Mercer keeps what it could make again: compiled code and features."""

import os
from pathlib import Path

from platformdirs import user_cache_dir


def cache_folder() -> Path:
    """`MERCER_CACHE_DIR`, or else the user's cache folder for Mercer. It may not exist yet."""
    return Path(os.environ.get("MERCER_CACHE_DIR") or user_cache_dir("mercer"))
