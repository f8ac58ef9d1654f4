import pickle

import numpy as np
import pytest
import textbook
import torch
from torchmetrics.image import KernelInceptionDistance

from mercer import FeatureStatistics, Gaussian, Polynomial, cmmd, kid, mmd2


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore:Metric .* will save all extracted features")
def test_kid_equals_torchmetrics_on_the_whole_sample(rng):
    a, b = rng.normal([[[0]], [[0.1]]], size=(2, 876, 32))
    identity = torch.nn.Identity()
    peer = KernelInceptionDistance(feature=identity, subsets=1, subset_size=876)
    peer.update(torch.from_numpy(a), real=True)
    peer.update(torch.from_numpy(b), real=False)
    assert kid(a, b).value == pytest.approx(float(peer.compute()[0]), rel=1e-9)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize("estimator", ["biased", "unbiased"])
def test_cmmd_is_1000_times_the_mmd_of_unit_rows(rng, estimator, count):
    a, b = rng.normal(size=(count, 6)), rng.normal(0.5, size=(25, 6))
    expected = 1000 * textbook.mmd2(Gaussian(10), unit(a), unit(b), biased=estimator == "biased")
    score = cmmd(a.astype(np.float32), 7 * b.astype(np.float32), estimator=estimator)
    assert score.value == pytest.approx(expected, rel=1e-5)


def test_cmmd_interval_centres_on_the_unbiased_value(rng):
    a, b = rng.normal(size=(2, 30, 6))
    score = cmmd(a, b)
    assert np.mean(score.interval) == pytest.approx(cmmd(a, b, estimator="unbiased").value)
    assert score.value > score.estimate


@pytest.mark.parametrize(("n", "m"), [(6, 30), (80, 80)])
def test_kid_standard_error_is_the_spread_between_draws(rng, n, m):
    scores = [kid(rng.normal(size=(n, 32)), rng.normal(0.3, size=(m, 32))) for _ in range(300)]
    typical = np.sqrt(np.mean([score.standard_error**2 for score in scores]))
    assert typical == pytest.approx(np.std([score.value for score in scores]), rel=0.2)


@pytest.mark.parametrize("score", [kid, cmmd])
def test_interval_covers_when_means_and_spreads_differ(rng, score):
    a, b = rng.normal(size=(1000, 64)), rng.normal(0.3, 1.3, size=(1000, 64))
    truth = (
        cmmd(a, b).value if score is cmmd else mmd2(a, b, kernel=Polynomial(), estimator="biased")
    )
    intervals = [score(rng.choice(a, 60), rng.choice(b, 80)).interval for _ in range(400)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.98


@pytest.mark.parametrize("score", [kid, cmmd])
def test_equal_rows_score_zero(score):
    assert score(np.zeros((5, 2)), np.zeros((9, 2))).interval == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.parametrize("score", [kid, cmmd])
def test_statistics_are_refused(score):
    with pytest.raises(TypeError, match="serve only fid"):
        score(FeatureStatistics(np.eye(3)), np.eye(3))


def test_the_interval_is_of_the_rows_as_they_were_scored(rng):
    a, b = rng.normal(size=(2, 30, 6))
    expected, score = kid(a, b).interval, kid(a, b)
    a[:] = 0
    assert pickle.loads(pickle.dumps(score)).interval == expected


@pytest.mark.parametrize("count", [3, 200, 2100])
@pytest.mark.parametrize("shift", [0, 1, 30])
def test_cmmd_of_wide_float32_rows_is_float64s(rng, count, shift):
    a, b = (rng.normal([[[shift]], [[1.2 * shift]]], size=(2, count, 128))).astype(np.float32)
    a[0] = 0 if shift == 30 else a[0]
    got, want = cmmd(a, b), cmmd(a.astype(float), b.astype(float))
    assert got.value == pytest.approx(want.value, rel=1e-5, abs=2e-6)
    assert count < 4 or got.standard_error == pytest.approx(want.standard_error, rel=1e-3)
