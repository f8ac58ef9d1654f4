"""What `compare` returns. JSON has the fields that a repr shows."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

lazy from matplotlib.figure import Figure

from mercer.comparison.findings import Both, Change, Value, derived, in_words
from mercer.inputs import Floats, as_number
from mercer.schema.schema import Kind, SetAside
from mercer.structure.result import Structure
lazy from mercer.report.page import as_fragment, as_page
lazy from mercer.report.plots import plot_comparison
lazy from mercer.report.record import as_json
lazy from mercer.report.terminal import as_text
lazy from mercer.report.wording import gate_reasons

Verdict = Literal["different", "no difference found", "too little data", "depends on the order"]
Status = Literal["passed", "failed", "not judged"]


class AucInterval(NamedTuple):
    """A 95% confidence interval."""

    low: float
    high: float


class OtherLevels(NamedTuple):
    """The levels that share one bar."""

    levels: int


@dataclass(frozen=True, eq=False)
class Distribution:
    """A column's shares in a and in b (2 × bars): first between `edges`, then of each label."""

    shares: Floats
    labels: tuple[str, ...] = field(default=derived(lambda one: _labels(one.bars)), init=False)
    bars: tuple[Value | OtherLevels, ...] = field(repr=False)
    edges: Floats | None = None
    logarithmic: bool = False
    origin: int = 0
    """What the edges are counted from."""


@dataclass(frozen=True)
class ColumnResult:
    """A column, with a p-value that allows for all the others. Only a changed one is described."""

    name: str
    kind: Kind
    pvalue: float
    changed: bool
    description: str = field(default=derived(in_words), init=False)
    changes: tuple[Change, ...] = ()
    distribution: Distribution | None = field(default=None, repr=False, compare=False)


class Term(NamedTuple):
    """A function of a column: its centred rank, that squared, or an indicator."""

    kind: Literal["rank", "extreme", "level", "blank"]
    level: str = ""


@dataclass(frozen=True)
class PairResult:
    """Two columns that did not change on their own, and go together differently."""

    names: tuple[str, str]
    pvalue: float
    description: str = field(default=derived(in_words), init=False)
    terms: tuple[Term, Term] = field(repr=False)
    correlations: Both = field(repr=False)


@dataclass(frozen=True)
class Row:
    """A row, by its number in the source: from 1 in a file, and from 0 in an array or a frame.

    `witness` is in standard deviations, and positive where a has more rows than b. `values` are
    the leading columns', as text. `item` is an image's file name, or a text.
    """

    number: int
    witness: float
    values: dict[str, str] = field(default=derived(lambda row: _by_name(row.cells)), init=False)
    cells: tuple[Value, ...] = field(repr=False)
    item: str | None = None


@dataclass(frozen=True)
class RowsUsed:
    """How many of a side's rows each part of the report read. The test reads them all."""

    auc: int
    descriptions: int
    copies: int


@dataclass(frozen=True)
class Side:
    """One of the two inputs. `only_here` are the columns that the other lacks."""

    name: str
    rows: int
    groups: int | None
    only_here: tuple[str, ...]
    over_represented: tuple[Row, ...]
    rows_used: RowsUsed


@dataclass(frozen=True)
class Copies:
    """How many distinct rows are in both inputs, and how many a random split would leave so.

    `examples` are pairs of row numbers in a and in b, given when the inputs are `too_alike`.
    """

    count: int
    expected: float
    pvalue: float
    too_alike: bool
    examples: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Neighbours:
    """The column most alike from one row to the next, in the rows' order or a timestamp's."""

    column: str
    kind: Kind
    correlation: float
    ordered_by: str | None
    timestamp: str | None


class Axis(NamedTuple):
    """A column, or else a principal component, counted from 0."""

    column: str | None = None
    logarithmic: bool = False
    component: int = 0


@dataclass(frozen=True, eq=False)
class RowMap:
    """Some rows of a and of b, each as its places on the two `axes` and its witness."""

    axes: tuple[str, str] = field(default=derived(lambda one: _labels(one.coordinates)), init=False)
    coordinates: tuple[Axis, Axis] = field(repr=False)
    points: tuple[Floats, Floats]


