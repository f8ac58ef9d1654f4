import numpy as np
import pytest

from mercer import load_features
from mercer.features import files
from mercer.features.files import Features, Model
from mercer.features.loading import load_matching

MODEL = Model("some/model", "text", "ab12")
VALUES = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "features.npy"
    Features(VALUES, "texts", MODEL, ("one", "twö", "3\n")).save(path)
    return path


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_numpy_loads_a_feature_file(saved, mmap_mode):
    np.testing.assert_array_equal(np.load(saved, mmap_mode=mmap_mode), VALUES)


def test_model_and_labels_travel_with_a_renamed_file(saved):
    features = load_features(saved.rename(saved.with_name("OTHER.NPY")))
    assert (features.model, features.model.name) == (MODEL, "some/model")
    assert features.labels == ("one", "twö", "3\n")
    np.testing.assert_array_equal(features, VALUES)


def test_a_rewritten_file_no_longer_claims_the_model(saved):
    np.save(saved, VALUES + 1)
    assert load_features(saved).model is None


def test_features_from_different_models_are_refused(saved, tmp_path):
    retrained = Model("some/model", "text", "cd34")
    Features(VALUES, "texts", retrained).save(tmp_path / "other.npy")
    with pytest.raises(ValueError, match=r"different models.*ab12.*cd34"):
        load_matching([saved, tmp_path / "other.npy"])
    with pytest.raises(ValueError, match="cannot use another/model"):
        load_features(saved, model="another/model")


def test_a_later_format_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "FORMAT_VERSION", 0)
    with pytest.raises(ValueError, match="upgrade Mercer"):
        load_features(saved)


@pytest.mark.parametrize("kept", [0, 20, 135, -3])
def test_a_cut_file_is_named(saved, kept):
    saved.write_bytes(saved.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cannot read .*features\.npy"):
        load_features(saved)


def test_pickled_objects_are_never_loaded(saved):
    np.save(saved, np.array([{}, {}]))
    with pytest.raises(ValueError, match="one array of numbers"):
        load_features(saved)


def test_loaded_features_outlive_a_rewrite_of_their_file(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((5, 3)))
    features = load_features(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", np.zeros((5, 3)))
    assert features.values.all()
