"""Users' text, made safe to print: short, free of control codes, and in the stream's encoding."""

import unicodedata

# Control codes, lone surrogates and line breaks; then the marks that reverse the text's direction.
UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
UNSAFE_MARKS = {*map(chr, range(0x202A, 0x202F)), *map(chr, range(0x2066, 0x206A))}
PLAIN = {"→": "->", "−": "-", "×": "x", "÷": "/", "“": '"', "”": '"', "…": "...", "°": ""}
PLAIN |= {"²": "^2", "─": "-", "━": "=", "●": "o", "█": "#"}
LONGEST_LABEL = 40


def printable(text: str) -> str:
    r"""`text` with whatever would command a terminal spelled out.

    Examples
    --------
    >>> print(printable("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return "".join(ascii(mark)[1:-1] if _is_unsafe(mark) else mark for mark in text)


def encodable(text: str, encoding: str) -> str:
    r"""`text` in the characters that `encoding` has.

    Examples
    --------
    >>> print(encodable("MMD² of “é” → 0", "ascii"))
    MMD^2 of "\xe9" -> 0
    """
    if not encoding.lower().startswith("utf"):  # some have the symbols, but twice as wide
        text = text.translate(str.maketrans(PLAIN))
    return spelled_out(text, encoding)


def spelled_out(text: str, encoding: str) -> str:
    """What `encoding` lacks becomes a plain form if it is one of our symbols, or else an escape."""
    lacking = {mark: form for mark, form in PLAIN.items() if not mark.encode(encoding, "ignore")}
    plain = text.translate(str.maketrans(lacking))
    return plain.encode(encoding, "backslashreplace").decode(encoding)


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    """`text` without its middle, if it is long: names often differ at their ends alone."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[1 - most // 3 :]}"


def _is_unsafe(mark: str) -> bool:
    return unicodedata.category(mark) in UNSAFE_CATEGORIES or mark in UNSAFE_MARKS
