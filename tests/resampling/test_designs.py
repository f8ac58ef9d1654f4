import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from mercer.data.open import open_data
from mercer.data.sample import Batch
from mercer.resampling.designs import exchangeable


def dealt(dealer, rows, groups=None):
    return dealer(Batch(0, np.empty((rows, 0)), groups))


@pytest.fixture(params=["table", "bijection"])
def _shuffler(request, monkeypatch):
    if request.param == "bijection":
        monkeypatch.setattr("mercer.resampling.designs.LARGEST_TABLE", 0)


@pytest.mark.usefixtures("_shuffler")
@given(st.integers(2, 30_000), st.integers(2, 30_000))
def test_every_row_is_dealt_and_the_free_bins_are_equal(n, m):
    design = exchangeable(open_data([np.zeros(n), np.zeros(m)]), np.random.default_rng(n))
    sizes = np.bincount(
        np.r_[dealt(design.dealers[0], n), dealt(design.dealers[1], m)], minlength=design.bins.count
    )
    assert len(set(sizes[:-2])) == 1
    assert design.relabellings(3, np.random.default_rng(0))[0] @ sizes == n


@pytest.mark.usefixtures("_shuffler")
def test_a_rows_bin_is_unrelated_to_its_position_and_to_its_batch(rng):
    design = exchangeable(open_data([np.zeros(128_000), np.zeros(128_000)]), rng)
    whole, positions = dealt(design.dealers[0], 128_000), np.arange(128_000)
    for stretch in positions // 2000, positions % 358:
        table = np.zeros((stretch.max() + 1, whole.max() + 1))
        np.add.at(table, (stretch, whole), 1)
        assert 0.001 < chi2_contingency(table).pvalue < 0.999
    np.testing.assert_array_equal(design.dealers[0](Batch(777, np.empty((50, 0)))), whole[777:827])


@pytest.mark.parametrize(
    ("n", "m", "possible"), [(3, 3, 10), (2, 5, 21), (6, 6, 462), (7, 7, 1000)]
)
def test_no_split_is_drawn_twice_nor_with_its_mirror_image(n, m, possible, rng):
    splits = exchangeable(open_data([np.zeros(n), np.zeros(m)]), rng).relabellings(999, rng)[:, :-2]
    assert len(splits) == possible
    assert len(np.unique(np.vstack([splits, 1 - splits]), axis=0)) == 2 * possible


def test_groups_move_whole_and_one_in_both_samples_swaps_its_blocks(rng):
    in_x, in_y = rng.integers(0, 700, 3000), rng.integers(400, 1000, 3000)
    pair = open_data([in_x, in_y], groups=(in_x, in_y))
    design = exchangeable(pair, rng)
    splits = design.relabellings(20, rng)
    sides_x = splits[:, dealt(design.dealers[0], 3000, pair.samples[0].groups)]
    sides_y = splits[:, dealt(design.dealers[1], 3000, pair.samples[1].groups)]
    assert sides_x[0].all()
    assert not sides_y[0].any()
    for group in range(0, 1000, 7):
        own = np.hstack([sides_x[:, in_x == group], 1 - sides_y[:, in_y == group]])
        assert (own == own[:, :1]).all()
