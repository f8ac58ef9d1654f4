"""What `compare` returns. Fields with `repr=False` serve the pictures, and are not in JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from mercer.comparison.gate import Gate, judge
from mercer.inputs import Floats
from mercer.schema.schema import Kind, SetAside

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verdict = Literal["different", "no difference found", "too little data"]
Aspect = Literal["location", "spread", "shape", "unit", "rounding", "value", "levels", "blanks"]


class AucInterval(NamedTuple):
    """A 95% confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Change:
    """One way in which a column changed, as in "median −25.1 → −26.5"."""

    aspect: Aspect
    text: str


@dataclass(frozen=True, eq=False)
class Distribution:
    """A column's shares in a and in b (2 × bars): first between `edges`, then of each label."""

    shares: Floats
    labels: tuple[str, ...] = ()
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
    description: str = ""
    changes: tuple[Change, ...] = ()
    distribution: Distribution | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class PairResult:
    """Two columns that did not change on their own, and go together differently."""

    names: tuple[str, str]
    pvalue: float
    description: str


@dataclass(frozen=True)
class Row:
    """A row, by its number in the source: from 1 in a file, and from 0 in an array or a frame.

    `witness` is in standard deviations, and positive where a has more rows than b. `values` are
    the leading columns', as text. `item` is an image's file name, or a text.
    """

    number: int
    witness: float
    values: dict[str, str]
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


@dataclass(frozen=True, eq=False)
class RowMap:
    """Some rows of a and of b, each as its places on the two `axes` and its witness."""

    axes: tuple[str, str]
    points: tuple[Floats, Floats]


@dataclass(frozen=True, repr=False)
class Comparison:
    """Whether two inputs differ, by how much, and where. `print` it for the whole report.

    Attributes
    ----------
    verdict
        "different" if `pvalue` is at most `alpha`; "too little data" if not even
        `smallest_pvalue` is; otherwise "no difference found".
    auc, auc_interval
        How well the witness function tells held-out rows apart: 0.5 is not at all, and 1 is
        fully. None when a side has fewer than four rows or groups.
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
        return judge(self, max_auc, fail_on_difference)

    def to_json(self) -> str:
        """The facts as JSON, with a `format_version`."""
        from mercer.report.record import as_json

        return as_json(self)

    def to_html(self) -> str:
        """The report as one self-contained page."""
        from mercer.report.page import as_page

        return as_page(self)

    def plot(self) -> "Figure":
        """Draw the leading columns' two distributions, and the map of the rows."""
        from mercer.report.panels import plot_comparison

        return plot_comparison(self)

    def _repr_html_(self) -> str:
        from mercer.report.page import as_fragment

        return as_fragment(self)

    def __str__(self) -> str:
        from mercer.report.terminal import as_text

        return as_text(self)

    def __repr__(self) -> str:
        auc = None if self.auc is None else round(self.auc, 3)
        names = [column.name for column in self.changed]
        changed = names if len(names) <= 8 else f"{str(names[:8])[:-1]}, ...]"
        return f"Comparison({self.verdict!r}, pvalue={self.pvalue:.3g}, {auc=}, changed={changed})"
