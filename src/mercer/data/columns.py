"""A column of an Arrow batch as numbers or as labels. Text is read once per distinct value."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.buffers import Array, from_texts, is_text, to_floats, to_numpy
from mercer.data.cells import Meaning, as_label
from mercer.inputs import Floats, Integers

USUAL_BLANKS = from_texts(["NA", "N/A", "n/a", "NULL", "null", "#N/A"])
PARSED = pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")
TRIED_FIRST = 32
TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def typed_values(array: Array) -> tuple[Meaning, Floats] | None:
    """The meaning and values of a column that Arrow can convert whole; otherwise None."""
    kind = array.type
    if is_text(array):
        return _parsed(array)
    if pa.types.is_dictionary(kind):
        return typed_values(array.dictionary_decode())
    if pa.types.is_boolean(kind):
        return "boolean", to_floats(array)
    if pa.types.is_decimal(kind):
        # Through text, 0.1 becomes the float that a CSV file's 0.1 does.
        return "number", to_floats(array.cast(pa.string()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return "number", to_floats(array)
    if pa.types.is_date(kind):
        return typed_values(array.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = to_floats(array.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
        return "timestamp" if pa.types.is_timestamp(kind) else "duration", ticks / TICKS[kind.unit]
    return None


def distinct_labels(array: Array) -> tuple[Integers, list[str]]:
    """Labels, and each row's place among them. The first is the blank; some may be unused."""
    if not pa.types.is_dictionary(array.type):
        is_float = array.type == pa.float64()
        array = (array if is_float else array.cast(pa.large_string())).dictionary_encode()
    labels = [
        "" if entry is None else as_label(str(entry)) for entry in array.dictionary.to_pylist()
    ]
    return to_numpy(array.indices, np.int64, -1) + 1, ["", *labels]


def nulled(array: Array, blanks: Array) -> Array:
    """Text with null in place of `blanks`."""
    is_blank = pc.is_in(array, value_set=blanks)
    return (
        pc.if_else(is_blank, pa.nulls(len(array), array.type), array)
        if is_blank.true_count
        else array
    )


def _parsed(array: Array) -> tuple[Meaning, Floats] | None:
    if pa.types.is_dictionary(array.type):
        found = _parsed(array.dictionary)
        places = to_numpy(array.indices, np.int64, -1)
        return found and (found[0], np.append(found[1], np.nan)[places])
    for tidy, kind in [(False, pa.float64()), *((True, one) for one in PARSED)]:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # A cast that fails is slow, so a few cells try it first.
            if len(array) > TRIED_FIRST:
                (_tidied(array[:TRIED_FIRST]) if tidy else array[:TRIED_FIRST]).cast(kind)
            return typed_values((_tidied(array) if tidy else array).cast(kind))
    return None


def _tidied(array: Array) -> Array:
    return nulled(pc.ascii_trim_whitespace(array.cast(pa.string())), USUAL_BLANKS)
