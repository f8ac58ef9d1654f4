import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer import FeatureStatistics, fid
from mercer.features.files import Features, Model


def assert_describes(statistics, rows):
    rows = rows.astype(np.float64)
    assert statistics.count == len(rows)
    np.testing.assert_allclose(statistics.mean, rows.mean(axis=0), rtol=1e-13, atol=1e-13)
    np.testing.assert_allclose(statistics.covariance, np.cov(rows.T), atol=1e-11)


@pytest.mark.parametrize("batch", [1, 7, 50, 5000])
def test_streamed_sums_equal_two_passes_in_float64(rng, batch):
    rows = rng.normal(1000, size=(5000, 64)).astype(np.float32)
    statistics = FeatureStatistics()
    for start in range(0, len(rows), batch):
        statistics.update(rows[start : start + batch])
    assert_describes(statistics, rows)


@given(st.lists(st.integers(0, 30), max_size=5))
def test_parts_add_up_to_the_whole(cuts):
    rows = np.random.default_rng(0).normal(5, size=(30, 3))
    parts = [FeatureStatistics(part) for part in np.split(rows, sorted(cuts))]
    counts = [part.count for part in parts]
    assert_describes(sum(pickle.loads(pickle.dumps(parts)), FeatureStatistics()), rows)
    assert_describes(sum(parts), rows)
    assert [part.count for part in parts] == counts


def test_a_saved_file_has_mu_and_sigma_and_can_go_on(rng, tmp_path):
    rows, model = rng.normal(size=(20, 3)), Model("m", "image", "0")
    FeatureStatistics(Features(rows[:12], "", model)).save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as file:
        np.testing.assert_allclose(file["mu"], rows[:12].mean(axis=0))
        np.testing.assert_allclose(file["sigma"], np.cov(rows[:12].T))
    loaded = FeatureStatistics.load(tmp_path / "a.npz")
    assert loaded.model == model
    assert_describes(loaded.update(rows[12:]), rows)


@pytest.mark.parametrize("shape", [(40, 5), (6, 20), (9, 1)])
def test_a_file_from_pytorch_fid_gives_the_rows_score(rng, tmp_path, shape):
    a, b = rng.normal(size=(2, *shape))
    np.savez_compressed(tmp_path / "a.npz", mu=a.mean(axis=0), sigma=np.cov(a, rowvar=False))
    assert fid(tmp_path / "a.npz", b).value == pytest.approx(fid(a, b).value)
    with pytest.raises(ValueError, match="without a count"):
        FeatureStatistics.load(tmp_path / "a.npz").update(b)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"mu": [0, 0]}, "mu and sigma"),
        ({"mu": [0, 0], "sigma": np.eye(3)}, "shape"),
        ({"mu": [0, np.nan], "sigma": np.eye(2)}, "NaN"),
        ({"mu": [0, 0], "sigma": [[1, 2], [2, 1]]}, "negative eigenvalue"),
        ({"mu": [0, 0], "sigma": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"mu": [{}, {}], "sigma": np.eye(2)}, "pickle"),
    ],
)
def test_a_file_that_holds_no_gaussian_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        FeatureStatistics.load(tmp_path / "a.npz")


@pytest.mark.parametrize("batch", [np.ones((2, 2)), np.full((2, 3), np.nan)])
def test_a_refused_batch_changes_nothing(batch):
    statistics = FeatureStatistics(np.eye(3))
    with pytest.raises(ValueError, match="batch has"):
        statistics.update(batch)
    assert_describes(statistics, np.eye(3))


def test_tables_are_matched_by_name_through_batches_and_files(rng, tmp_path):
    a, b = (pd.DataFrame(rng.normal([0, 5], [1, 3], (30, 2)), columns=["u", "v"]) for _ in "ab")
    statistics = FeatureStatistics(a[:10]).update(a[10:][["v", "u"]])
    assert_describes(statistics, a.to_numpy())
    statistics.save(tmp_path / "a.npz")
    assert fid(b[["v", "u"]], tmp_path / "a.npz").value == pytest.approx(fid(a, b).value)
    for combine in (fid, FeatureStatistics.__add__):
        with pytest.raises(ValueError, match="differ in name or order"):
            combine(statistics, FeatureStatistics(b[["v", "u"]]))


def test_statistics_from_another_program_are_refused_beside_inception(rng, tmp_path):
    a, b = rng.normal(size=(2, 20, 3))
    np.savez(tmp_path / "theirs.npz", mu=a.mean(axis=0), sigma=np.cov(a.T))
    FeatureStatistics.load(tmp_path / "theirs.npz").save(tmp_path / "copy.npz")
    ours = Features(b, "", Model("inception", "image", "0"))
    for name in "theirs.npz", "copy.npz":
        for pair in (tmp_path / name, ours), (FeatureStatistics(ours), tmp_path / name):
            with pytest.raises(ValueError, match=r"resizes.*inception-pytorch-fid"):
                fid(*pair)
    assert fid(FeatureStatistics(a), ours).value == pytest.approx(fid(a, b).value)
