"""The inverse of reading: rows of numbers in the container, and the types, that they came in."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals import dependencies, to_native
from numpy.typing import NDArray
lazy import pandas
lazy import polars
lazy import torch

from mercer.data.arrays import ArraySample
from mercer.data.open import is_tabular
from mercer.data.sample import Dataset
from mercer.data.tables import TableSample
from mercer.inputs import EXACT, Floats, is_table, is_tensor
from mercer.readers.arrow import Array, Records, is_text
from mercer.readers.cells import read_cell
from mercer.readers.parse import TICKS, distinct_labels
from mercer.readers.paths import is_path
from mercer.readers.source import FramePart
from mercer.schema.rules import Rule

FORMAT_VERSION = 1
STAND_IN = "synthetic-"

type Label = str | float | None


@dataclass(frozen=True)
class Field:
    """A column as it came. `words` are a category's levels, or the two words of a boolean.

    An empty word is a level that gets a stand-in: one for each row if `fresh`, or else its own.
    Codes such as 02139 are padded to `digits`. `dtype` is NumPy's or pandas'. `finite` and `origin`
    are as in `Column`, and `epoch` as in `Rule`.
    """

    name: Label | Sequence[Label]
    words: tuple[str, ...] = ()
    whole: bool = False
    dtype: str = ""
    epoch: Sequence[float] | None = None
    finite: Sequence[float] | None = None
    digits: int = 0
    origin: int = 0
    fresh: bool = False


@dataclass(frozen=True)
class Form:
    """What an input looked like. `empty` is a table's Arrow batch with no rows, in base 64.

    `header` has the name of each level of a pandas table's column labels, and its type if they
    are times, which are stored as text.
    """

    library: str
    fields: tuple[Field, ...]
    is_vector: bool = False
    empty: str = ""
    header: Sequence[tuple[Label, str]] = ()

    @property
    def is_array(self) -> bool:
        return self.library in ("numpy", "torch")

    def restore(self, values: Floats) -> Any:
        """`values` in the input's kind of container; a file's as an Arrow table.

        Integers and level codes are rounded, and NaN is a blank. Set-aside columns are absent.
        """
        values = np.asarray(values, dtype=np.float64)
        if self.is_array:
            return self._array(values)
        empty = self._empty()
        columns = zip(self.fields, empty.columns, values.T, strict=True)
        table = pa.table([_restored(*column) for column in columns], schema=empty.schema)
        if self.library == "pandas":
            return self._pandas(table)
        if self.library == "polars":
            frame = polars.DataFrame(table)
            return frame.to_series() if self.is_vector else frame
        return table[0] if self.is_vector else table

    def zones(self) -> list[str | None]:
        """Each column's time zone, if the columns have types."""
        kinds = self._empty().schema.types if self.empty else []
        return [getattr(kind, "tz", None) for kind in kinds]

    def with_stand_ins(self, at: int, hidden: Floats, *, fresh: bool) -> Form:
        """This form with no trace of a column's `hidden` levels or numbers.

        Numbers are then given as their ranks, which count from `number_origin`.
        """
        field, empty = self.fields[at], self._empty()
        kind = original = empty.schema.types[at]
        if field.words:
            words = np.array(field.words, object)
            words[hidden.astype(int)] = ""
            field = replace(field, words=tuple(words))
            # Plain text, since a dictionary type would hold the levels.
            kind = kind if kind == pa.large_string() else pa.string()
        else:
            origin = number_origin(max(abs(field.origin + int(one)) for one in hidden[[0, -1]]))
            field = replace(field, origin=origin, finite=None, epoch=None)
            is_roomy = kind == pa.float64() and origin < EXACT / 2
            kind = kind if is_roomy else pa.int64() if origin < 2**62 else pa.string()
        dtype = field.dtype if kind == original or field.dtype == "category" else ""
        field = replace(field, fresh=fresh, dtype=dtype)
        fields = (*self.fields[:at], field, *self.fields[at + 1 :])
        empty = empty.set_column(at, pa.field(empty.schema.names[at], kind), pa.nulls(0, kind))
        return replace(self, fields=fields, empty=_as_base64(empty))

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Form:
        stored = json.loads(text)
        if (version := stored.pop("format_version", None)) != FORMAT_VERSION:
            raise ValueError(f"the stored columns have format {version}, not {FORMAT_VERSION}")
        fields = (Field(**one | {"words": tuple(one["words"])}) for one in stored.pop("fields"))
        return cls(fields=tuple(fields), **stored)

    def _empty(self) -> Records:
        return pa.ipc.open_stream(base64.b64decode(self.empty)).read_next_batch()

    def _array(self, values: Floats) -> Any:
        if self.empty:  # long integers, which were read as a table
            table = replace(self, library="arrow", is_vector=False).restore(values)
            array = np.column_stack([column.to_numpy() for column in table.columns])
        else:
            dtype = np.dtype(self.fields[0].dtype)
            array = (values if dtype.kind == "f" else _rounded(values, dtype)).astype(dtype)
        array = array[:, 0] if self.is_vector else array
        return torch.from_numpy(array) if self.library == "torch" else array

    def _pandas(self, table: pa.Table) -> Any:
        frame = table.to_pandas()
        for name, field in zip(table.column_names, self.fields, strict=True):
            if field.dtype and field.dtype != str(frame[name].dtype):
                frame[name] = frame[name].astype(field.dtype)
        labels = [
            tuple(one.name) if isinstance(one.name, list) else one.name for one in self.fields
        ]
        if self.is_vector:
            return frame.iloc[:, 0].rename(labels[0])
        if not self.header:
            return frame.set_axis(labels, axis=1)
        rows = zip(*labels, strict=True) if len(self.header) > 1 else [labels]
        levels = [
            pandas.Index(list(row), dtype or None, name=name, tupleize_cols=False)
            for row, (name, dtype) in zip(rows, self.header, strict=True)
        ]
        return frame.set_axis(levels if len(levels) > 1 else levels[0], axis=1)


