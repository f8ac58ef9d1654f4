"""What the report reads from a sample of the rows: copies, neighbours and the detectable shift."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mercer
from mercer.comparison.subsample import draw_subsamples
from mercer.data.hashing import hash_rows
from mercer.data.open import open_data


def compare(a, b, **options):
    return mercer.compare(a, b, **{"n_resamples": 99, "rng": 0} | options)


@pytest.fixture
def small_subsamples(monkeypatch):
    limits = {"FEWEST_ROWS": 500, "MOST_ROWS": 500, "DESCRIBED_ROWS": 2000, "HASHED_ROWS": 4000}
    for name, rows in (limits | {"FEWEST_GROUPS": 100}).items():
        monkeypatch.setattr(f"mercer.comparison.subsample.{name}", rows)


def test_leaked_rows_are_counted_and_numbered(rng):
    a, b = rng.normal(size=(400, 3)), rng.normal(size=(100, 3))
    b[10:30] = a[200:220]
    result = compare(a, b)
    assert (result.copies.count, result.copies.too_alike) == (20, True)
    assert result.copies.expected == pytest.approx(20 * stats.hypergeom.pmf(1, 500, 400, 2))
    assert result.copies.examples[0] == (200, 10)
    assert "Too alike" in str(result)


def test_a_generator_that_memorised_is_too_alike(rng):
    a = rng.normal(size=(300, 3))
    assert compare(a, a[rng.integers(300, size=300)]).copies.too_alike


def test_natural_duplicates_raise_no_alarm(rng):
    copies = compare(*rng.poisson(2, (2, 1500, 3))).copies
    assert copies.count > 100
    assert copies.count == pytest.approx(copies.expected, rel=0.1)
    assert not copies.too_alike


def test_hashes_tell_plain_rows_apart_and_equal_rows_not(rng):
    rows = np.unique(rng.integers(-1, 2, (100_000, 12)), axis=0).astype(float)
    assert len(np.unique(hash_rows(rows))) == len(rows)
    assert len(set(hash_rows(np.array([[0.0, np.nan], [-0.0, -np.nan]])))) == 1


def wandering(rng, rows=600):
    values = np.convolve(rng.normal(size=rows + 9), np.ones(10), "valid")
    times = pd.date_range("2024-01-01", periods=rows, freq="h")
    return pd.DataFrame({"time": times, "noise": rng.normal(size=rows), "level": values})


def test_correlated_neighbours_are_noted_unless_groups_are_given(rng):
    a, b = wandering(rng), wandering(rng)
    result = compare(a, b)
    assert (result.neighbours.column, result.neighbours.ordered_by) == ("level", None)
    assert result.neighbours.correlation == pytest.approx(0.9, abs=0.05)
    assert compare(a, b, groups="time:day").neighbours is None
    assert compare(a, b, ignore="level").neighbours is None


def test_neighbours_in_time_are_found_in_a_shuffled_file(rng):
    a, b = (wandering(rng).sample(frac=1, random_state=0) for _ in "ab")
    assert compare(a, b).neighbours.ordered_by == "time"


@pytest.mark.parametrize("size", [1, 10])
def test_the_stated_shift_is_found_about_four_times_in_five(rng, size):
    labels = np.arange(30 * size) // size

    def trial(shift):
        a, b = (
            rng.normal(size=(2, 30, 2))[:, labels] + rng.normal(size=(2, 30 * size, 2))
        ) / 2**0.5
        groups = (labels, labels + 30) if size > 1 else None
        return compare(a, b + np.array([shift, 0]), groups=groups, rng=rng)

    stated = np.mean([shift for _ in range(6) if (shift := trial(0).detectable_shift)])
    assert 0.66 <= np.mean([trial(stated).differs for _ in range(60)]) <= 0.94


def test_a_sample_of_the_rows_is_declared_and_finds_copies(rng, small_subsamples):
    a, b = rng.normal(size=(2, 20_000, 2))
    b[-1000:], b[:-1000, 0] = a[:1000], b[:-1000, 0] + 1
    result = compare(a, b)
    used = result.a.rows_used
    assert (used.auc, used.descriptions, used.copies) == pytest.approx((500, 2000, 2000), rel=0.15)
    assert f"descriptions: {used.descriptions:,} and" in str(result)
    assert result.copies.count == pytest.approx(100, abs=35)
    assert all(second == first + 19_000 for first, second in result.copies.examples)


@pytest.mark.parametrize("size", [1, 500])
def test_the_stated_shift_is_that_of_all_rows_when_groups_are_sampled(rng, request, size):
    labels = np.arange(20_000) // size
    a, b = rng.normal(size=(2, 20_000, 3)) * 0.3 + rng.normal(size=(20_000, 3))[labels]
    options = {"groups": (labels, labels + 40 * (size > 1))}
    whole = compare(a, b, **options).detectable_shift
    request.getfixturevalue("small_subsamples")
    assert compare(a, b, **options).detectable_shift == pytest.approx(whole, rel=0.15)


def test_memory_stays_flat_when_rows_grow_tenfold(rng, small_subsamples):
    peaks = []
    for rows in 300_000, 3_000_000:
        pair = open_data(rng.standard_normal((2, rows, 1), np.float32))
        tracemalloc.start()
        draw_subsamples(pair, [0], rng)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 8e6 + 2 * peaks[0]
