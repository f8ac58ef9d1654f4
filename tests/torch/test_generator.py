import json
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.torch
import torch
from scipy.spatial import KDTree
from torch import nn

from mercer.torch import MMDGenerator, training


def quick(*network, **options):
    return MMDGenerator(*network, **{"max_steps": 5, "batch_size": 32, "random_state": 0} | options)


def own_network(outputs=2, inputs=3):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.Linear(inputs, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1)
        return nn.Sequential(*layers, nn.Linear(32, outputs))


@pytest.fixture(autouse=True)
def few_rows_to_judge_and_no_compiling(monkeypatch):
    monkeypatch.setattr("mercer.torch.sampler.CALIBRATION_ROWS", 20_000)
    monkeypatch.setattr("mercer.torch.training.JUDGED_ROWS", 300)
    monkeypatch.setattr("mercer.engine.torch.mmd.COMPILED_COLUMNS", 0)


@pytest.fixture
def set_round(monkeypatch):
    """Sets the number of steps between checks and checkpoints."""
    return lambda steps: monkeypatch.setattr("mercer.torch.generator.ROUND", steps)


@pytest.fixture
def points(rng):
    return rng.normal(size=(300, 2)) @ [[1, 1], [0, 0.3]]


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 2000
    plan = rng.choice(["free", "paid", "staff"], rows, p=[0.6, 0.39, 0.01])
    return pd.DataFrame(
        {
            "user_id": np.arange(rows) + 7_000_000,
            "plan": plan,
            "spent": np.where(plan == "paid", rng.lognormal(3, 1.5, rows).round(2), 0.0),
            "visits": rng.poisson(3, rows).astype(np.int32),
            "score": np.where(plan == "free", np.nan, rng.normal(size=rows)).astype(np.float32),
            "active": rng.random(rows) < 0.8,
            "town": pd.Categorical([f"t{one}" for one in rng.zipf(1.5, rows) % 40]),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "version": 3,
            "comment": [f"a private remark, number {one} of many" for one in range(rows)],
        }
    )


@pytest.fixture(scope="module")
def fitted(table):
    return quick(max_steps=300, batch_size=128).fit(table)


def test_a_table_keeps_its_columns_and_types_without_identifiers_or_text(table, fitted, tmp_path):
    rows = fitted.sample(50)
    assert rows.dtypes.equals(table.drop(columns=["user_id", "comment"]).dtypes)
    assert [one.name for one in fitted.set_aside_] == ["user_id", "comment"]
    fitted.save(tmp_path / "model")
    assert b"private remark" not in (tmp_path / "model").read_bytes()


def test_point_masses_tails_rare_levels_and_blanks_keep_their_shares(table, fitted):
    rows = fitted.sample(20_000, rng=0)
    for share in (
        lambda t: t.spent == 0,
        lambda t: t.spent > 300,
        lambda t: t.plan == "staff",
        lambda t: t.score.isna(),
        lambda t: t.visits == 2,
        lambda t: t.active,
        lambda t: t.town == table.town.value_counts().index[30],
    ):
        assert share(rows).mean() == pytest.approx(share(table).mean(), rel=0.1, abs=0.002)
    assert rows.spent.between(0, table.spent.max()).all()
    assert rows.spent.equals(rows.spent.round(2))
    assert (rows.version == 3).all()
    assert rows.joined.equals(rows.joined.dt.normalize())


def test_columns_depend_on_each_other_as_in_the_table(fitted):
    rows = fitted.sample(2000, rng=0)
    assert ((rows.plan == "free") == rows.score.isna()).mean() > 0.88
    assert ((rows.plan == "paid") == (rows.spent > 0)).mean() > 0.88  # 0.52 by chance


def test_every_mode_of_a_ring_is_found(rng):
    angles = np.arange(8) * np.pi / 4
    centres = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    generator = quick(max_steps=700, batch_size=256).fit(rng.normal(centres.repeat(500, 0), 0.05))
    distances, nearest = KDTree(centres).query(generator.sample(4000))
    assert (distances < 0.2).mean() > 0.85
    assert np.bincount(nearest[distances < 0.2], minlength=8).min() > 0.08 * 4000


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_small_table_is_neither_copied_nor_learned_by_heart(repeats, rng):
    learned, fresh = np.split(rng.integers(10, size=(540, 6)), [40])
    learned = learned.repeat(repeats, axis=0)
    rows = quick(max_steps=400, batch_size=128, patience=None).fit(learned).sample(5000)
    ours, chance = (KDTree(learned).query(one)[0] for one in (rows, fresh))
    assert ours.min() > 0
    assert np.median(ours) > 0.7 * np.median(chance)


