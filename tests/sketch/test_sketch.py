import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mercer
from mercer.data.open import open_data
from mercer.inference.two_sample.statistics import statistics
from mercer.resampling.designs import Bins, exchangeable
from mercer.resampling.pvalues import combine
from mercer.sketch import sketch as sketches
from mercer.sketch.moments import Means
from mercer.sketch.sketch import FeatureSet, Sketch
from mercer.sketch.view import View


def table(rng, rows, shift=0.0):
    return pd.DataFrame(
        {
            "id": [f"r{one}" for one in rng.permutation(10**6)[:rows]],
            "day": pd.date_range("2024", periods=rows),
            "mass": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(shift, size=rows)),
            "ratio": np.where(rng.random(rows) < 0.05, np.inf, rng.random(rows)),
            "serial": 2**60 + rng.integers(50, size=rows),
            "île": rng.choice(["Köln", "São Tomé", None], rows),
            "alive": rng.random(rows) < 0.5,
        }
    )


INPUTS = {
    "arrays": lambda rng: (rng.normal(size=(700, 5)), rng.normal(0.08, size=(400, 5))),
    "one column": lambda rng: (rng.normal(size=40), rng.normal(size=30)),
    "constant": lambda rng: (np.ones(9), np.ones(9)),
    "tables": lambda rng: (table(rng, 300), table(rng, 500, 0.15)),
}


def sketched(inputs, seed=0):
    rng, data = np.random.default_rng(seed), open_data(inputs)
    design = exchangeable(data, rng)
    relabellings = design.relabellings(999, rng)
    features = FeatureSet.fit(data.pilot(rng), data.schema)
    return features.sketch(data, design.bins), relabellings


def by_position(first, size):
    return lambda batch: first + (batch.start + np.arange(len(batch.values))) // size


@pytest.mark.parametrize("kind", INPUTS)
def test_a_saved_sketch_gives_the_tests_own_pvalue(kind, rng, tmp_path):
    inputs = INPUTS[kind](rng)
    sketch, relabellings = sketched(inputs)
    sketch.save(tmp_path / "saved")
    loaded = Sketch.load(tmp_path / "saved")
    found = combine(statistics(loaded, relabellings).values())
    expected = mercer.two_sample_test(*inputs, rng=0)
    assert (found.pvalue, found.view) == (expected.pvalue, expected.view)
    assert_array_equal(found.null_distribution, expected.null_distribution)
    assert loaded.features.schema == sketch.features.schema


def test_loaded_features_sketch_new_rows_that_add_to_the_old(rng, tmp_path):
    x, y = rng.normal(size=(2, 600, 4))
    both = open_data([x, y])
    features = FeatureSet.fit(both.pilot(rng), both.schema)
    whole = features.sketch(both, Bins(12, (by_position(0, 100), by_position(6, 100))))
    features.sketch(open_data([x]), Bins(6, (by_position(0, 100),))).save(tmp_path / "x")
    old = Sketch.load(tmp_path / "x")
    added = old + old.features.sketch(open_data([y]), Bins(12, (by_position(6, 100),)))
    assert_array_equal(added.mass, whole.mass)
    for found, expected in zip(added.sums, whole.sums, strict=True):
        assert_allclose(found, expected, atol=1e-4)


def test_three_samples_give_each_bins_mean(rng):
    samples = [rng.normal(mean, size=(60, 2)) for mean in range(3)]
    data = open_data(samples, names="xyz")
    features = FeatureSet.fit(data.pilot(rng), data.schema)
    sketch = features.sketch(data, Bins(3, tuple(map(partial(by_position, size=60), range(3)))))
    sums = sketch.sums[features.views.index(features[Means])]
    expected = [features.scaling(one).mean(0) for one in samples]
    assert_allclose(sums / sketch.mass[:, None], expected, atol=1e-5)


def test_selected_bins_add_up_to_the_whole(rng):
    sketch, _ = sketched(INPUTS["arrays"](rng))
    odd, even = sketch.select(sketch.bins[1::2]), sketch.select(sketch.bins[::2])
    assert_array_equal(odd.mass, sketch.mass[1::2])
    whole = odd + sketch.select([]) + even
    for found, expected in zip(whole.sums, sketch.sums, strict=True):
        assert_array_equal(found, expected)
    assert_array_equal((odd + odd).mass, 2 * odd.mass)
    with pytest.raises(ValueError, match="no bin 0"):
        odd.select([0, 1])


def test_sketches_of_different_features_do_not_add(rng):
    inputs = INPUTS["arrays"](rng)
    with pytest.raises(ValueError, match="one FeatureSet"):
        sketched(inputs, 0)[0] + sketched(inputs, 1)[0]


def test_a_damaged_foreign_or_newer_file_is_refused(rng, tmp_path, monkeypatch):
    sketch, _ = sketched(INPUTS["one column"](rng))
    sketch.save(path := tmp_path / "saved.npz")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (
        b"",
        b"text",
        whole[:middle],
        whole[:middle] + bytes(999) + whole[middle + 999 :],
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="not a mercer sketch, or is damaged"):
            Sketch.load(path)
    record = {"class": "Path", "fields": {}}
    header = json.dumps({"format": "mercer sketch", "version": 1, "record": record})
    np.savez(path, header=np.frombuffer(header.encode(), np.uint8))
    with pytest.raises(ValueError, match="not a mercer sketch"):
        Sketch.load(path)
    with monkeypatch.context() as newer:
        newer.setattr(sketches, "FORMAT_VERSION", 2)
        sketch.save(path)
    with pytest.raises(ValueError, match="version 2; upgrade Mercer"):
        Sketch.load(path)


@dataclass(frozen=True)
class Cents(View):
    @classmethod
    def fit(cls, pilot):
        return cls()

    def sums(self, rows):
        return rows.sum_by_bin(np.cos(2 * np.pi * rows.values))


def test_one_class_adds_a_view_that_is_tested_and_saved(rng, tmp_path, monkeypatch):
    x, y = rng.normal(0, 1000, size=(2, 300))
    assert mercer.two_sample_test(x, y.round(), rng=0).pvalue > 0.05
    monkeypatch.setattr(sketches, "VIEWS", [*sketches.VIEWS, Cents])
    result = mercer.two_sample_test(x, y.round(), rng=0)
    assert (result.pvalue, result.view) == (0.001, "Cents")
    sketched([x, y])[0].save(tmp_path / "saved")
    assert Sketch.load(tmp_path / "saved").features[Cents] == Cents()
