import numpy as np
import pyarrow as pa
import pytest

pytest.importorskip("torch")

from mercer.comparison.synthetic import hold_out, rate
from mercer.torch.layout import first_copies


@pytest.mark.parametrize("copied_above", [-np.inf, 0])
def test_a_perfect_generator_passes_though_rows_have_copies(rng, copied_above):
    def draw(count):
        rows = rng.normal(size=(count, 2))
        return rows.repeat(np.where(rows[:, 0] > copied_above, 4, 1), axis=0)

    rows = rng.permutation(draw(1000))
    held_out, learned = hold_out(rows, first_copies(rows))
    assert not np.isin(held_out, learned).any()
    made = rng.permutation(draw(20_000))[: len(held_out)]
    tables = (pa.table(list(rows.T), ["a", "b"]) for rows in (made, held_out))
    assert rate(*tables, seed=0).pvalue > 0.01
