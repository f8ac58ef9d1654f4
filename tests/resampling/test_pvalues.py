import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata

from mercer.resampling.pvalues import Family, combine, minus_log_p, step_down


def test_minus_log_p_is_minus_log_of_the_share_that_is_at_least_as_large(rng):
    statistics = rng.poisson(3, (5, 200)).astype(float)
    statistics[:, :2] = 20
    expected = -np.log(rankdata(-statistics, "max", axis=1) / 200)
    rounded = statistics * (1 + 1e-7 * rng.normal(size=statistics.shape))
    np.testing.assert_allclose(minus_log_p(rounded), expected, atol=1e-5)


def test_one_overwhelming_view_among_thousands_gives_the_smallest_pvalue(rng):
    noise, signal = rng.chisquare(2, (2000, 100)), rng.chisquare(2, (1, 100))
    signal[0, 0] = 150
    found = combine([Family(["noise"] * 2000, noise, 0.99), Family(["signal"], signal, 0.01)])
    assert (found.pvalue, found.view) == (0.01, "signal")


@given(st.integers(0, 1000), st.sampled_from([1, 3, 1000]))
def test_level_is_exact_whichever_resample_is_the_observed_one(seed, distinct):
    statistics = np.random.default_rng(seed).integers(distinct, size=(6, 20)).astype(float)
    turns = (np.roll(statistics, turn, axis=1) for turn in range(20))
    pvalues = [combine([Family("ab", s[:2]), Family("cdef", s[2:], 3)]).pvalue for s in turns]
    assert (np.sort(pvalues) >= np.arange(1, 21) / 20).all()


@given(arrays(float, (4, 12), elements=st.integers(0, 5)))
def test_step_down_is_the_closed_test_of_every_subset(statistics):
    subsets = [[one for one in range(4) if bits >> one & 1] for bits in range(1, 16)]
    largest = [statistics[subset].max(0) for subset in subsets]
    pvalues = [np.mean(values >= values[0]) for values in largest]
    closed = [
        max(pvalue for pvalue, subset in zip(pvalues, subsets, strict=True) if one in subset)
        for one in range(4)
    ]
    assert step_down(statistics).tolist() == closed
