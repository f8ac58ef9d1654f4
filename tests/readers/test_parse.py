import numpy as np
import pyarrow as pa
import pytest

from mercer.readers import parse
from mercer.readers.cells import as_label, date_order, read_cell, seconds_since_1970

PIECES = {
    "numbers": [
        ["", "", " ", "-", "+", "(", "$", "€ ", "−", "-$", '"', "'-", "#", "k", "jan "],
        ["0", "7", "02139", "2024", "1,234", "12,34,567.5", "1 234", "1,5", ".5", "3.", "1e3"],
        ["", "", " ", "%", ")", "-", " kg", " m²", "°C", " jan", "-Jan", '"', "e", ".", "e999"],
    ],
    "clocks": [
        ["", "", "-", "2 days ", "-1 days +", "12/25/2024 ", "2024-01-02T", "3 Jan 2024, ", "at "],
        ["0:00", "9:05", "12:30:15", "11:59:59.25", "23:10", "24:00", "37:15:00", "9:75"],
        ["", "", " ", "Z", " EST", "+01:00", " -0500", " x", ",5"],
    ],
    "half days": [["", "1/2/2024 "], ["12:30", "1:15:09", "11:00"], [" AM", "pm", " PM UTC"]],
    "words": [
        ["", " ", '"', "-"],
        ["No", "TRUE", "n/a", "#DIV/0!", "Inf", "none", "é", "x9"],
        [""],
    ],
}


def read(label):
    meaning, value, unit = read_cell(label)
    value = seconds_since_1970(label, day_first=True) if meaning == "timestamp" else value
    return meaning, unit, date_order(label) if meaning == "timestamp" else "", value


@pytest.mark.parametrize("kind", PIECES)
def test_a_pattern_means_what_its_cells_do(monkeypatch, kind):
    monkeypatch.setattr(parse, "PATTERNS_FROM", 0)
    starts, middles, ends = PIECES[kind]
    texts = [start + middle + end for start in starts for middle in middles for end in ends]
    found = parse.find_patterns(pa.array([*texts, None]))
    each = list(map(read, found.labels))
    values = found.values([one[-1] for one in each])
    for text, place, value in zip([*texts, ""], found.places, values, strict=True):
        *expected, number = read(as_label(text))
        assert list(each[place][:-1]) == expected, text
        assert value == pytest.approx(number, rel=1e-15, nan_ok=True), text


def test_many_cells_make_few_patterns(rng):
    prices = [f"${one:,.2f}" for one in rng.lognormal(7, 1, 1000)]
    times = [f"3/4/2024 {one // 60}:{one % 60:02}" for one in range(1440)]
    found = parse.find_patterns(pa.array([*prices, *times, *(f"k{n}" for n in range(999))]))
    assert found.labels == ["", "$1", "3/4/2024 0:00", "3/4/2024 12:00", "word"]
    assert np.bincount(found.places).tolist() == [0, 1000, 720, 720, 999]
