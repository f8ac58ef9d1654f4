"""Bytes as text."""

import chardet

# A table is too unlike prose to tell Windows' code pages apart, so only the commonest is read.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def decode(content: bytes, name: object) -> tuple[str, str]:
    """The text of a file or of its start, and the name of its codec."""
    found = chardet.detect(
        content, include_encodings=ENCODINGS, max_bytes=len(content) + 1, compat_names=False
    )
    if (encoding := found["encoding"]) is None:
        raise ValueError(
            f"{name} is not text in a known encoding; save it as UTF-8, or a table as Parquet"
        )
    return content.decode(encoding, "replace"), encoding
