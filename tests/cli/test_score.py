import json
import subprocess
import sys

import numpy as np
import pytest

import mercer
from mercer.cli import main
from mercer.features.files import Features, Model

MODEL = Model("some/model", "image", "ab")


@pytest.fixture(autouse=True)
def files(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, shift in {"real": 0, "good": 0, "twin": 0, "poor": 1}.items():
        Features(rng.normal(shift, size=(100, 4)), name, MODEL).save(f"{name}.npy")


def as_json(capsys, *arguments):
    assert main(["score", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_json_has_the_librarys_figures(capsys):
    card = as_json(capsys, "real.npy", "poor.npy", "good.npy")
    for name in ("fid", "kid", "cmmd"):
        score = getattr(mercer, name)("real.npy", "poor.npy")
        assert card["generated"][0][name]["value"] == pytest.approx(score.value)
        assert card["generated"][0][name]["interval"] == pytest.approx(score.interval)
        assert card["floor"][name]["value"] < score.value / 5
    test = mercer.relative_test(*(np.load(f"{name}.npy") for name in ("real", "good", "poor")))
    assert card["relative"]["pvalue"] == pytest.approx(2 * test.pvalue, abs=0)
    assert card["relative"]["closer"] == "good.npy"
    assert (card["model"]["name"], card["floor"]["counts"]) == ("some/model", [50, 50])


@pytest.mark.parametrize(
    ("other", "verdict"), [("poor.npy", "good.npy is closer"), ("twin.npy", "Neither is clearly")]
)
def test_text_names_the_model_the_counts_and_the_closer_one(capsys, other, verdict):
    assert main(["score", "real.npy", "good.npy", other]) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ("some/model", "100 and 100 rows", "floor", verdict))


def test_statistics_written_by_the_features_command_give_the_same_fid(capsys):
    for name in ("real", "poor"):
        assert main(["features", f"{name}.npy", "-o", f"{name}.npz"]) == 0
    expected = mercer.fid("real.npy", "poor.npy").value
    card = as_json(capsys, "real.npz", "poor.npy", "poor.npz")
    assert [one["fid"]["value"] for one in card["generated"]] == pytest.approx([expected] * 2)
    assert card["generated"][1]["fid"]["interval"] is card["floor"] is card["relative"] is None
    assert main(["score", "real.npz", "poor.npz"]) == 0


def test_notes_say_what_is_unchecked_or_untested(capsys, rng):
    np.save("bare.npy", rng.normal(size=(6, 4)))
    mercer.FeatureStatistics(rng.normal(size=(50, 4))).save("poor.npz")
    assert as_json(capsys, "real.npy", "good.npy", "poor.npy")["notes"] == []
    assert as_json(capsys, "bare.npy", "bare.npy", "--only", "kid")["notes"] == []
    assert as_json(capsys, "real.npy", "bare.npy", "poor.npz")["notes"] == [
        "poor.npz does not record its model, so that is unchecked",
        "bare.npy does not record its model, so that is unchecked",
        "FID's bias stays unless rows outnumber features twice over; go by KID or CMMD",
        "statistics are taken as exact, and serve only FID",
        "to test which is closer, give at least 4 rows of each input",
    ]


def test_a_name_cannot_command_the_terminal(capsys):
    Features(np.eye(4), "", Model("\x1b[2J", "image", "ab")).save("odd.npy")
    assert main(["score", "odd.npy", "real.npy"]) == 0
    assert "\x1b" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score real.npy other.npy", "different models"),
        ("score real.npy nan.npy", "nan.npy has a missing value"),
        ("score real.npy absent", "no file or folder at absent"),
        ("score real.npy absent.npy", "there is no file 'absent.npy'"),
        ("score absent.npz real.npy", "there is no file 'absent.npz'"),
        ("features absent.npy -o new.npy", "there is no file 'absent.npy'"),
        ("features real.npy -o real.npy", "is the input"),
        ("features real.npy -o real.txt", "must end in .npy"),
        ("features real.npy", "features.npy exists"),
    ],
)
def test_what_cannot_run_exits_with_2(capsys, arguments, message):
    Features(np.eye(4), "", Model("other", "image", "cd")).save("other.npy")
    np.save("nan.npy", np.full((4, 4), np.nan))
    np.save("features.npy", np.eye(2))
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_feature_files_are_scored_without_the_extras():
    extras = "['torch', 'transformers', 'PIL', 'huggingface_hub']"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({extras})); from mercer.cli import main; "
        "sys.exit(main(['score', 'real.npy', 'good.npy', 'poor.npy']))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "good.npy is closer" in run.stdout, run.stderr
