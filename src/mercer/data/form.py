"""The way back: rows of numbers as the kind of container, and the types, that they came in."""

import base64
import json
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.arrays import ArraySample, is_frame
from mercer.data.buffers import Array, is_text
from mercer.data.cells import read_cell
from mercer.data.columns import TICKS, distinct_labels
from mercer.data.encoder import Rule
from mercer.data.files import TextPart
from mercer.data.paths import is_path
from mercer.data.sample import Sample
from mercer.data.stream import TableSample
from mercer.inputs import Data, Floats, is_table

FORMAT_VERSION = 1
Library: TypeAlias = Literal["numpy", "torch", "pandas", "polars", "arrow"]


@dataclass(frozen=True)
class Field:
    """A column as it came. `words` are a category's levels, or the two words of a boolean."""

    name: str | int | None
    meaning: str = "number"
    words: tuple[str, ...] = ()
    whole: bool = False
    dtype: str = ""
    epoch: tuple[float, float] | None = None


@dataclass(frozen=True)
class Form:
    """What an input looked like. `empty` is a table's Arrow batch with no rows, in base 64."""

    library: Library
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
        table = pa.table([_restored(*column) for column in columns], names=empty.column_names)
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
        fields = (
            Field(
                **{key: tuple(one) if isinstance(one, list) else one for key, one in field.items()}
            )
            for field in stored.pop("fields")
        )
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
    source, rules = sample.source, sample.encoder.rules
    part = source.parts[0]
    library: Library = "arrow"
    if is_frame(data):
        library = (
            "pandas"
            if hasattr(data, "iloc")
            else "polars"
            if hasattr(data, "to_arrow")
            else "arrow"
        )
    fields, arrays = [], []
    places = [part.places[rule.key] for rule in rules]
    first = next((found for found, _ in part.read(places)), [pa.nulls(0)] * len(rules))
    for rule, place, array, column in zip(rules, places, first, values.T, strict=True):
        filled = column[~np.isnan(column)]
        name: Any = rule.column.name
        dtype = ""
        if library == "pandas":
            series = data.iloc[:, place] if is_table(data) else data
            name = series.name.item() if isinstance(series.name, np.generic) else series.name
            name, dtype = name if isinstance(name, int | None) else str(name), str(series.dtype)
        words = rule.column.levels or (_boolean_words(rule) if is_text(array) else ())
        whole = bool((filled % 1 == 0).all())
        if isinstance(part, TextPart) or (is_text(array) and not words):
            array, dtype = pa.nulls(0, _natural_type(rule, words, filled, whole=whole)), ""
        elif is_path(data) and is_text(array):
            array = pa.nulls(0, pa.string())
        fields.append(Field(name, rule.meaning, words, whole, dtype, rule.epoch))
        arrays.append(array[:0])
    names = [
        part.given_names[place] if is_frame(data) else source.names[rule.key]
        for rule, place in zip(rules, places, strict=True)
    ]
    empty = pa.RecordBatch.from_arrays(arrays, names)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, empty.schema) as writer:
        writer.write_batch(empty)
    stored = base64.b64encode(sink.getvalue()).decode()
    return Form(library, tuple(fields), is_frame(data) and not is_table(data), stored)


def _boolean_words(rule: Rule) -> tuple[str, ...]:
    spelled = {read_cell(word).value: word for word in rule.spellings}
    is_yes_or_no = any(word.casefold() in ("yes", "no") for word in rule.spellings)
    return (spelled.get(0, "no"), spelled.get(1, "yes")) if is_yes_or_no else ()


def _natural_type(rule: Rule, words: tuple[str, ...], filled: Floats, *, whole: bool) -> Any:
    """The type for a column that was read from text."""
    if words or rule.meaning == "boolean":
        return pa.string() if words else pa.bool_()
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
