"""Dask arrays and DataFrames give what the same rows give in memory."""

import json
import os
import pickle
import platform
import subprocess
import sys
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import mercer
from mercer.runtime.cluster import map_on_workers
from mercer.runtime.threads import run


def cut(array, *lengths):
    """`array` in blocks of these lengths and then the rest, with its columns cut too."""
    return da.from_array(array, ((*lengths, len(array) - sum(lengths)), *[2] * (array.ndim - 1)))


def unknown(array):
    """`array` in blocks whose lengths Dask does not know, of which the first is empty."""
    padded = da.from_array(np.concatenate([np.full_like(array[:7], 99), array]), (7, -1))
    padded = padded.rechunk({0: (7, len(array) // 3, len(array) - len(array) // 3)})
    return padded[padded[:, 0] != 99]


def partitioned(frame, *edges):
    parts = [frame[a:b] for a, b in zip((0, *edges), (*edges, len(frame)), strict=True)]
    return dd.from_map(
        lambda at: parts[at], range(len(parts)), meta=frame[:0], enforce_metadata=False
    )


def as_frame(array):
    return pd.DataFrame(array, columns=list("abcdefgh")[: array.shape[1]])


FORMS = {
    "one block": lambda array: da.from_array(array, -1),
    "ragged": lambda array: cut(array, 0, 1, 150, 0, 3),
    "unknown": unknown,
    "frame": lambda array: partitioned(as_frame(array), 0, 100, 100, 101),
}


@pytest.fixture
def samples(rng):
    return rng.normal(size=(800, 3)), rng.normal(0.08, size=(500, 3))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("mercer.embedding.cluster.PAIR_COST", 19 * 399**2 + 19)
    monkeypatch.setattr("mercer.learn.kernel_ridge.PILOT_ROWS", 300)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_test_is_the_local_one_whatever_the_partitions(client, samples, form):
    expected = mercer.two_sample_test(*samples, rng=1)
    found = mercer.two_sample_test(*map(form, samples), rng=1)
    assert 0.002 < expected.pvalue == found.pvalue
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-3)


def test_a_seeded_test_repeats_to_the_last_bit(client, samples):
    x, y = (da.from_array(one, 70) for one in samples)
    first, second = (mercer.two_sample_test(x, y, rng=1) for _ in range(2))
    np.testing.assert_array_equal(first.null_distribution, second.null_distribution)


@pytest.mark.parametrize("groups", [None, "site", "time:hour", "arrays"])
def test_the_whole_report_is_the_local_one(client, tables, assert_same_report, groups):
    a, b = tables
    options = {"groups": (a.site, b.site) if groups == "arrays" else groups, "n_resamples": 199}
    expected = mercer.compare(a, b, rng=0, **options)
    lazy = partitioned(a, 0, 1, 400, 400), partitioned(b.iloc[:, ::-1], 698)
    found = mercer.compare(*lazy, rng=0, **options)
    assert found.columns[0].name == "mass"
    assert_same_report(json.loads(found.to_json()), json.loads(expected.to_json()))


def test_dask_inputs_go_with_every_other_kind(samples):
    x, y = samples
    for local, lazy in [
        ((x, y), (cut(x, 300), y)),
        ((x, as_frame(y)), (cut(x, 300), as_frame(y))),
        ((x[:, 0], y[:, 0]), (partitioned(as_frame(x), 9).a, cut(y[:, 0], 9))),
    ]:
        found, expected = (mercer.two_sample_test(*pair, rng=0) for pair in (lazy, local))
        assert found.pvalue == expected.pvalue
        assert mercer.mmd2(*lazy) == pytest.approx(mercer.mmd2(*local), rel=1e-9)


def test_mmd2_is_the_local_one_and_ignores_the_partitions(client, samples, small_blocks):
    [found] = {mercer.mmd2(*map(form, samples)) for form in FORMS.values()}
    assert found == pytest.approx(mercer.mmd2(*samples), rel=1e-9)


@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
@pytest.mark.parametrize(
    "kernel",
    [mercer.Energy(), mercer.Linear(), mercer.Laplace() + mercer.MultiScale(), mercer.Polynomial()],
    ids=repr,
)
def test_mmd2_takes_any_kernel_far_from_the_origin(samples, small_blocks, kernel, estimator):
    x, y = (one + 1e6 * kernel.origin_free for one in (samples[0][:799], samples[1]))
    expected = mercer.mmd2(x, y, kernel=kernel, estimator=estimator)
    found = mercer.mmd2(cut(x, 5, 0), cut(y, 400), kernel=kernel, estimator=estimator)
    assert found == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_fid_and_its_statistics_are_the_local_ones(client, samples, form):
    x, y = (one + 1000 for one in samples)
    score = mercer.fid(form(x), y)
    assert score.value == pytest.approx(mercer.fid(x, y).value, rel=1e-8)
    assert score.counts == (800, 500)
    assert not score.has_interval
    statistics = mercer.FeatureStatistics(y).update(form(x))
    np.testing.assert_allclose(statistics.covariance, np.cov(np.vstack([x, y]).T), atol=1e-11)


def test_ridge_solves_the_normal_equations_of_every_row(client, samples, small_blocks, rng):
    x, kernel = samples[0], mercer.Gaussian(2.0)
    y = np.column_stack([np.sin(x[:, 0]), x[:, 1] + 50]) + rng.normal(0, 0.1, (800, 2))
    weights = np.where(np.arange(800) < 151, 0, rng.random(800))
    model = mercer.KernelRidge(kernel, ridge=1e-3, landmarks=20)
    found = [
        model.fit(form(x), cut(y, 333), cut(weights, 5)).predict(form(x)).compute()
        for form in FORMS.values()
    ]
    landmarks = model._fit.centres
    design = np.column_stack([kernel(x, landmarks), np.ones(800)])
    penalty = np.pad(1e-3 * weights.sum() * kernel(landmarks), (0, 1))
    solved = np.linalg.solve(design.T * weights @ design + penalty, design.T * weights @ y)
    np.testing.assert_allclose(found, [design @ solved] * len(found), atol=1e-8)


def test_ridge_tunes_on_a_pilot_and_learns_from_every_row(samples, small_blocks, rng):
    frame = as_frame(samples[0]).assign(y=lambda rows: np.sin(2 * rows.a) + rng.normal(0, 0.1, 800))
    lazy, new = partitioned(frame, 0, 500), as_frame(samples[1]).clip(-2, 2)
    model = mercer.KernelRidge(landmarks=40).fit(lazy[["a", "b", "c"]], lazy.y)
    predicted = model.predict(partitioned(new[["c", "b", "a"]], 7, 7)).compute()
    assert np.std(predicted - np.sin(2 * new.a)) < 0.03
    np.testing.assert_allclose(predicted, model.predict(new))


def test_ridge_is_the_local_one_when_the_pilot_has_every_row(samples):
    x, y = samples[0], np.sin(samples[0][:, 0])
    model = mercer.KernelRidge(mercer.Gaussian(), landmarks=30, random_state=3)
    expected = model.fit(x, y).predict(samples[1])
    np.testing.assert_array_equal(model.fit(unknown(x), y).predict(samples[1]), expected)


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    received = []

    def get(*arguments, **options):
        result = client.get(*arguments, **options)
        received[-1] += len(pickle.dumps(result))
        return result

    monkeypatch.setattr("mercer.data.sample.PILOT_ROWS", 1024)
    for rows in 40_000, 200_000:
        received.append(0)
        x, y = (da.random.default_rng(s).normal(size=(rows, 2), chunks=20_000) for s in (0, 1))
        with dask.config.set(scheduler=get):
            mercer.two_sample_test(x, y, rng=0)
    assert 0 < received[1] < 1.3 * received[0]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_a_task_reuses_its_memory_though_the_worker_is_set_to_return_it(client):
    def page_faults():
        import resource

        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(100):
            np.ones(1 << 17)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert map_on_workers(page_faults, [()])[0] < 1_000


def test_a_task_starts_no_threads():
    def threads():
        used = {threading.get_ident(), *run(lambda _: threading.get_ident(), range(99))}
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        return len(used), max(pool["num_threads"] for pool in blas.info())

    with dask.config.set(scheduler="threads"):
        assert map_on_workers(threads, [(), ()]) == [(1, 1), (1, 1)]


@pytest.mark.parametrize(
    "method",
    [mercer.two_sample_test, mercer.compare, mercer.mmd2, mercer.fid],
    ids=lambda method: method.__name__,
)
def test_bad_rows_are_named_as_they_are_in_memory(samples, method):
    x, y = samples
    x[412, 2] = np.nan
    with pytest.raises(ValueError, match=r"has a missing value \(NaN\) at row 412, column 2"):
        method(unknown(x), y)
    with pytest.raises(ValueError, match="same number of columns"):
        method(cut(y, 9), y[:, :2])
    with pytest.raises(ValueError, match="has 0 row"):
        method(cut(y[:0]), y)
    with pytest.raises(ValueError, match="has 3 dimensions"):
        method(da.zeros((9, 2, 2)), y)


def test_a_partition_that_is_not_what_it_claims_is_an_error(samples, tables):
    x = da.from_array(samples[0], (400, 3)).map_blocks(lambda block: block[1:], dtype=float)
    for method in mercer.two_sample_test, mercer.fid:
        with pytest.raises(ValueError, match="changed while it was read, from 400 rows to 399"):
            method(x, samples[1])
    a, b = tables
    parts = [a, a.drop(columns="mass")]
    odd = dd.from_map(lambda at: parts[at], [0, 1], meta=a[:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"columns of partition 1 of x disagree.*'mass'"):
        mercer.two_sample_test(odd, b)


def test_what_would_collect_every_row_is_refused(samples):
    x, y = (cut(one, 9) for one in samples)
    with pytest.raises(ValueError, match="shuffles every row"):
        mercer.mmd2(x, y, estimator="linear")
    with pytest.raises(ValueError, match="every row in one place"):
        mercer.KernelRidge(landmarks=None).fit(x, x[:, 0])
    with pytest.raises(TypeError, match="name their column"):
        mercer.two_sample_test(x, y, groups=(x[:, 0], y[:, 0]))
    with pytest.raises(TypeError, match="compute it first"):
        mercer.mmd_test(FORMS["frame"](samples[0]), samples[1])


def test_a_column_that_is_not_numeric_is_named(tables):
    a, b = (partitioned(table[["site", "time"]], 9) for table in tables)
    with pytest.raises(TypeError, match="column 'time' of x is not numeric"):
        mercer.mmd2(a, b)


def test_nothing_imports_dask_unless_it_is_given():
    script = """
import sys, mercer, pyarrow
x, y = [[1.0], [2.0], [4.0]], [[2.0], [3.0], [7.0]]
mercer.compare(*(pyarrow.table({"a": sum(one, [])}) for one in (x, y)), groups=([1, 2, 3],) * 2)
mercer.mmd2(x, y), mercer.fid(x, y), mercer.KernelRidge().fit(x, y).predict(x)
print("dask" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_killing_a_worker_midway_changes_nothing(client, samples, tmp_path):
    def fatal(block, block_id=None):
        # A block is computed once for the pilot, and then for the sums.
        if block_id[0] == 9:
            with (tmp_path / "visits").open("a") as visits:
                visits.write(".")
            if (tmp_path / "visits").read_text() == "..":
                os._exit(1)
        return block

    x, y = (da.from_array(one, (50, 3)) for one in samples)
    expected, before = mercer.two_sample_test(x, y, rng=1), set(client.nthreads())
    found = mercer.two_sample_test(x.map_blocks(fatal, meta=samples[0][:0]), y, rng=1)
    assert before - set(client.nthreads())
    assert found.statistic == expected.statistic
    np.testing.assert_array_equal(found.null_distribution, expected.null_distribution)
