import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer.comparison.changes import distribution, find_changes
from mercer.report.numbers import moved, shares_moved
from mercer.schema.schema import Column

ROWS = 4000
NUMBER, TOWN = Column("v"), Column("town", "category", ("Ayr", "Bath", "Cork", "Deal"))


def changes(x, y, column=NUMBER):
    return [one.change for one in find_changes(column, np.sort(x * 1.0), np.sort(y * 1.0))]


def part(share, value, values):
    return np.where(np.arange(ROWS) < share * ROWS, value, values)


@pytest.mark.parametrize(
    ("change", "aspect", "start"),
    [
        (lambda z: 50 + z, "location", "median"),
        (lambda z: z + 0.3, "location", "median"),
        (lambda z: 1.6 * z, "spread", "standard deviation"),
        (lambda z: 0.4 * z + 0.92 * np.resize([-1, 1], ROWS), "shape", "shape: "),
        (lambda z: part(0.03, 9 + z, z), "shape", "shape: 0% → 3% above"),
        (lambda z: part(0.1, -999, z), "value", "equal to −999: 0% → 10%"),
        (lambda z: 0 * z, "value", "equal to 0: 0% → 100%"),
        (lambda z: np.round(z), "rounding", "coarser rounding: 4,000 → "),
        (lambda z: part(0.6, np.nan, z), "blanks", "blank 0% → 60%"),
        (lambda z: z * np.nan, "blanks", "blank 0% → 100%"),
    ],
)
def test_what_changed_is_named_first(rng, change, aspect, start):
    first, *others = changes(rng.normal(size=ROWS), change(rng.normal(size=ROWS)))
    assert first.aspect == aspect
    assert first.text.startswith(start)
    assert not others or aspect == "shape"


@pytest.mark.parametrize(
    ("factor", "offset", "text"),
    [
        (1e-3, 0, "unit changed? ÷1,000"),
        (2.20462, 0, "unit changed? ×2.20, as from kilograms to pounds"),
        (1 / 2.54, 0, "unit changed? ÷2.54, as from centimetres to inches"),
        (1.8, 32, "unit changed? as from °C to °F"),
        (12, 0, "unit changed? about ×12"),
        (4, 0, "scaled by about 4.0"),
    ],
)
def test_a_changed_unit_is_recognised(rng, factor, offset, text):
    x, y = rng.normal(20, 4, (2, ROWS))
    assert changes(x, factor * y + offset)[0].text == text


@pytest.mark.parametrize("rows", [200, ROWS])
@pytest.mark.parametrize(
    ("before", "after", "spread"), [(4200, 4473, 300), (50, 80.5, 10), (1, 10, 1)]
)
def test_a_shift_that_matches_a_conversion_is_still_a_shift(rng, rows, before, after, spread):
    x, y = rng.normal([[before], [after]], spread, (2, rows))
    assert changes(x, y)[0].aspect == "location"


@pytest.mark.parametrize("rows", [8, 15, 150])
@pytest.mark.parametrize(
    ("before", "after", "spreads"), [(20, 68, (4, 4)), (20, 68, (4, 5)), (10, 22, (1, 1))]
)
def test_a_shift_in_a_small_sample_is_seldom_called_a_unit(rng, rows, before, after, spreads):
    draws = rng.normal([[before], [after]], np.c_[list(spreads)], (200, 2, rows))
    assert np.mean([changes(x, y)[0].aspect == "unit" for x, y in draws]) <= 0.05


@pytest.mark.parametrize(("rows", "factor", "offset"), [(15, 1000, 0), (15, 60, 0), (150, 1.8, 32)])
def test_a_changed_unit_is_found_in_a_small_sample(rng, rows, factor, offset):
    draws = rng.normal(20, 4, (100, 2, rows))
    assert np.mean([changes(x, factor * y + offset)[0].aspect == "unit" for x, y in draws]) >= 0.9


def test_zeros_that_became_numbers_are_no_change_of_unit(rng):
    x = np.r_[np.zeros(31), rng.exponential(100, 5)]
    assert all(change.aspect != "unit" for change in changes(x, rng.exponential(3e5, 14)))


def test_counts_that_grow_tenfold_are_no_change_of_unit(rng):
    found = [changes(*rng.poisson([[5], [50]], (2, 200)))[0].aspect for _ in range(20)]
    assert "unit" not in found


def test_a_narrower_spread_of_whole_numbers_is_no_rounding(rng):
    x, y = rng.normal(100, [[30], [4]], (2, ROWS)).round()
    assert changes(x, y)[0].aspect == "spread"


def test_the_figures_are_the_columns_own(rng):
    x, y = rng.normal(100, 10, ROWS), rng.normal(130, 20, ROWS)
    assert [change.text for change in changes(x, y)] == [
        f"median {np.median(x):.{int(np.median(x) < 100)}f} → {np.median(y):.0f}",
        f"standard deviation {x.std(ddof=1):.3g} → {y.std(ddof=1):.3g}",
    ]


def test_a_common_value_does_not_mask_a_change_in_the_others(rng):
    x, y = (part(0.7, 0, rng.normal(centre, 1, ROWS)) for centre in (20, 22))
    value, rest = changes(x, y)
    assert value.text == "equal to 0: 70% → 70%"
    assert rest.text.startswith("the others' median 20.0 → 2")


def test_levels_that_are_new_gone_grew_and_shrank_are_listed():
    x, y = np.repeat([0, 1, 2], [500, 300, 200]), np.repeat([0, 1, 3], [200, 700, 100])
    assert {change.text for change in changes(x, y, TOWN)} == {
        "new: “Deal” 10%",
        "gone: “Cork” 20%",
        "grew: “Bath” 30% → 70%",
        "shrank: “Ayr” 50% → 20%",
    }


def test_rare_levels_that_miss_a_side_by_chance_are_not_called_new(rng):
    column = Column("code", "category", tuple(map(str, range(5000))))
    x, y = rng.integers(5000, size=(2, ROWS))
    [change] = changes(x, part(0.1, 7, y), column)
    assert change.text == "new: “7” 10%"


def test_durations_get_a_unit_that_suits_them():
    assert moved(Column("wait", "duration"), 5400, 9000) == "90 min → 150 min"


@given(st.floats(-1e18, 1e18), st.floats(1e-12, 1), st.floats(0, 1e6))
def test_two_figures_that_differ_never_read_the_same(value, step, scale):
    before, after = moved(NUMBER, value, value + step * max(abs(value), 1e-30), scale=scale).split(
        " → "
    )
    assert before != after


@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=2, unique=True))
def test_two_shares_that_differ_never_read_the_same(counts):
    before, after = shares_moved(*(count / 10**7 for count in counts)).split(" → ")
    assert before != after


@pytest.mark.parametrize("column", [NUMBER, Column("code", "category", tuple(map(str, range(60))))])
def test_a_distributions_bars_hold_every_row(rng, column):
    x, y = np.sort(rng.poisson(20, ROWS) * 1.0), np.sort(part(0.25, np.nan, rng.poisson(25, ROWS)))
    drawn = distribution(column, x, y)
    assert drawn.shares.sum(1) == pytest.approx([1, 1])
    assert (drawn.labels[-1], *drawn.shares[:, -1]) == ("blank", 0, 0.25)
