"""The way back: rows of numbers as the kind of container, and the types, that they came in."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.arrays import ArraySample, is_frame
from mercer.data.buffers import Array, is_text
from mercer.data.cells import read_cell
from mercer.data.columns import TICKS, distinct_labels
from mercer.data.encoder import Rule
from mercer.data.parts import FramePart
from mercer.data.paths import is_path
from mercer.data.sample import Sample
from mercer.data.stream import TableSample
from mercer.inputs import EXACT, Data, Floats, is_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Field:
    """A column as it came. `words` are a category's levels, or the two words of a boolean.

    Numbers outside `finite` stand for the infinities. Codes such as 02139 are padded to `digits`.
    """

    name: str | int | None
    words: tuple[str, ...] = ()
    whole: bool = False
    dtype: str = ""
    epoch: Sequence[float] | None = None
    finite: Sequence[float] | None = None
    digits: int = 0
    origin: int = 0


@dataclass(frozen=True)
class Form:
    """What an input looked like. `empty` is a table's Arrow batch with no rows, in base 64."""

    library: str
    fields: tuple[Field, ...]
    is_vector: bool = False
    empty: str = ""

    def restore(self, values: Floats) -> Data:
        """`values` in the input's kind of container; a file's as an Arrow table.

        Integers and level codes are rounded, and NaN is a blank. Set-aside columns are absent.
        """
        values = np.asarray(values, dtype=np.float64)
        if self.library in ("numpy", "torch"):
            return self._array(values[:, 0] if self.is_vector else values)
        empty = pa.ipc.open_stream(base64.b64decode(self.empty)).read_next_batch()
        columns = zip(self.fields, empty.columns, values.T, strict=True)
        table = pa.table([_restored(*column) for column in columns], schema=empty.schema)
        if self.library == "pandas":
            return self._pandas(table)
        if self.library == "polars":
            frame = import_module("polars").DataFrame(table)
            return frame.to_series() if self.is_vector else frame
        return table[0] if self.is_vector else table

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> "Form":
        stored = json.loads(text)
        if (version := stored.pop("format_version", None)) != FORMAT_VERSION:
            raise ValueError(f"the stored columns have format {version}, not {FORMAT_VERSION}")
        fields = (Field(**one | {"words": tuple(one["words"])}) for one in stored.pop("fields"))
        return cls(fields=tuple(fields), **stored)

    def _array(self, values: Floats) -> Data:
        dtype = np.dtype(self.fields[0].dtype)
        array = (values if dtype.kind == "f" else _rounded(values, dtype)).astype(dtype)
        if self.library == "torch":
            return import_module("torch").from_numpy(array)
        return array

    def _pandas(self, table: Any) -> Data:
        frame = table.to_pandas()
        for name, field in zip(table.column_names, self.fields, strict=True):
            if field.dtype and field.dtype != str(frame[name].dtype):
                frame[name] = frame[name].astype(field.dtype)
        frame.columns = [field.name for field in self.fields]
        return frame.iloc[:, 0].rename(self.fields[0].name) if self.is_vector else frame


def find_form(data: Data, sample: Sample, values: Floats) -> Form:
    """The form of `data`, which was read as `sample`, with the rows `values`."""
    if isinstance(sample, TableSample):
        return _table_form(data, sample, values)
    assert isinstance(sample, ArraySample)
    fields = (Field(None, dtype=sample.rows.dtype.name),)
    is_vector = not is_path(data) and (data.ndim if hasattr(data, "ndim") else np.ndim(data)) == 1
    return Form("torch" if hasattr(data, "detach") else "numpy", fields, is_vector)


def _table_form(data: Data, sample: TableSample, values: Floats) -> Form:
    part = sample.source.parts[0]
    first, _ = next(sample.source.pieces(sample.encoder.keys))
    fields, arrays, schema, originals = [], [], [], {}
    if hasattr(data, "iloc"):
        each = data.items() if is_table(data) else [(data.to_frame().columns[0], data)]
        originals = {str(label): series for label, series in each}
    for rule, column in zip(sample.encoder.rules, values.T, strict=True):
        array, filled = first[rule.key], column[~np.isnan(column)]
        words = rule.column.levels or (_boolean_words(rule) if is_text(array) else ())
        whole = not rule.column.finite and bool((filled % 1 == 0).all())
        name, finite, origin = rule.column.name, rule.column.finite, rule.column.origin
        field = Field(name, words, whole, epoch=rule.epoch, finite=finite, origin=origin)
        if whole and is_text(array) and rule.meaning == "number" and (filled >= 0).all():
            field = replace(field, digits=_padded_digits(array))
        is_retyped = is_text(array) and (is_path(data) or not words)
        arrays.append(pa.nulls(0, _natural_type(rule, field, filled)) if is_retyped else array[:0])
        entry = pa.field(rule.column.name, arrays[-1].type)
        if isinstance(part, FramePart):
            entry = part.table.field(part.places[rule.key]).with_type(entry.type)
            if (series := originals.get(entry.name)) is not None:
                dtype = "" if is_retyped else str(series.dtype)
                field = replace(field, name=_plain(series.name), dtype=dtype)
        fields.append(field)
        schema.append(entry)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.schema(schema)) as writer:
        writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(schema)))
    library = (
        "pandas" if hasattr(data, "iloc") else "polars" if hasattr(data, "to_arrow") else "arrow"
    )
    is_vector = is_frame(data) and not is_table(data)
    return Form(library, tuple(fields), is_vector, base64.b64encode(sink.getvalue()).decode())


