import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from torchmetrics import MetricCollection

import mercer
from mercer.torch import CMMD, FID, KID

# Each case lists, for both ranks, the batches as (rows, whether they are real).
RANK = """\
import datetime, json, sys, torch
from mercer.torch import KID

folder, rank = sys.argv[1], int(sys.argv[2])
limit = datetime.timedelta(seconds=60)
torch.distributed.init_process_group("gloo", f"file://{folder}/store", limit, 2, rank)
metric = KID()
for case in torch.load(f"{folder}/cases.pt"):
    for rows, real in case[rank]:
        metric.update(rows, real=real)
    try:
        print(json.dumps([metric.compute().item(), *metric.result().counts]))
        metric.reset()
    except ValueError as error:
        print(json.dumps(str(error)))
torch.distributed.destroy_process_group()
"""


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


@pytest.mark.parametrize("keeps", [(False, True), (True, False)])
def test_each_metric_of_a_collection_resets_as_it_was_told(samples, keeps):
    first, fake = samples
    metrics = MetricCollection(
        {str(keep): FID(reset_real_features=not keep) for keep in keeps}
        | {"0": KID(reset_real_features=not keeps[0])}
    )
    for real in first, first + 5:
        metrics.reset()
        metrics.update(real, real=True)
        metrics.update(fake, real=False)
        values = metrics.compute()
    both = torch.cat([first, first + 5])
    assert float(values["True"]) == pytest.approx(mercer.fid(both, fake).value)
    assert float(values["False"]) == pytest.approx(mercer.fid(first + 5, fake).value)


def test_each_metric_of_a_collection_keeps_the_features_that_it_alone_was_given(samples):
    real, fake = samples
    metrics = MetricCollection([FID(), KID()])
    metrics["KID"].update(real[:10], real=True)
    metrics.update(fake, real=False)
    metrics.update(real[10:], real=True)
    metrics["KID"].update(fake[:5], real=False)
    assert [metric.result().counts for metric in metrics.values()] == [(30, 40), (40, 45)]


def test_metrics_share_their_features_when_put_in_one_group(samples):
    metrics = MetricCollection([FID(), KID()], compute_groups=[["FID", "KID"]])
    metrics.update(samples[0], real=True)
    metrics(samples[1], real=False)
    assert [metric.result().counts for metric in metrics.values()] == [(40, 40)] * 2


def test_a_score_keeps_its_digits_under_autocast_and_a_narrow_default_type(samples):
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.autocast("cpu"), torch.inference_mode():
            metric = KID()
            metric.update(samples[0], real=True)
            metric.update(samples[1], real=False)
            value = metric.compute()
    finally:
        torch.set_default_dtype(torch.float32)
    assert float(value) == pytest.approx(mercer.kid(*samples.numpy()).value)


def test_ranks_gather_whatever_each_one_lacks(samples, tmp_path):
    real, fake = samples
    cases = [
        ([(real, True), (fake[:9], False)], [(fake[9:], False)]),
        ([(real, True)], [(fake, False)]),
        ([(real.double(), True), (fake.double(), False)], []),
        ([(real[:20].double(), True), (fake[:0], False)], [(real[20:], True), (fake, False)]),
        # No rank has generated features, and then one is given them.
        ([(real[:9], True)], [(real[9:], True)]),
        ([], [(fake, False)]),
        ([(real, True), (fake, False)], [(real[:, :3], True)]),
    ]
    torch.save(cases, tmp_path / "cases.pt")
    settings = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}  # loopback
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, tmp_path, rank], env=settings, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    for output in [rank.communicate()[0] for rank in ranks]:
        *gathered, lacking, completed, unequal = map(json.loads, output.splitlines())
        expected = pytest.approx([mercer.kid(real, fake).value, 40, 40], rel=1e-5)
        assert [*gathered, completed] == [expected] * 5
        assert "real=False" in lacking
        assert "same number of columns" in unequal
