import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.image import FrechetInceptionDistance

from mercer import FeatureStatistics, cmmd, fid, kid
from mercer.features.files import Features, Model


def textbook(a, b):
    """Through the rows themselves, which needs no covariance and no matrix root."""
    left, right = ((rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1) for rows in (a, b))
    spreads = np.sum(left**2) + np.sum(right**2) - 2 * np.linalg.norm(left @ right.T, "nuc")
    return np.sum((a.mean(axis=0) - b.mean(axis=0)) ** 2) + spreads


def test_means_0_and_1_with_variances_1_and_4_give_2():
    assert fid([-1, 0, 1], [-1, 1, 3]).value == pytest.approx(2, abs=1e-12)


@pytest.mark.parametrize("largest_svd", [0, 512])
def test_value_equals_torchmetrics(rng, monkeypatch, largest_svd):
    monkeypatch.setattr("mercer.scores.fid.LARGEST_SVD", largest_svd)
    mixing = rng.normal(size=(64, 64)) / np.arange(1, 65)[:, None]
    a, b = (np.maximum(rng.normal(size=(count, 64)) @ mixing, 0) for count in (1500, 400))
    identity = torch.nn.Identity()
    identity.num_features = 64
    peer = FrechetInceptionDistance(feature=identity)
    peer.update(torch.from_numpy(a), real=True)
    peer.update(torch.from_numpy(b), real=False)
    assert fid(a, b).value == pytest.approx(float(peer.compute()), rel=1e-8)


@given(st.integers(2, 30), st.integers(2, 30), st.integers(1, 20), st.integers(0, 99))
def test_value_is_symmetric_and_right_at_any_rank(n, m, width, seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(2, size=(count, width)) * rng.integers(3, size=width) for count in (n, m))
    assert fid(a, b).value == pytest.approx(textbook(a, b), abs=1e-9)
    assert fid(b, a).value == pytest.approx(fid(a, b).value, abs=1e-9)


def test_ten_rows_of_2048_features_are_sound(rng):
    a, b = rng.normal(size=(10, 2048)), rng.normal(size=(12, 2048))
    assert fid(a, b).value == pytest.approx(textbook(a, b), rel=1e-12)
    assert 0 <= fid(a, a).value < 1e-9
    assert fid(a, b).interval.low < 0


@pytest.mark.parametrize("unit", [1e-100, 1e-6, 1e100])
def test_everything_scales_as_the_unit_squared(rng, unit):
    a, b = rng.normal([[[0]], [[1]]], size=(2, 50, 3))
    plain, scaled = fid(a, b), fid(a * unit, b * unit)
    assert scaled.value / unit**2 == pytest.approx(plain.value)
    assert np.divide(scaled.interval, unit**2) == pytest.approx(plain.interval)


def test_constant_features_have_an_exact_score():
    score = fid(np.zeros((20, 2)), np.ones((30, 2)))
    assert (score.value, *score.interval) == (2, 2, 2)


@pytest.mark.parametrize(("width", "n", "m"), [(8, 80, 80), (16, 160, 800)])
def test_interval_covers_the_populations_fid(rng, width, n, m):
    truth, hits = width * (0.4**2 + 0.3**2), []
    for _ in range(400):
        a, b = rng.normal(size=(n, width)), rng.normal(0.4, 1.3, size=(m, width))
        low, high = fid(a[np.argsort(a[:, 0])], b).interval
        hits.append(low <= truth <= high)
    assert 0.92 <= np.mean(hits) <= 0.98


def test_extrapolation_removes_the_bias_against_exact_statistics(rng, tmp_path):
    np.savez(tmp_path / "real.npz", mu=np.zeros(150), sigma=np.eye(150))
    scores = [fid(tmp_path / "real.npz", rng.normal(size=(400, 150))) for _ in range(10)]
    assert min(score.value for score in scores) > 14
    assert abs(np.mean([score.estimate for score in scores])) < 0.3


def test_interval_survives_pickling_and_reuse_of_the_arrays(rng):
    a, b = rng.normal(size=(2, 40, 3))
    expected, score = fid(a, b).interval, fid(a, b)
    a[:] = 0
    assert pickle.loads(pickle.dumps(score)).interval == pytest.approx(expected)
    assert np.mean(expected) == pytest.approx(score.estimate)


def test_columns_of_tables_are_matched_by_name(rng):
    a, b = (pd.DataFrame(rng.normal(size=(9, 2)) * [1, 5], columns=["model", "y"]) for _ in "ab")
    assert fid(a, b[["y", "model"]]).value == pytest.approx(textbook(a.values, b.values))


def test_a_score_without_an_interval_says_why(rng):
    a, b = rng.normal(size=(2, 9, 2))
    with pytest.raises(ValueError, match="at least 4 rows"):
        _ = fid(a[:3], b).interval
    with pytest.raises(ValueError, match="not only statistics"):
        _ = fid(FeatureStatistics(a), FeatureStatistics(b)).interval


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1.0], [1, 2], "a has 1 row"),
        ([1, 2], [1, np.nan], "b has a missing value .* row 1"),
        (np.eye(2), np.eye(3), "same number of columns"),
        ("pictures", np.eye(3), "use load_features"),
        (
            Features(np.eye(2), "", Model("one", "image", "1")),
            FeatureStatistics(Features(np.eye(2), "", Model("two", "image", "2"))),
            "different models",
        ),
    ],
)
def test_bad_input_is_refused(a, b, message):
    with pytest.raises(ValueError, match=message):
        fid(a, b)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
@pytest.mark.parametrize("collinear", [0, 1e-2, 1e-4, 1])
def test_float32_features_give_float64s_value(rng, collinear, unit, monkeypatch):
    monkeypatch.setattr("mercer.scores.fid.SINGLE_FROM", 0)
    mixing = rng.normal(size=(256, 256)) / np.arange(1, 257)[:, None] ** 0.7
    a, b = (np.maximum(rng.normal(size=(count, 256)) @ mixing, 0) + 100 for count in (2500, 700))
    a[:, 9] = a[:, 8] + collinear * (a[:, 9] - a[:, 8])
    a, b = ((rows * unit).astype(np.float32) for rows in (a, b))
    assert fid(a, b).value == pytest.approx(fid(a.astype(float), b.astype(float)).value, rel=1e-6)
    assert fid(a, a).value < 1e-9 * fid(a, b).value


@pytest.mark.parametrize("score", [fid, kid, cmmd])
@pytest.mark.parametrize("name", ["absent.npy", "absent.npz"])
def test_a_missing_file_is_named(tmp_path, score, name):
    with pytest.raises(FileNotFoundError, match=f"^there is no file '.*{name}'$"):
        score(tmp_path / name, np.eye(4))
