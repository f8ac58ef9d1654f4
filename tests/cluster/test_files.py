"""Files that are streamed here, and files that a cluster's workers read."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import mercer
from benchmarks.simulations.structure_problems import customers_on_days
from mercer.cli import main
from mercer.data.open import open_data
from mercer.readers.paths import SharedPath


@pytest.fixture(autouse=True)
def _streamed(streaming, monkeypatch, tmp_path):
    """Nothing is kept in memory, shards are small, and the workers are in another folder."""
    streaming()
    monkeypatch.setattr("mercer.data.lazy.BLOCK_CELLS", 2_000)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scheduler(cluster):
    return ["--scheduler", cluster.scheduler_address]


@pytest.fixture
def parts(tables, tmp_path):
    """The first table as a folder of unlike parts, and the second as one file."""
    a, b = tables
    for year in 2023, 2024:
        (tmp_path / "a" / f"year={year}").mkdir(parents=True)
    a[:0].to_parquet("a/year=2023/0.parquet")
    text = a[:200].to_csv(index=False, sep=";", decimal=",").replace("\n", "\n\n", 3)
    (tmp_path / "a/year=2023/1.csv").write_text(f"Survey\n{text}", encoding="utf-16")
    a[200:].iloc[:, ::-1].to_parquet("a/year=2024/2.parquet", row_group_size=110)
    b.to_parquet("b.parquet", row_group_size=250)


@pytest.mark.parametrize(
    "inputs",
    [
        ["a", "b.parquet"],
        ["a/*/*", "b.parquet", "--groups", "site", "--ignore", "alive"],
        ["a", "--split-by", "island"],
        ["x.npy", "y.npy", "--columns", "2", "0"],
    ],
    ids=" ".join,
)
def test_the_workers_give_the_local_report(scheduler, parts, inputs, capsys, assert_same_report):
    for seed, name in enumerate("xy"):
        np.save(name, np.random.default_rng(seed).normal(seed / 2, size=(1500, 3)))
    reports = []
    for where in [], scheduler:
        assert main(["compare", *inputs, "--json", "--n-resamples", "199", *where]) == 0
        reports.append(json.loads(capsys.readouterr().out.replace(f"{Path.cwd()}/", "")))
    assert_same_report(*reports)


def test_rows_keep_their_numbers_when_others_are_left_out(client, parts):
    local, spread = (
        open_data([kind("a")], split_by="island").samples[1] for kind in (str, SharedPath)
    )
    positions = np.array([0, 1, len(local) // 2, len(local) - 1])
    assert spread.row_numbers(positions).tolist() == local.row_numbers(positions).tolist()
    remote, own = (one.keyed().take(positions) for one in (spread, local))
    np.testing.assert_array_equal(remote[:, :-1], own[:, :-1])
    assert (np.diff(remote[:, -1]) > 0).all()  # the last key is the order in the split table


def truncate(path):
    path.write_bytes(path.read_bytes()[:-40])


def corrupt(path):
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(len(content) // 2) + content[4 + len(content) // 2 :])


def drop_column(path):
    pd.read_parquet(path).drop(columns="mass").to_parquet(path)


def cut_csv(path):
    pd.read_parquet(path).to_csv(path.with_suffix(".csv"), index=False)
    path.unlink()
    truncate(path.with_suffix(".csv"))


def cut_gzip(path):
    pd.read_parquet(path).to_csv(path.with_suffix(".csv.gz"), index=False)
    path.unlink()
    truncate(path.with_suffix(".csv.gz"))


@pytest.mark.parametrize("on_cluster", [False, True], ids=["here", "cluster"])
@pytest.mark.parametrize("spoil", [truncate, corrupt, drop_column, cut_csv, cut_gzip])
def test_a_bad_part_is_named_and_there_is_no_verdict(
    scheduler, tables, tmp_path, capsys, spoil, on_cluster
):
    (tmp_path / "a").mkdir()
    for name in "first", "last":
        tables[0].to_parquet(f"a/{name}.parquet")
    spoil(tmp_path / "a" / "last.parquet")
    assert main(["compare", "a", "a/first.parquet", *scheduler * on_cluster]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert "a/last." in printed.err
    assert printed.err.count("\n") == 1


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_an_unreachable_scheduler_gives_one_message(parts, capsys, monkeypatch, listens):
    monkeypatch.setattr("mercer.runtime.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if listens:
            deaf.listen()
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["compare", "a", "b.parquet", "--scheduler", address]) == 2
    [message] = capsys.readouterr().err.splitlines()
    assert f"no Dask scheduler answers at '{address}'" in message


def test_without_dask_the_message_says_what_to_install(scheduler, parts, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["compare", "a", "b.parquet", *scheduler]) == 2
    assert 'pip install ".[dask]"' in capsys.readouterr().err


def test_the_level_holds_for_sorted_parts_of_unequal_sizes(rng, monkeypatch):
    monkeypatch.setattr("mercer.resampling.designs.LARGEST_TABLE", 0)
    monkeypatch.setattr("mercer.data.sample.PILOT_ROWS", 100)

    def pvalue():
        for name, cuts in ("a", [5, 400]), ("b", [100]):
            for index, part in enumerate(np.split(np.sort(rng.normal(size=600)), cuts)):
                pd.DataFrame({"u": part}).to_parquet(f"{name}{index}.parquet")
        return mercer.two_sample_test("a*", "b*", n_resamples=99, rng=rng).pvalue

    assert kstest([pvalue() for _ in range(60)], "uniform").pvalue > 0.01


def test_a_shift_in_the_last_hundredth_of_a_file_is_found(rng):
    a, b = (pd.DataFrame(rng.normal(size=(100_000, 2)), columns=["u", "v"]) for _ in range(2))
    b.loc[99_000:, "v"] += 2
    a.to_parquet("a.parquet", row_group_size=30_000)
    b.to_parquet("b.parquet", row_group_size=30_000)
    assert mercer.two_sample_test(a[:99_000], b[:99_000], rng=0).pvalue > 0.05
    result = mercer.compare("a.parquet", "b.parquet", n_resamples=999, rng=0)
    assert result.pvalue == 0.001
    assert [column.name for column in result.changed] == ["v"]


@pytest.mark.parametrize("split", [False, True])
def test_workers_find_the_same_structure(split, scheduler, rng, capsys, assert_same_report):
    a, b = (customers_on_days(1500, rng).sort_values("date") for _ in range(2))
    both = pd.concat([a.assign(side="a"), b.assign(side="b")]).drop(columns="date")
    for name, table in {"a": a, "b": b, "both": both}.items():
        table.to_parquet(f"{name}.parquet", row_group_size=400)
    inputs = ["both.parquet", "--split-by", "side"] if split else ["a.parquet", "b.parquet"]
    reports = []
    for where in [], scheduler:
        assert main(["compare", *inputs, "--json", "--n-resamples", "199", *where]) == 0
        reports.append(json.loads(capsys.readouterr().out.replace(f"{Path.cwd()}/", "")))
    assert len(reports[0]["structure"]["groupings"]) == 2
    assert_same_report(*reports)
