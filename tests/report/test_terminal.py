import io

import pytest
from rich.cells import cell_len
from rich.text import Text

import mercer
from mercer.report import wording
from mercer.report.terminal import as_text


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_names_and_values_stay_text(odd_result):
    text = str(odd_result)
    for literal in (
        "<script>alert(1)</script>",
        "[red]x[/red]",
        'a"; DROP',
        ":smile:",
        "[bold]a.csv",
    ):
        assert literal in text
    assert "\x1b" not in text
    assert r"\x1b[2J" in text


def test_every_section_is_there(odd_result):
    text = str(odd_result)
    headings = ["They differ", "AUC", "2 of 5 columns changed", "The dependence changed too"]
    places = [text.index(one) for one in (*headings, "over-represented", "Too alike", "Only in A")]
    assert places == sorted(places)


@pytest.mark.parametrize("width", [20, 40, 64, 80, 200])
def test_a_terminals_lines_fit_it_and_lose_nothing(odd_result, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    text = Text.from_ansi(as_text(odd_result, Terminal())).plain
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(word in text for word in odd_result.columns[0].description.split() if len(word) < 9)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "shift_jis"])
def test_any_encoding_can_hold_the_report(odd_result, encoding):
    text = as_text(odd_result, io.TextIOWrapper(io.BytesIO(), encoding))
    assert b" -> " in text.encode(encoding)


def test_no_difference_states_the_shift_that_would_have_been_found(rng):
    result = mercer.compare(*rng.normal(size=(2, 200, 2)), n_resamples=99, rng=0)
    assert f"A shift of {result.detectable_shift:.2f} standard deviations" in str(result)
    assert "changed" not in str(result)


def test_a_pvalue_just_above_the_level_does_not_read_as_the_level():
    assert [wording.pvalue(p) for p in (0.0504, 0.05, 0.0001, 1)] == [
        "0.0504",
        "0.05",
        "0.0001",
        "1",
    ]
