"""Files that each release really wrote, with `write.py`, open and give the answers they gave."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from released import write

import mercer
from mercer.cli import main
from mercer.torch import MMDGenerator

FOLDER = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=sorted(one.name for one in FOLDER.glob("[0-9]*")))
def answers(request, tmp_path, monkeypatch):
    """A release's answers, while the working folder is a copy of its files."""
    shutil.copytree(write.INPUTS, tmp_path / "inputs")
    monkeypatch.chdir(shutil.copytree(FOLDER / request.param, tmp_path / "files"))
    return json.loads(Path("answers.json").read_text())


def test_pickled_estimators_give_their_answers(answers):
    estimators = pickle.loads(Path("estimators.pickle").read_bytes())
    assert len(estimators) == 9
    for name, estimator in estimators.items():
        found = write.answers_of(name, estimator)
        assert_allclose(found, answers[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("stored", ["table.generator", "generator.pickle"])
def test_a_tables_generator_gives_its_rows_and_can_be_saved_again(answers, stored):
    is_pickled = stored.endswith("pickle")
    old = pickle.loads(Path(stored).read_bytes()) if is_pickled else MMDGenerator.load(stored)
    old.save("again")
    for generator in old, MMDGenerator.load("again"):
        rows = generator.sample(20, rng=0)
        assert [dtype.kind for dtype in rows.dtypes] == ["O", "f", "i", "M"]
        as_text = io.StringIO(rows.to_csv(index=False))
        pd.testing.assert_frame_equal(
            pd.read_csv(as_text), pd.read_csv("table_rows.csv"), atol=0.02
        )
        assert [one.name for one in generator.set_aside_] == ["member_id"]
        assert len(generator.history_.loss) == 30


def test_a_generator_with_its_own_network_gives_its_rows(answers):
    generator = MMDGenerator.load("own.generator", write.own_network())
    assert_allclose(generator.sample(5, rng=0), answers["own_rows"], atol=1e-5)


def test_a_checkpoint_resumes_and_ends_as_its_run_did(answers):
    generator = write.own_generator(103).fit(write.inputs()[0], checkpoint="own.checkpoint")
    assert generator.history_.loss[:100] == answers["own_loss"][:100]
    assert_allclose(generator.history_.loss, answers["own_loss"], atol=1e-5)
    assert_allclose(generator.sample(5, rng=0), answers["own_rows"], atol=1e-4)


def test_the_commands_checkpoint_resumes_on_a_table_with_copies(answers, capsys):
    line = write.COMMANDS["generate"].split()
    assert main([*line, "--max-steps", "1"]) == 0
    assert json.loads(capsys.readouterr().out)["steps"] == 100
    assert main([*line, "--ignore", "total"]) == 2


def test_features_and_statistics_give_their_scores(answers):
    features = mercer.load_features("features.npy")
    assert (features.labels[0], features.model.kind) == ("The boat leaves at 1.", "text")
    assert mercer.kid(features, "other_features.npy").value == pytest.approx(answers["kid"], 1e-3)
    rows, statistics = write.inputs()[0], mercer.FeatureStatistics.load("rows.npz")
    assert (statistics.count, statistics.columns) == (60, ("u", "v", "w"))
    assert_allclose(statistics.covariance, np.cov(rows.T))
    assert mercer.fid("rows.npz", rows * 2 + 1).value == pytest.approx(answers["fid"])


def keys_and_types(record, path=""):
    """Every key's path, with the type of what it holds."""
    if isinstance(record, dict):
        return set().union(*(keys_and_types(one, f"{path}.{key}") for key, one in record.items()))
    if isinstance(record, list):
        return set().union(*(keys_and_types(one, f"{path}[]") for one in record))
    return set() if record is None else {(path, type(record))}


@pytest.mark.parametrize("command", write.COMMANDS)
def test_a_program_that_read_a_commands_json_finds_its_keys(answers, command, capsys):
    stored = json.loads(Path(f"{command}.json").read_text())
    assert main(write.COMMANDS[command].split()) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["format_version"] == stored["format_version"]
    # A rating is a comparison, whose keys depend on its verdict.
    assert stored.pop("rating", {}).keys() <= printed.get("rating", {}).keys()
    assert keys_and_types(stored) <= keys_and_types(printed)
