"""A comparison as text for a terminal. Users' text never passes through Rich's markup."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from mercer.comparison.result import AucInterval, Comparison
from mercer.report import wording
from mercer.report.text import encodable, printable, shortened

MOST_COLUMNS = 15
MOST_PAIRS = 6
MOST_ROWS = 3
GAUGE = 26
NARROW, WIDEST, UNWRAPPED = 64, 110, 10_000
SIDE_STYLES = {"A": "bold blue", "B": "bold dark_orange3"}
VERDICT_STYLES = {"different": "red", "no difference found": "green", "too little data": "yellow"}


def as_text(result: Comparison, stream: TextIO | None = None) -> str:
    """The report, in the width, colours and encoding of `stream`. Only a terminal's lines wrap."""
    is_terminal = None if stream else False  # None leaves it to the stream and the environment
    console = Console(file=stream or io.StringIO(), force_terminal=is_terminal, force_jupyter=False)
    console.width = min(console.width, WIDEST) if console.is_terminal else UNWRAPPED
    report = _Report(result, console.width < NARROW, console.encoding)
    with console.capture() as capture:
        console.print(report.layout())
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


@dataclass(frozen=True)
class _Report:
    result: Comparison
    is_narrow: bool
    encoding: str

    def layout(self) -> Group:
        """The sections that have anything to show, with an empty line between each two."""
        summary = self.inputs(), self.verdict(), self.effect()
        details = self.columns(), self.pairs(), self.rows(), self.remarks()
        sections = filter(None, map(list, (*summary, *details)))
        return Group(*[line for section in sections for line in (Text(), *section)][1:])

    def inputs(self) -> Iterator[RenderableType]:
        rows = []
        for letter, side in ("A", self.result.a), ("B", self.result.b):
            size = self._text(f"  {wording.size(self.result, side)}", "dim")
            title = self._text(wording.title(side)) + size
            rows.append([self._text(letter, SIDE_STYLES[letter]), title])
        yield self._grid(rows, stacks=False)

    def verdict(self) -> Iterator[RenderableType]:
        verdict = self.result.verdict
        headline = self._text(wording.HEADLINES[verdict], f"bold {VERDICT_STYLES[verdict]}")
        yield headline + self._text(f"  p = {wording.pvalue(self.result.pvalue)}", "bold")
        yield self._text(wording.verdict(self.result))

    def effect(self) -> Iterator[RenderableType]:
        auc, interval = self.result.auc, self.result.auc_interval
        if auc is not None and interval is not None:
            estimate, ends = wording.auc(auc, interval)
            yield Text.assemble((estimate, "bold"), f"  {ends}")
            if not self.is_narrow:
                yield self._gauge(auc, interval)
        yield self._text(wording.effect(self.result))

    def columns(self) -> Iterator[RenderableType]:
        if not (summary := wording.columns(self.result)):
            return
        heading, sentence = summary
        yield self._heading(heading, "" if sentence else "adjusted p; A → B")
        changed = self.result.changed
        rows = [(wording.name(one.name), one.pvalue, one.description) for one in changed]
        yield self._text(sentence) if sentence else self._findings(rows, MOST_COLUMNS)

    def pairs(self) -> Iterator[RenderableType]:
        if self.result.pairs and self.result.changed:
            yield self._heading("The dependence changed too", "adjusted p; A → B")
        if self.result.pairs:
            rows = [
                (" and ".join(shortened(name) for name in one.names), one.pvalue, one.description)
                for one in self.result.pairs
            ]
            yield self._findings(rows, MOST_PAIRS)

    def rows(self) -> Iterator[RenderableType]:
        sides = zip("AB", (self.result.a, self.result.b), strict=True)
        rows = [
            (letter, row) for letter, side in sides for row in side.over_represented[:MOST_ROWS]
        ]
        if not rows:
            return
        yield self._heading(f"Most over-represented {self.result.unit}s")
        names = [] if self.is_narrow else list(rows[0][1].values)
        cells = [
            [
                self._text(letter, SIDE_STYLES[letter]),
                self._text(shortened(row.item, 200) if row.item else f"row {row.number:,}"),
                *(self._text(row.values[name]) for name in names),
            ]
            for letter, row in rows
        ]
        header = [Text(), Text(), *(self._text(shortened(name, 30), "dim") for name in names)]
        yield self._grid([header, *cells] if names else cells, stacks=False)

    def remarks(self) -> Iterator[RenderableType]:
        rows = []
        for title, text, is_warning in wording.remarks(self.result):
            styles = ("bold yellow", "") if is_warning else ("dim", "dim")
            rows.append([self._text(title, styles[0]), self._text(text, styles[1])])
        if rows:
            yield self._grid(rows)

    def _findings(self, rows: Sequence[tuple[str, float, str]], most: int) -> RenderableType:
        cells = [
            [self._text(name, "cyan"), self._text(wording.pvalue(pvalue), "dim"), self._text(text)]
            for name, pvalue, text in rows[:most]
        ]
        more = [Text(f"and {len(rows) - most:,} more, in the JSON", "dim")] * (len(rows) > most)
        return Group(self._grid(cells), *more)

    def _gauge(self, auc: float, interval: AucInterval) -> Text:
        shown = (round(one, wording.auc_decimals(interval)) for one in (auc, *interval))
        at, start, end = (round(max(2 * one - 1, 0) * (GAUGE - 1)) for one in shown)
        inside = self._text("━" * (at - start) + "●" + "━" * (end - at), "bold")
        before, after = (self._text("─" * count, "dim") for count in (start, GAUGE - 1 - end))
        left, right = ("indistinguishable 0.5 ", "dim"), (" 1 separable", "dim")
        return Text.assemble(left, before, inside, after, right)

    def _heading(self, title: str, aside: str = "") -> Text:
        return Text.assemble(self._text(title, "bold"), self._text(f"  {aside}".rstrip(), "dim"))

    def _grid(self, rows: list[list[Text]], *, stacks: bool = True) -> RenderableType:
        if stacks and self.is_narrow:
            return Group(*(Text("  ").join(row) for row in rows))
        grid = Table.grid(padding=(0, 2))
        for _ in rows[0]:
            grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*row)
        return grid

    def _text(self, text: str, style: str = "") -> Text:
        return Text.assemble((encodable(printable(text), self.encoding), style))
