"""The columns that a caller asks for, by name."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice

from mercer.inputs import column_key

type Wanted = Iterable[str | int] | str | int
"""The names of some columns, or of one."""
type Keep = Callable[[str, bool], bool]
"""Whether to keep a column that would be set aside, given its name and if it is a timestamp."""


@dataclass(frozen=True)
class Selection:
    """The only `columns` to read, those to `ignore`, and those that label the rows.

    A column that is in `columns` or `include`, or that `keep` asks for, is never set aside.
    """

    columns: Wanted | None = None
    ignore: Wanted = ()
    include: Wanted = ()
    groups: str | None = None
    keep: Keep | None = None
    split_by: str | None = None
    split_values: Sequence[object] | None = None
    time: str | None = None


def keyed(names: Sequence[str]) -> dict[str, str]:
    """Each name under its key. Names that differ only in case are told apart by their spelling."""
    uses = Counter(map(column_key, names))
    return {column_key(name) if uses[column_key(name)] == 1 else name: name for name in names}


def find_keys(names: dict[str, str], wanted: Wanted, option: str) -> list[str]:
    """The keys of the columns that an option names. `names` maps each key to its name."""
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    each: Iterable[object] = wanted if several else [wanted]  # type: ignore[assignment]
    found = (_inner_keys(names, one) or [find_key(names, one, option)] for one in each)
    return list(dict.fromkeys(chain.from_iterable(found)))


def _inner_keys(names: dict[str, str], wanted: object) -> list[str]:
    """The columns, such as "user.age", that stand for a column of records."""
    outer = column_key(wanted)
    return [] if outer in names else [key for key in names if key.startswith(f"{outer}.")]


def find_key(names: dict[str, str], wanted: object, option: str) -> str:
    for key in (str(wanted).strip(), column_key(wanted)):
        if key in names:
            return key
    close = get_close_matches(column_key(wanted), names, 1)
    hint = f"did you mean {names[close[0]]!r}?" if close else f"there are {listed(names.values())}"
    raise ValueError(f"{option} names {wanted!r}, which is not a column; {hint}")


def listed(texts: Collection[str], most: int = 12) -> str:
    """Some names or values, quoted for a message."""
    shown = ", ".join(repr(text[:60]) for text in islice(texts, most))
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