def find_form(data: Any, dataset: Dataset) -> Form:
    """The form of `data`, which was read as the one sample of `dataset`."""
    [sample] = dataset.samples
    if isinstance(sample, TableSample):
        form = _table_form(data, sample, dataset.values)
        if is_tabular(data):
            return form
    else:
        assert isinstance(sample, ArraySample)
        form = Form("numpy", (Field(None, dtype=sample.rows.dtype.name),))
    is_vector = not is_path(data) and np.ndim(data) == 1
    return replace(form, library="torch" if is_tensor(data) else "numpy", is_vector=is_vector)


def _table_form(data: Any, sample: TableSample, values: Floats) -> Form:
    data, library, originals = to_native(data, pass_through=True), "arrow", {}
    if dependencies.is_pandas_like_dataframe(data) or dependencies.is_pandas_like_series(data):
        each = data.items() if is_table(data) else [(data.to_frame().columns[0], data)]
        library, originals = "pandas", {str(label): series for label, series in each}
    elif dependencies.is_polars_dataframe(data) or dependencies.is_polars_series(data):
        library = "polars"
    part = sample.source.parts[0]
    first, _ = next(sample.source.pieces([rule.key for rule in sample.schema.rules]))
    fields, arrays, schema = [], [], []
    for rule, column in zip(sample.schema.rules, values.T, strict=True):
        array, filled = first[rule.key], column[~np.isnan(column)]
        field = _find_field(rule, array, filled)
        is_retyped = is_text(array) and (is_path(data) or not field.words)
        arrays.append(pa.nulls(0, _parsed_type(rule, field, filled)) if is_retyped else array[:0])
        entry = pa.field(rule.column.name, arrays[-1].type)
        if isinstance(part, FramePart):
            entry = part.table.field(part.places[rule.key]).with_type(entry.type)
            if (series := originals.get(entry.name)) is not None:
                dtype = "" if is_retyped else str(series.dtype)
                field = replace(field, name=_plain(series.name), dtype=dtype)
        fields.append(field)
        schema.append(entry)
    empty = _as_base64(pa.RecordBatch.from_arrays(arrays, schema=pa.schema(schema)))
    is_vector, header = not (is_path(data) or is_table(data)), []
    # The keys of a record are columns without labels of their own.
    if not is_vector and all(entry.name in originals for entry in schema):
        levels = map(data.columns.get_level_values, range(data.columns.nlevels))
        # Only an index of dates, periods or durations has a frequency.
        header = [(_plain(one.name), str(one.dtype) * hasattr(one, "freq")) for one in levels]
    return Form(library, tuple(fields), is_vector, empty, header)


