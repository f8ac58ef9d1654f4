import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st

from mercer import Energy, Gaussian, Linear, MultiScale, Polynomial, mmd2, mmd2_interval

LINE, WIDE = (np.random.default_rng(1).normal(size=(1000, width)) for width in (1, 50))
RARE, COMMON = (np.arange(1000) < count for count in (50, 300))
PROBLEMS = {
    "equal": (LINE, LINE, Gaussian(1), 60, 60),
    "lopsided": (LINE, LINE + 1, Gaussian(1), 15, 100),
    "discrete": (RARE, COMMON, Gaussian(1), 60, 60),
    "equal in 50 columns": (WIDE, WIDE, Gaussian(10), 40, 40),
    "wider in 50 columns": (WIDE, 1.3 * WIDE + 0.3, Polynomial(), 60, 60),
}


@pytest.mark.parametrize("problem", PROBLEMS)
def test_normal_interval_covers(rng, problem):
    first, second, kernel, n, m = PROBLEMS[problem]
    truth, hits = mmd2(first, second, kernel=kernel, estimator="biased"), []
    for _ in range(400):
        interval = mmd2_interval(rng.choice(first, n), rng.choice(second, m), kernel=kernel)
        hits.append(interval.low <= truth <= interval.high)
    assert 0.93 - textbook.within_two_errors(0.93, 400) <= np.mean(hits) <= 0.985


@given(st.sampled_from(textbook.KERNELS), st.integers(4, 20), st.integers(4, 20))
def test_intervals_nest_around_the_unbiased_estimate(kernel, n, m):
    x, y = WIDE[:n, :3], WIDE[-m:, :3] + n / 10
    narrow, wide = (mmd2_interval(x, y, kernel=kernel, confidence=share) for share in (0.5, 0.99))
    assert narrow.estimate == pytest.approx(textbook.mmd2(kernel, x, y))
    assert wide.low <= narrow.low <= narrow.estimate <= narrow.high <= wide.high


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sample_against_itself_has_no_wider_an_interval_than_against_another(dtype):
    for x, y in WIDE.astype(dtype).reshape(-1, 2, 50, 50):
        same, other = (mmd2_interval(x, rows, kernel=Gaussian(10)) for rows in (x, y))
        assert same.high - same.low < 1.5 * (other.high - other.low)


def test_equal_rows_give_an_interval_at_zero():
    interval = mmd2_interval(np.ones(6), np.ones(9))
    assert (interval.low, interval.high) == pytest.approx((0, 0), abs=1e-12)


@pytest.mark.parametrize(("kernel", "bound"), [(Gaussian(1), 1), (MultiScale([1, 2, 4]), 3)])
def test_hoeffding_half_width_is_the_proven_one(kernel, bound):
    x, y = LINE[:101], LINE[101:400]
    interval = mmd2_interval(x, y, kernel=kernel, method="hoeffding", confidence=0.9)
    margin = interval.high - interval.estimate
    assert 2 * np.exp(-50 * margin**2 / (8 * bound**2)) == pytest.approx(0.1)
    assert interval.low == pytest.approx(mmd2(x, y, kernel=kernel) - margin)


@pytest.mark.parametrize("kernel", [Energy(), Linear(), Polynomial()])
def test_hoeffding_refuses_an_unbounded_kernel(kernel):
    with pytest.raises(ValueError, match="unbounded"):
        mmd2_interval(LINE, LINE, kernel=kernel, method="hoeffding")


def test_hoeffding_uses_each_row_for_the_bandwidth_or_the_estimate_but_not_both():
    x, y = LINE[:20], LINE[20:40]
    before = mmd2_interval(x, y, method="hoeffding")
    assert before.high - before.estimate == pytest.approx(np.sqrt(8 * np.log(40) / 9))
    moved = [mmd2_interval(x + 50 * row[:, None], y, method="hoeffding") for row in np.eye(20)]
    assert sum(after.kernel != before.kernel for after in moved) == 2


@pytest.mark.parametrize(
    ("options", "message"), [({"confidence": 95}, "below 1"), ({"method": "exact"}, "one of")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mmd2_interval(LINE, LINE, **options)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_variance_past_the_range_of_float64_is_refused(unit):
    with pytest.raises(ValueError, match="rescale"):
        mmd2_interval(LINE[:20] * unit, LINE[20:40] * unit, kernel=Linear())
