import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mercer.cli import main

PENGUINS = sorted((Path(__file__).parents[2] / "examples" / "data").glob("penguins_*.csv"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, rng):
    """Run the command among a.csv, same.csv, moved.csv, tiny.csv, far.csv and narrow.csv."""
    monkeypatch.chdir(tmp_path)
    shapes = ("a", 300, 0), ("same", 300, 0), ("moved", 300, 1), ("tiny", 2, 0), ("far", 5, 1000)
    for name, rows, shift in shapes:
        table = pd.DataFrame(rng.normal(size=(rows, 2)) + np.array([shift, 0]), columns=["u", "v"])
        table.to_csv(f"{name}.csv", index=False)
    pd.read_csv("same.csv").drop(columns="v").to_csv("narrow.csv", index=False)

    def command(line):
        return main(["compare", "--n-resamples", "199", *line.split()]), *capsys.readouterr()

    return command


def test_json_stands_alone_and_has_the_results_keys(run):
    status, out, _ = run("a.csv moved.csv --json --html page.html")
    record = json.loads(out)
    assert (status, record["format_version"], record["pvalue"]) == (0, 1, 0.005)
    assert record["auc_interval"][0] < record["auc"] < record["auc_interval"][1]
    assert (record["columns"][0]["name"], record["columns"][0]["pvalue"]) == ("u", 0.005)
    assert record["columns"][0]["changes"][0]["text"] in Path("page.html").read_text("utf-8")
    assert run("a.csv moved.csv --json")[1] == out


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("a.csv moved.csv", 0),
        ("a.csv moved.csv --fail-on-difference", 1),
        ("a.csv moved.csv --fail-on-difference --json", 1),
        ("a.csv same.csv --fail-on-difference --max-auc 0.6", 0),
        ("a.csv moved.csv --max-auc 0.6", 1),
        ("a.csv moved.csv --max-auc 0.85", 0),
        ("a.csv narrow.csv", 0),
        ("a.csv narrow.csv --fail-on-difference", 1),
        ("narrow.csv a.csv --max-auc 0.9", 1),
        ("a.csv narrow.csv --max-auc 0.9 --ignore v", 0),
        ("a.csv narrow.csv --max-auc 0.9 --columns u", 0),
        ("a.csv far.csv --max-auc 0.6", 1),
        ("a.csv tiny.csv --max-auc 0.6", 2),
        ("a.csv moved.csv --max-auc 0.6 --alpha 0.001", 2),
        ("tiny.csv tiny.csv --fail-on-difference", 2),
        ("a.csv moved.csv --fail-on-difference --alpha 0.001", 2),
    ],
)
def test_a_gate_passes_fails_or_says_that_it_cannot_judge(run, line, status):
    found, out, error = run(line)
    assert found == status
    assert "a.csv" in out or "tiny.csv" in out
    assert ("failed" in error, "too little data" in error) == (status == 1, status == 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.csv", "give two inputs"),
        ("a.csv same.csv --split-by u", "give two inputs"),
        ("a.csv same.csv --values 1 2", "--values needs --split-by"),
        ("a.csv same.csv --max-auc nan", "--max-auc must be"),
        ("a.csv same.csv --alpha nan", "alpha must be"),
        ("a.csv nothing.csv", "no file 'nothing.csv'"),
        ("a.csv same.csv --ignore w", "not a column"),
        ("a.csv same.csv --html nowhere/page.html", "no folder nowhere"),
        ("a.csv same.csv --html .", "is a folder"),
        ("a.csv same.csv --html ./same.csv", "names the input"),
        ("a.csv sa*.csv --html same.csv", "would overwrite same.csv"),
    ],
)
def test_misuse_gets_one_message_and_harms_no_file(run, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, error = run(line)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_page_that_fails_leaves_the_old_one(run, monkeypatch):
    Path("page.html").write_text("old")
    monkeypatch.setattr("mercer.comparison.result.as_page", lambda result: "new \udc80")
    assert run("a.csv moved.csv --html page.html")[0] == 2
    assert Path("page.html").read_text() == "old"


def test_one_table_is_split_and_its_rows_keep_their_numbers(run):
    parts = [pd.read_csv(f"{name}.csv").assign(part=name) for name in ("same", "a", "moved")]
    pd.concat(parts).to_csv("all.csv", index=False)
    record = json.loads(run("all.csv --split-by part --values moved a --json")[1])
    assert (record["a"]["name"], record["b"]["name"]) == ("part = moved", "part = a")
    assert all(row["number"] > 600 for row in record["a"]["over_represented"])
    assert "300 row(s) with another value" in record["notes"][0]


def test_a_narrow_stream_gets_what_it_can_hold_and_is_left_as_it_was(run, monkeypatch):
    stream = io.TextIOWrapper(printed := io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stderr", stream)
    assert run("a.csv 2×→東.csv")[0] == 2
    assert "2×->\\u6771.csv" in printed.getvalue().decode("cp1252")
    assert (sys.stderr, stream.errors) == (stream, "strict")


def test_the_demo_prints_in_ascii_and_loads_no_heavy_library():
    script = (
        "import sys; from mercer.cli import main; status = main(sys.argv[1:]);"
        "heavy = {'pandas', 'scipy', 'sklearn', 'numba', 'matplotlib', 'torch'} & set(sys.modules);"
        "sys.exit(status or ', '.join(heavy) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "compare", *PENGUINS],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"median -25.1 -> -26.5; blank 11% -> 0%" in done.stdout


def test_inputs_named_a_and_b_are_not_taken_for_each_other(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, header in ("a", "x,extra"), ("b", "x"):
        rows = (",".join([str(row)] * len(header.split(","))) for row in range(30))
        (tmp_path / name).write_text("\n".join([header, *rows]))
    assert main(["compare", "b", "a", "--fail-on-difference"]) == 1
    assert "only a has extra" in capsys.readouterr().err