def _find_field(rule: Rule, array: Array, filled: Floats) -> Field:
    """From a column's first cells as they came, and all its values that are not blank."""
    column, words, digits = rule.column, rule.column.levels, 0
    whole = not column.finite and bool((filled % 1 == 0).all())
    is_yes_or_no = any(word.casefold() in ("yes", "no") for word in rule.spellings)
    if is_text(array) and is_yes_or_no and not words:
        spelled = {read_cell(word).value: word for word in rule.spellings}
        words = spelled.get(0, "no"), spelled.get(1, "yes")
    if is_text(array) and whole and rule.meaning == "number" and (filled >= 0).all():
        padded = (one for one in distinct_labels(array)[1] if re.fullmatch(r"0\d+", one))
        digits = min(map(len, padded), default=0)
    return Field(column.name, words, whole, "", rule.epoch, column.finite, digits, column.origin)


def _as_base64(empty: Records) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, empty.schema) as writer:
        writer.write_batch(empty)
    return base64.b64encode(sink.getvalue()).decode()


def _plain(name: Any) -> Any:
    """A pandas label as something that JSON can hold."""
    if isinstance(name, tuple):
        return list(map(_plain, name))
    name = name.item() if isinstance(name, np.number | np.bool_) else name
    return name if isinstance(name, int | float | None) else str(name)


def _parsed_type(rule: Rule, field: Field, filled: Floats) -> pa.DataType:
    """The type for a column that was read from text."""
    whole = field.whole
    if field.words or field.digits or abs(field.origin) + EXACT > 2**63:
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
    serials = np.arange(1.0, len(values) + 1) if field.fresh else values + 1
    if field.words:
        codes = pa.array(np.rint(values).clip(0, len(field.words) - 1).astype(int), mask=blank)
        if pa.types.is_dictionary(kind):
            return _categorical(field.words, codes, empty)
        words = pa.array(field.words).take(codes)
        if "" in field.words:
            words = pc.if_else(pc.equal(words, ""), text_stand_ins(serials), words)
        return words.cast(kind)
    if pa.types.is_boolean(kind):
        return pa.array(values >= 0.5, mask=blank)
    if field.digits or field.origin:
        numbers = (serials if field.fresh else values).tolist()
        texts = [f"{field.origin + round(one):0{field.digits}}" for one in numbers]
        return pa.array(texts, pa.string(), mask=blank).cast(kind)
    if field.finite:
        low, high = field.finite
        values = np.select([values < low, values > high], [-np.inf, np.inf], values)
    if field.epoch:
        values = values / field.epoch[1] + field.epoch[0]
    if pa.types.is_date(kind):
        days = _rounded(values / 86_400, np.dtype("int32"))
        return pa.array(days, pa.date32(), mask=blank).cast(kind)
    values = np.rint(values) if field.whole else values
    if pa.types.is_temporal(kind):
        ticks = _rounded(values * TICKS[kind.unit], np.dtype(f"int{kind.bit_width}"))
        return pa.array(ticks, mask=blank).view(kind)
    if pa.types.is_integer(kind):
        values = _rounded(values, np.dtype(str(kind)))
    return pa.array(values, mask=blank).cast(kind, safe=False)


def text_stand_ins(serials: NDArray[Any]) -> Array:
    """Text that cannot be taken for a real value: synthetic-1, synthetic-2 and so on."""
    return pc.binary_join_element_wise(STAND_IN, pa.array(serials.astype(int)).cast("string"), "")


def number_origin(largest: float) -> int:
    """Where stand-ins for numbers start: they have one more digit than the `largest` real one."""
    return int(10 ** len(str(round(largest))))


def _categorical(words: tuple[str, ...], codes: Array, empty: Array) -> Array:
    """Levels as entries of the input's own dictionary, which keeps their types and their order."""
    known = distinct_labels(empty)[1][1:]
    if not set(known) >= set(words):
        return pa.array(words).take(codes).dictionary_encode().cast(empty.type)
    places = pc.index_in(pa.array(words), value_set=pa.array(known)).take(codes)
    return pa.DictionaryArray.from_arrays(
        places.cast(empty.type.index_type), empty.dictionary, ordered=empty.type.ordered
    )


def _rounded(values: Floats, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The nearest values that an integer or boolean type can hold."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    high = high if high < EXACT else np.nextafter(float(high), 0)
    return np.rint(values).clip(low, high).astype(dtype)
