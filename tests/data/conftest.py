import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame(rng):
    """A table with each kind of column, and blanks."""
    rows = 60
    return pd.DataFrame(
        {
            "mass": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(4000, 900, rows).round(2)),
            "count": rng.integers(-5, 9000, rows),
            "île": rng.choice(["Köln", "São Tomé", "España, norte", None], rows),
            "alive": rng.random(rows) < 0.5,
            "wait": pd.to_timedelta(rng.integers(0, 200_000, rows), unit="s"),
        }
    )


@pytest.fixture
def rows_of():
    """A function that gives all of a sample's rows."""
    return lambda sample: np.concatenate(list(sample.map(lambda batch: batch.values)))


@pytest.fixture
def assert_same(rows_of):
    """A function that checks that two pairs have the same columns and rows."""

    def check(pair, expected):
        assert pair.columns == expected.columns
        np.testing.assert_array_equal(rows_of(pair.samples[0]), rows_of(expected.samples[0]))
        np.testing.assert_array_equal(rows_of(pair.samples[1]), rows_of(expected.samples[1]))

    return check


@pytest.fixture
def write(tmp_path):
    """A function that saves text as a file."""

    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save
