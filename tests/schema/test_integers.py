from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import mercer
from mercer.data.form import Form
from mercer.data.open import open_data
from mercer.torch.screening import read_table

STEPS = [0, 1, 2, 3, 5, 8]


def exact(table):
    return [table.columns[0].origin + int(value) for value in table.values[:, 0]]


@pytest.mark.parametrize("start", [2**53 - 2, 2**62, -(2**63), 2**64 - 9, 10**30])
@pytest.mark.parametrize("kind", [int, str, Decimal])
def test_long_integers_keep_every_digit_there_and_back(start, kind):
    numbers = [start + step for step in STEPS]
    table = open_data([frame := pd.DataFrame({"ticks": list(map(kind, numbers))})])
    assert exact(table) == numbers
    restored = Form.from_json(read_table(frame).form.to_json()).restore(table.values)
    assert list(map(int, restored["ticks"])) == numbers


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_files_keep_them_too(tmp_path, name):
    frame, path = pd.DataFrame({"ticks": 2**62 + np.array(STEPS)}), tmp_path / name
    {
        "a.csv": lambda: frame.to_csv(path, index=False),
        "a.parquet": lambda: frame.to_parquet(path),
        "a.jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }[name]()
    assert exact(open_data([path])) == frame.ticks.tolist()


@pytest.mark.parametrize("wrap", [np.array, pd.Series])
def test_a_change_in_the_last_digits_is_found_and_shown(wrap):
    a, b = (wrap(2**62 + np.arange(101) + shift) for shift in (0, 60))
    result = mercer.compare(a, b, n_resamples=99, rng=0)
    assert result.columns[0].description == f"median {2**62 + 50:,} → {2**62 + 110:,}"
    assert "4,611,686,018,427,38" in result.to_html()


def test_long_integers_far_apart_become_levels():
    numbers = [0, 2**62, 2**62 + 1] * 9
    table = open_data([pa.table({"shard": numbers})])
    assert table.columns[0].levels == tuple(map(str, numbers[:3]))


def test_a_huge_code_among_small_numbers_spoils_none():
    assert open_data([pa.table({"a": [1, 2, 2**63 - 1]})]).values[:, 0].tolist() == [1, 2, 2.0**63]


def test_they_are_rounded_alike_if_one_table_has_floats(rows_of):
    frame = pd.DataFrame({"ticks": 2**62 + np.arange(0, 9000, 100)})
    pair = open_data([frame, frame.astype(float)])
    np.testing.assert_array_equal(rows_of(pair.samples[0]), rows_of(pair.samples[1]))


def test_long_identifiers_are_set_aside():
    [aside] = open_data([pa.table({"id": 2**62 + np.arange(99), "b": [1] * 99})]).schema.set_aside
    assert aside.reason == "an identifier"


@pytest.mark.parametrize("digits", [20, 36, 37, 75, 76, 200, 5000])
def test_references_that_differ_in_their_last_digit_differ(digits):
    stem = ("8163" * digits)[: digits - 1]
    a, b = ({"reference": [stem + last for last in ends * 30]} for ends in ("012", "345"))
    assert mercer.compare(a, b, n_resamples=99, rng=0).differs


def test_long_integers_that_one_float_would_hold_may_still_lie_far_apart():
    numbers = [10**35 + step for step in (0, 10**18, 10**18 + 1)] * 9
    assert len(np.unique(open_data([{"reference": list(map(str, numbers))}]).values)) == 3


def test_the_independence_tests_see_the_last_digits_of_an_array(rng):
    steps = rng.integers(100, size=200)
    long, noisy, z = 2**60 + steps, steps + rng.normal(size=200), rng.normal(size=200)
    assert mercer.independence_test(long, noisy, rng=0).pvalue < 0.01
    assert mercer.conditional_independence_test(long, noisy, z).pvalue < 0.01
    assert mercer.dependence(np.column_stack([long, steps]), rng=0).pairs[0].effect_size > 0.95


CONTAINERS = {
    "array": np.array,
    "list": lambda numbers: [one + 2**70 for one in numbers],
    "series": pd.Series,
    "pandas": lambda numbers: pd.DataFrame({"x": 0.5, "ticks": numbers}),
    "polars": lambda numbers: pl.DataFrame({"ticks": numbers}),
    "arrow": lambda numbers: pa.table({"ticks": numbers}),
    "tensor": torch.tensor,
    "dask": da.from_array,
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_functions_of_floats_refuse_numbers_that_floats_would_merge(kind):
    close, apart = ([2**60 + step * one for one in range(30)] for step in (1, 10**9))
    with pytest.raises(ValueError, match="subtract the smallest"):
        mercer.mmd2(CONTAINERS[kind](close), CONTAINERS[kind](close))
    assert np.isfinite(float(mercer.mmd2(CONTAINERS[kind](apart), CONTAINERS[kind](apart))))


def test_numbers_that_would_merge_across_samples_or_beside_floats_are_refused():
    with pytest.raises(ValueError, match="subtract the smallest"):
        mercer.mmd_test(np.full(50, 2**60), np.full(50, 2**60 + 1))
    with pytest.raises(ValueError, match="subtract the smallest"):
        mercer.compare(*([[2**60 + start + one, 0.5] for one in range(50)] for start in (0, 50)))
