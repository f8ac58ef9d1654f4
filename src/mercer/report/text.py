"""Users' text, made safe to print."""

import unicodedata

# Control codes, lone surrogates and line breaks; then the marks that reverse the text's direction.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_MARKS = {*map(chr, range(0x202A, 0x202F)), *map(chr, range(0x2066, 0x206A))}


def printable(text: str) -> str:
    r"""`text` with whatever would command a terminal spelled out.

    Examples
    --------
    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return "".join(ascii(mark)[1:-1] if _is_unsafe(mark) else mark for mark in text)


def _is_unsafe(mark: str) -> bool:
    return unicodedata.category(mark) in UNSAFE_CATEGORIES or mark in UNSAFE_MARKS