@dataclass(frozen=True)
class Gate:
    """The outcome of `Comparison.gate`. It is true only if it passed.

    Attributes
    ----------
    checks
        The status of "columns", and of "fail_on_difference" and "max_auc" where they were asked.
    """

    checks: dict[str, Status]
    max_auc: float | None
    comparison: Comparison = field(repr=False)

    @property
    def status(self) -> Status:
        """The worst of the checks: "failed", then "not judged", then "passed"."""
        return min(self.checks.values(), key=("failed", "not judged", "passed").index)

    @property
    def passed(self) -> bool:
        """Whether every check was judged, and none failed."""
        return self.status == "passed"

    @property
    def reasons(self) -> tuple[str, ...]:
        """A sentence for each check that did not pass."""
        return tuple(gate_reasons(self))

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True, repr=False)
class Comparison:
    """Whether two inputs differ, by how much, and where. `print` it for the whole report.

    Attributes
    ----------
    verdict
        "different" if `pvalue` is at most `alpha`; "depends on the order" if it would be, were the
        rows' order mere sorting; "too little data" if not even `smallest_pvalue` is; otherwise
        "no difference found".
    approximate
        Whether the groups were too few for an exact test, and the change so overwhelming that
        `pvalue` comes from Student's t instead.
    structure
        How the rows were found to be alike, if they were, and the p-value by rows.
    auc, auc_interval
        How well the witness function tells held-out rows apart: 0.5 is not at all, and 1 is
        fully. None when a side has fewer than four rows. Under four groups, it has no interval.
    detectable_shift
        When no difference is found: the shift in one numeric column, in standard deviations, that
        would have been found 80% of the time.
    columns
        Every compared column, the most changed first. Empty for images and texts.
    pairs
        The pairs of unchanged columns whose dependence changed.
    neighbours
        Set when rows are correlated with the next one, and no groups were given.
    """

    verdict: Verdict
    pvalue: float
    alpha: float
    smallest_pvalue: float
    n_resamples: int
    approximate: bool
    structure: Structure | None
    auc: float | None
    auc_interval: AucInterval | None
    detectable_shift: float | None
    unit: Literal["row", "image", "text"]
    a: Side
    b: Side
    columns: tuple[ColumnResult, ...]
    pairs: tuple[PairResult, ...]
    copies: Copies
    neighbours: Neighbours | None
    set_aside: tuple[SetAside, ...]
    notes: tuple[str, ...]
    map: RowMap | None = field(repr=False, compare=False)

    @property
    def differs(self) -> bool:
        """Whether a difference was found."""
        return self.verdict == "different"

    @property
    def changed(self) -> tuple[ColumnResult, ...]:
        """The columns whose adjusted p-value is at most `alpha`."""
        return tuple(column for column in self.columns if column.changed)

    def gate(self, *, max_auc: float | None = None, fail_on_difference: bool = False) -> Gate:
        """Hold the result to a pipeline's limits. A column that one table lacks fails any gate.

        Parameters
        ----------
        max_auc
            Fail if the tables differ and `auc` is above this.
        fail_on_difference
            Fail if the tables differ.

        Examples
        --------
        >>> import numpy as np, mercer
        >>> a, b = np.random.default_rng(0).normal(size=(2, 500, 4))
        >>> mercer.compare(a, b, rng=0).gate(max_auc=0.6).status
        'passed'
        >>> mercer.compare(a, b + 1, rng=0).gate(max_auc=0.6).status
        'failed'
        >>> mercer.compare(a, b[:2] + 1, rng=0).gate(max_auc=0.6).status
        'not judged'
        """
        if max_auc is None and not fail_on_difference:
            raise ValueError("a gate needs max_auc, or fail_on_difference=True, or both")
        could_differ = self.verdict in ("different", "no difference found")
        checks = {"columns": _status(fails=bool(self.a.only_here or self.b.only_here))}
        if fail_on_difference:
            checks["fail_on_difference"] = _status(fails=self.differs, could_fail=could_differ)
        if max_auc is not None:
            max_auc, auc = as_auc_limit(max_auc, "max_auc"), self.auc
            # The estimate, not its interval: on few rows even an AUC of 1 has a low lower end.
            fails = self.differs and auc is not None and not auc <= max_auc
            checks["max_auc"] = _status(fails=fails, could_fail=could_differ and auc is not None)
        return Gate(checks, max_auc, self)

    def to_json(self) -> str:
        """The facts as JSON, with a `format_version`."""
        return as_json(self)

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return as_page(self)

    def plot(self) -> Figure:
        """Draw the leading columns' two distributions, and the map of the rows."""
        return plot_comparison(self)

    def _repr_html_(self) -> str:
        return as_fragment(self)

    def __str__(self) -> str:
        return as_text(self)

    def __repr__(self) -> str:
        auc = None if self.auc is None else round(self.auc, 3)
        names = [column.name for column in self.changed]
        changed = names if len(names) <= 8 else f"{str(names[:8])[:-1]}, ...]"
        return f"Comparison({self.verdict!r}, pvalue={self.pvalue:.3g}, {auc=}, changed={changed})"


def as_auc_limit(value: float, name: str) -> float:
    """A limit that an AUC could both keep and exceed."""
    if not 0.5 <= (limit := as_number(value, name)) < 1:
        raise ValueError(f"{name} must be at least 0.5, and below 1, which no AUC exceeds")
    return limit


def _status(*, fails: bool, could_fail: bool = True) -> Status:
    return "failed" if fails else "passed" if could_fail else "not judged"


def _labels(parts: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(map(in_words, parts))


def _by_name(cells: tuple[Value, ...]) -> dict[str, str]:
    return {cell.column.name: in_words(cell) for cell in cells}
