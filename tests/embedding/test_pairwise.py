from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mercer
from mercer import Energy, Gaussian, Linear, pairwise_mmd2


@given(
    sizes=st.lists(st.integers(2, 300), min_size=1, max_size=4),
    kernel=st.sampled_from([Gaussian(1.0), Energy(), Linear()]),
    estimator=st.sampled_from(["biased", "unbiased"]),
    columns=st.integers(1, 3),
)
def test_each_entry_is_the_mmd2_of_its_pair(sizes, kernel, estimator, columns):
    rng = np.random.default_rng(0)
    bags = [rng.normal(1e6 + at, size=(size, columns)) for at, size in enumerate(sizes)]
    expected = np.zeros((len(bags), len(bags)))
    for a, b in permutations(range(len(bags)), 2):
        expected[a, b] = mercer.mmd2(bags[a], bags[b], kernel=kernel, estimator=estimator)
    assert_allclose(pairwise_mmd2(bags, kernel=kernel, estimator=estimator), expected, atol=1e-9)


def test_default_kernel_is_that_of_mmd2(rng):
    x, y = rng.normal(size=(30, 2)), rng.normal(1, size=(50, 2))
    assert pairwise_mmd2([x, y])[0, 1] == pytest.approx(mercer.mmd2(x, y))


def test_columns_are_matched_by_name(rng):
    table = pd.DataFrame(rng.normal([0, 9], size=(20, 2)), columns=["a", "b"])
    assert_allclose(pairwise_mmd2([table, table[["b", "a"]]], estimator="biased"), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("bags", "message"),
    [
        ([], "bags is empty"),
        ([[1, 2], [3]], r"bags\[1\] has 1 row.*biased"),
        ([[1, 2], []], r"bags\[1\] has 0 row"),
        ({"may": [1, 2], "june": [3, np.nan]}, r"bags\['june'\] has a missing value .* row 1"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"bags\[0\] has 2, bags\[1\] has 3"),
        (pd.DataFrame({"a": [1, 2]}), "split_bags"),
    ],
)
def test_bad_bags_are_named(bags, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pairwise_mmd2(bags)
