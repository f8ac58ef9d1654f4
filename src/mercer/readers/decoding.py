"""Bytes as text."""

import os

HEAD_BYTES = 1 << 20
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(content: bytes, name: object) -> tuple[str, str]:
    """The text of a file's first `HEAD_BYTES`, and the name of the codec for all of it."""
    import chardet

    # A table is too unlike prose for any detector to tell one code page from another.
    page = os.environ.get("MERCER_CODE_PAGE") or "cp1252"
    try:
        encoding = chardet.detect(
            content,
            include_encodings=[*UNICODE, page],
            no_match_encoding=page,
            max_bytes=len(content) + 1,
            compat_names=False,
        )["encoding"]
    except ValueError as error:
        raise ValueError(
            f"MERCER_CODE_PAGE must name a code page, such as cp1251, not {page!r}"
        ) from error
    # chardet takes ASCII for binary once 1% of it is padding or other control codes.
    if encoding in (None, "ascii") and content.isascii():
        encoding = "utf-8"
    if encoding is None:
        raise ValueError(
            f"{name} is not text in a known encoding; save it as UTF-8, or a table as Parquet"
        )
    return content.decode(encoding, "replace").lstrip("\ufeff"), encoding
