import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mercer.inference.stepdown import step_down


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
