import gc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mercer
from mercer.readers.cells import as_label, level_key, read_cell


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 1,234.5 ", ("number", 1234.5, "")),
        ("1\u202f234", ("number", 1234, "")),
        ("−2E3", ("number", -2000, "")),
        ("(12.5)", ("number", -12.5, "")),
        ("7-", ("number", -7, "")),
        ("-$3", ("number", -3, "$")),
        ("12%", ("number", 12, "%")),
        ("3 years", ("number", 3, "year")),
        ("1 days 01:00:30", ("duration", 90_030, "")),
        ("-1 days +23:00:00", ("duration", -3600, "")),
        ("TRUE", ("boolean", 1, "")),
    ],
)
def test_a_cell_has_the_value_that_a_reader_sees(text, expected):
    assert read_cell(text) == expected


@pytest.mark.parametrize("text", ["18-24", "3+", "1.2.3", "12B", "(5", "1,2", "May", "N1A1"])
def test_codes_are_words(text):
    assert read_cell(text).meaning == "word"


@given(st.floats(allow_nan=False))
def test_every_float_is_read_back_exactly(value):
    assert read_cell(repr(value)) == ("number", value, "")


def test_no_cell_stays_in_a_cache_after_a_call(write):
    path = write("pet,age\n" + "cat,1 year\ndog,3 years\n" * 20)
    mercer.compare(path, path, n_resamples=99, rng=0)
    gc.collect()
    assert [one.cache_info().currsize for one in (as_label, level_key, read_cell)] == [0, 0, 0]