def _plain(name: object) -> str | int | None:
    """A pandas label as something that JSON can hold."""
    if isinstance(name, int | np.integer):
        return int(name)
    return None if name is None else str(name)


def _boolean_words(rule: Rule) -> tuple[str, ...]:
    spelled = {read_cell(word).value: word for word in rule.spellings}
    is_yes_or_no = any(word.casefold() in ("yes", "no") for word in rule.spellings)
    return (spelled.get(0, "no"), spelled.get(1, "yes")) if is_yes_or_no else ()


def _padded_digits(array: Array) -> int:
    """The length of the labels that start with zeros, or 0 if there are none."""
    labels = distinct_labels(array)[1]
    return min((len(one) for one in labels if re.fullmatch(r"0\d+", one)), default=0)


def _natural_type(rule: Rule, field: Field, filled: Floats) -> Any:
    """The type for a column that was read from text."""
    words, whole = field.words, field.whole
    if words or field.digits or abs(field.origin) + EXACT > 2**63:
        return pa.string()
    if rule.meaning == "boolean":
        return pa.bool_()
    if rule.meaning == "duration":
        return pa.duration("s" if whole else "us")
    if rule.meaning == "timestamp" and not rule.epoch:
        return pa.timestamp("s" if whole else "us") if (filled % 86_400).any() else pa.date32()
    return pa.int64() if whole and np.abs(filled).max(initial=0) < 2**63 else pa.float64()


def _restored(field: Field, empty: Array, values: Floats) -> Array:
    blank, kind = np.isnan(values), empty.type
    values = np.where(blank, 0.0, values)
    if field.words:
        codes = pa.array(np.rint(values).clip(0, len(field.words) - 1).astype(int), mask=blank)
        if not pa.types.is_dictionary(kind):
            return pa.array(field.words).take(codes).cast(kind)
        return _categorical(field.words, codes, empty)
    if pa.types.is_boolean(kind):
        return pa.array(values >= 0.5, mask=blank)
    if field.digits or field.origin:
        texts = [f"{field.origin + round(one):0{field.digits}}" for one in values.tolist()]
        return pa.array(texts, pa.string(), mask=blank).cast(kind)
    if field.finite:
        low, high = field.finite
        values = np.select([values < low, values > high], [-np.inf, np.inf], values)
    if field.epoch:
        values = values / field.epoch[1] + field.epoch[0]
    if pa.types.is_date(kind):
        return pa.array(_rounded(values / 86_400, np.dtype("int32")), pa.date32(), mask=blank).cast(
            kind
        )
    values = np.rint(values) if field.whole else values
    if pa.types.is_temporal(kind):
        ticks = _rounded(values * TICKS[kind.unit], np.dtype(f"int{kind.bit_width}"))
        return pa.array(ticks, mask=blank).view(kind)
    if pa.types.is_integer(kind):
        values = _rounded(values, np.dtype(str(kind)))
    return pa.array(values, mask=blank).cast(kind, safe=False)


def _categorical(words: tuple[str, ...], codes: Array, empty: Array) -> Array:
    """Levels as entries of the input's own dictionary, which keeps their types and their order."""
    known = distinct_labels(empty)[1][1:]
    if not set(known) >= set(words):
        return pa.array(words).take(codes).dictionary_encode().cast(empty.type)
    places = pc.index_in(pa.array(words), value_set=pa.array(known)).take(codes)
    return pa.DictionaryArray.from_arrays(
        places.cast(empty.type.index_type), empty.dictionary, ordered=empty.type.ordered
    )


def _rounded(values: Floats, dtype: np.dtype[Any]) -> Any:
    """The nearest values that an integer or boolean type can hold."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (
        np.rint(values)
        .clip(low, high if high < 2**53 else np.nextafter(float(high), 0))
        .astype(dtype)
    )
