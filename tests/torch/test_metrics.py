import pytest
import torch
from torchmetrics import MetricCollection

import mercer
from mercer.torch.metrics import CMMD, FID, KID


@pytest.fixture
def samples(rng):
    return torch.from_numpy(rng.normal([[[0]], [[0.5]]], size=(2, 40, 5))).float()


def test_batches_give_the_scores_of_the_whole_samples(samples):
    metrics = MetricCollection([FID(), KID(), CMMD(estimator="unbiased")])
    buffer = torch.empty(8, 5)
    for real, sample in zip((True, False), samples, strict=True):
        for batch in sample.split(8):
            metrics.update(buffer.copy_(batch), real=real)
    expected = {
        "FID": mercer.fid(*samples),
        "KID": mercer.kid(*samples),
        "CMMD": mercer.cmmd(*samples, estimator="unbiased"),
    }
    for name, value in metrics.compute().items():
        assert float(value) == pytest.approx(expected[name].value)
        assert metrics[name].result().interval == pytest.approx(expected[name].interval)


def test_reset_keeps_the_real_features_only_when_asked(samples):
    real, fake = samples
    keeping, forgetting = FID(reset_real_features=False), FID()
    for metric in (keeping, forgetting):
        metric(real.requires_grad_(), real=True)
        metric((fake + 9).bfloat16(), real=False)
        metric.compute()
        metric.reset()
        metric.update(fake, real=False)
    assert float(keeping.compute()) == pytest.approx(mercer.fid(real, fake).value)
    with pytest.raises(ValueError, match="real=True"):
        forgetting.compute()


def test_features_are_gathered_from_every_process(samples):
    def with_another_process(tensor, group=None):
        return [tensor, tensor + 1]

    metric = KID(dist_sync_fn=with_another_process, distributed_available_fn=lambda: True)
    metric.update(samples[0], real=True)
    metric.update(samples[1], real=False)
    expected = mercer.kid(*torch.cat([samples, samples + 1], dim=1)).value
    assert float(metric.compute()) == pytest.approx(expected)
    assert metric.result().counts == (80, 80)


def test_images_and_other_widths_are_refused_at_once(samples):
    metric = KID()
    metric.update(samples[0], real=True)
    with pytest.raises(ValueError, match="4 dimensions"):
        metric.update(torch.zeros(2, 3, 8, 8), real=False)
    with pytest.raises(ValueError, match="same number of columns"):
        metric.update(torch.zeros(2, 3), real=False)


def test_a_collection_takes_each_batch_once(rng):
    real, fake = torch.from_numpy(rng.normal(size=(2, 40, 3)))
    metrics = MetricCollection([FID(), KID()])
    metrics.update(real, real=True)
    metrics(fake[:15], real=False)
    metrics.update(fake[15:30], real=False)
    metrics(fake[30:], real=False)
    assert [metric.result().counts for metric in metrics.values()] == [(40, 40)] * 2