def test_a_table_with_few_possible_rows_keeps_its_rare_ones(rng):
    data = np.array([[0, 0]] * 50 + [[1, 1]] * 30 + [[0, 1]] * 2 + [[1, 0]] * 18)
    assert (quick().fit(data).sample(500) == [0, 1]).all(axis=1).any()


@pytest.mark.parametrize(
    "data",
    [
        np.arange(40.0),
        np.arange(120, dtype=np.uint8).reshape(40, 3),
        np.ones((40, 2), np.float32),
        np.arange(480, dtype=np.float32).reshape(40, 3, 4),
        torch.arange(480.0).reshape(40, 1, 3, 4),
        torch.arange(80).reshape(40, 2),
        pd.Series(list("abab" * 10), name="letter"),
        pl.DataFrame({"a": [1, None, 3, 4] * 10, "b": list("xyzx" * 10)}),
    ],
    ids=lambda data: f"{type(data).__name__}{tuple(data.shape)}",
)
def test_samples_come_in_the_container_that_was_given(data, tmp_path):
    quick().fit(data).save(tmp_path / "model")
    generator = MMDGenerator.load(tmp_path / "model")
    for count in 0, 1, 7:
        rows = generator.sample(count)
        assert (type(rows), tuple(rows.shape)) == (type(data), (count, *data.shape[1:]))
        assert getattr(rows, "dtype", None) == getattr(data, "dtype", None)


@pytest.mark.parametrize(
    "labels",
    [
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["side", None]),
        pd.Index([0.5, 1.0, 2.0], name="dose"),
        pd.to_datetime(["2024-01-01", "2024-01-02", "2024-03-01"]),
        pd.period_range("2024", periods=3, freq="M"),
        pd.Index(["a", 1, ("b", 2)]),
    ],
    ids=lambda labels: f"{type(labels).__name__}-{labels.dtype}",
)
def test_samples_have_the_labels_that_the_columns_had(labels, rng, tmp_path):
    quick().fit(pd.DataFrame(rng.normal(size=(40, 3)), columns=labels)).save(tmp_path / "model")
    pd.testing.assert_index_equal(MMDGenerator.load(tmp_path / "model").sample(2).columns, labels)


def test_an_arrays_long_integers_keep_their_last_digits(rng):
    data = rng.integers(50, size=(200, 2)) + np.array([2**60, 0])
    rows = quick().fit(data).sample(200)
    assert rows.dtype == data.dtype
    assert set(rows[:, 0]) <= set(2**60 + np.arange(50))
    assert len(set(rows[:, 0])) > 30


def test_tensors_train_and_come_back_on_their_device(points, device):
    generator = quick().fit(torch.tensor(points, device=device))
    assert generator.sample(3).device.type == device.type
    assert next(generator.network_.parameters()).device.type == device.type


MODES = {
    "built in": lambda: {},
    "own network": lambda: {"network": own_network()},
    "fixed features": lambda: {"features": nn.Tanh()},
    "adversarial": lambda: {"adversarial": True},
    "own critic": lambda: {"adversarial": True, "features": own_network(8, inputs=2)},
}


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_learns_a_correlation(mode, points):
    generator = quick(max_steps=200, batch_size=64, learning_rate=5e-3, **MODES[mode]())
    assert np.corrcoef(generator.fit(points).sample(1000).T)[0, 1] > 0.8
    assert (len(generator.history_.loss), len(generator.history_.held_out)) == (200, 2)


@pytest.mark.parametrize("mode", MODES)
def test_a_resumed_run_equals_an_unbroken_one(mode, points, tmp_path, set_round, monkeypatch):
    set_round(4)
    unbroken = quick(max_steps=14, **MODES[mode]()).fit(points)
    quick(max_steps=9, **MODES[mode]()).fit(points, checkpoint=tmp_path / "state")
    rounds, run_round = [], training.Trainer.run_round
    monkeypatch.setattr(training.Trainer, "run_round", lambda *a: rounds.append(run_round(*a)))
    resumed = quick(max_steps=14, random_state=None, **MODES[mode]())
    resumed.fit(points, checkpoint=tmp_path / "state")
    assert len(rounds) == 2
    assert resumed.history_ == unbroken.history_
    np.testing.assert_array_equal(resumed.sample(9), unbroken.sample(9))


