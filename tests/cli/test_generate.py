import json

import numpy as np
import pandas as pd
import pytest

from mercer.cli import main

pytest.importorskip("torch")


@pytest.fixture
def source(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    table = {
        "email": [f"person{one}@example.org" for one in range(200)],
        "age": rng.integers(18, 90, 200),
        "height": np.where(rng.random(200) < 0.1, np.nan, rng.normal(170, 9, 200).round(1)),
        "team": rng.choice(["red", "blue", "=1+1"], 200),
    }
    pd.DataFrame(table).to_csv("people.csv", index=False)
    return tmp_path / "people.csv"


def generate(*options):
    return main(["generate", "people.csv", "--max-steps", "10", *options])


def test_rows_are_written_with_the_tables_types_and_rated(source, capsys):
    assert generate("-n", "500") == 0
    rows, printed = pd.read_csv("synthetic.csv"), capsys.readouterr()
    assert rows.dtypes.equals(pd.read_csv(source).dtypes)
    assert (len(rows), set(rows.team)) == (500, {"red", "blue", "'=1+1"})
    assert 0.05 < rows.height.isna().mean() < 0.2
    assert "held-out" in printed.out
    assert "AUC" in printed.out
    assert "'email' is an identifier, so it has fresh values" in printed.err


def test_a_seed_repeats_and_json_stands_alone(source, capsys):
    assert generate("-n", "3", "-o", "a.parquet", "--json", "--ignore", "age") == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["rows"], facts["steps"], facts["set_aside"][0]["name"]) == (3, 10, "email")
    assert 0 < facts["rating"]["pvalue"] <= 1
    assert generate("-n", "3", "-o", "b.parquet", "--ignore", "age") == 0
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet"))
    assert list(pd.read_parquet("a.parquet")) == ["email", "height", "team"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "./people.csv"], "is the input"),
        (["-o", "rows.doc"], "must end in"),
        (["-o", "nowhere/rows.csv"], "folder that exists"),
        (["-o", "rows.csv", "-n", "0"], "-n must be at least 1"),
        (["-o", "rows.csv", "--checkpoint", "people.csv"], "not a checkpoint"),
        (["-o", "rows.csv", "--checkpoint", "rows.csv"], "is the checkpoint"),
        ([], "synthetic.csv exists"),
    ],
)
def test_what_would_fail_or_lose_data_is_refused_first(options, message, source, capsys):
    source.with_name("synthetic.csv").write_text("kept")
    before = {one: one.read_bytes() for one in source.parent.iterdir()}
    assert generate(*options) == 2
    assert message in capsys.readouterr().err
    assert {one: one.read_bytes() for one in source.parent.iterdir()} == before


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_identifiers_and_text_keep_their_places_but_none_of_their_values(suffix, source, rng):
    real = pd.read_csv(source).assign(
        customer_id=np.arange(1, 201, dtype=np.int32),
        hash_id=rng.integers(0, 2**64, 200, dtype=np.uint64),
        comment=[f"a private remark on person {one}" for one in range(200)],
        weight=rng.normal(70, 9, 200),
    )
    getattr(real, f"to_{suffix}")(f"real.{suffix}", index=False)
    assert main(["generate", f"real.{suffix}", "--max-steps", "1", "-o", "rows.parquet"]) == 0
    rows = pd.read_parquet("rows.parquet")
    assert list(rows) == list(real)
    assert rows.comment.isna().all()
    assert rows.customer_id.dtype == ("int64" if suffix == "csv" else "int32")
    for name in "email", "customer_id", "hash_id":
        assert rows[name].is_unique
        assert not set(rows[name]) & set(real[name])


def test_padded_codes_infinities_and_a_column_of_lists_reach_a_csv_file(source, rng):
    ratios = np.resize([np.inf, 0.1, 0.4, 0.5, 0.7], 200)
    codes = rng.choice(["00123", "02139", "90210"], 200)
    pd.DataFrame({"zip": codes, "ratio": ratios, "tags": [[1]] * 200}).to_parquet("real.parquet")
    assert main(["generate", "real.parquet", "--max-steps", "1"]) == 0
    rows = pd.read_csv("synthetic.csv", dtype={"zip": str})
    assert (set(rows.zip), set(rows.ratio)) == (set(codes), set(ratios))
    assert rows.tags.isna().all()


def test_copies_of_a_row_are_held_out_together_and_count_once(source, capsys):
    pd.concat(3 * [pd.read_csv(source).assign(weight=np.linspace(50, 90, 200))]).to_csv(
        source, index=False
    )
    assert generate("--json") == 0
    held_out = json.loads(capsys.readouterr().out)["rating"]["b"]
    assert held_out["rows"] == 40


def test_notes_are_printed_before_the_training_starts(source, capsys, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    pd.read_csv(source).assign(seen=["01/02/2024", "03/04/2024"] * 100).to_csv(source, index=False)
    monkeypatch.setattr("mercer.torch.MMDGenerator.fit", interrupt)
    assert generate() == 130
    notes = capsys.readouterr().err
    assert "'email' is an identifier, so it has fresh values." in notes
    assert "'seen' is a timestamp, so it is left blank; write its dates as" in notes