def test_a_checkpoint_of_another_run_is_refused_and_kept(points, tmp_path, set_round):
    set_round(4)
    quick().fit(points, checkpoint=tmp_path / "state")
    before = (tmp_path / "state").read_bytes()
    with pytest.raises(ValueError, match="other batch_size and data"):
        quick(batch_size=16).fit(points[1:], checkpoint=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == before


def test_training_stops_when_the_held_out_mmd_stops_falling(points, set_round):
    set_round(10)
    scores = quick(max_steps=10_000, patience=3).fit(points).history_.held_out
    assert np.argmin(scores) == len(scores) - 4


def test_a_seed_repeats_and_no_global_generator_moves(points, tmp_path):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = states()
    first, second, other = (quick(random_state=seed).fit(points) for seed in (1, 1, 2))
    np.testing.assert_array_equal(rows := first.sample(5), second.sample(5))
    assert not np.isin(rows, [other.sample(5), first.sample(5)]).any()
    quick(own_network()).fit(points).sample(5)
    first.save(tmp_path / "model")
    np.testing.assert_array_equal(MMDGenerator.load(tmp_path / "model").sample(5), first.sample(5))
    assert states() == before


def test_your_own_network_is_passed_again_to_load(points, tmp_path):
    generator = quick(own_network()).fit(points)
    generator.save(path := tmp_path / "model")
    np.testing.assert_array_equal(
        MMDGenerator.load(path, own_network()).sample(5), generator.sample(5)
    )
    with pytest.raises(ValueError, match="pass one as network"):
        MMDGenerator.load(path)
    with pytest.raises(ValueError, match="not like the one saved"):
        MMDGenerator.load(path, own_network(5))


def test_other_files_are_refused_and_a_failed_save_keeps_the_old_one(fitted, tmp_path, monkeypatch):
    fitted.save(path := tmp_path / "model")
    whole = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("safetensors.torch.save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fitted.save(path)
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [whole]

    later = {"mercer": "generator", "format_version": "99", "content": json.dumps({})}
    path.write_bytes(safetensors.torch.save({"a": torch.ones(1)}, later))
    with pytest.raises(ValueError, match="has format '99'"):
        MMDGenerator.load(path)
    for spoil in lambda: path.write_bytes(whole[:-9]), lambda: torch.save(own_network(), path):
        spoil()
        with pytest.raises(ValueError, match="not a generator from Mercer"):
            MMDGenerator.load(path)


def test_bad_input_is_named(points, table):
    with pytest.raises(ValueError, match="call fit or load first"):
        quick().sample(3)
    with pytest.raises(ValueError, match="needs at least 10"):
        quick().fit(points[:9])
    with pytest.raises(ValueError, match="NaN"):
        quick().fit(np.where(points > 2, np.nan, points))
    with pytest.raises(ValueError, match="'plan' has categories"):
        quick(own_network()).fit(table)
    with pytest.raises(ValueError, match=r"rows of shape \(5,\), but the data's have shape \(2,\)"):
        quick(own_network(5)).fit(points)
    with pytest.raises(ValueError, match="give its noise_size"):
        quick(nn.Conv1d(1, 1, 1)).fit(points)
    with pytest.raises(ValueError, match="not finite at step"):
        quick(own_network(), learning_rate=1e30).fit(points)


@pytest.mark.parametrize("outputs", [2, 3, None])
def test_a_checkpoint_is_refused_under_other_fixed_features(outputs, points, tmp_path, quick_fits):
    def fit(features):
        quick(own_network(), features=features, max_steps=100).fit(points, checkpoint=path)

    path, other = tmp_path / "run", outputs and own_network(outputs, inputs=2)
    fit(own_network(inputs=2))
    fit(own_network(inputs=2))
    if other:
        other[0].weight.data *= 2
    with pytest.raises(ValueError, match="other features"):
        fit(other)
