import os
import sys

import numpy as np
import pytest
from PIL import Image

from mercer import load_features
from mercer.features.loading import load_matching


def test_only_a_changed_image_is_embedded_again(pictures, embedded):
    Image.new("RGB", (4, 4), (1, 2, 3)).save(pictures / "4.bmp")
    first, before = load_features(pictures, batch_size=2), (pictures / "4.bmp").stat()
    # The same size and date, so only the contents tell.
    Image.new("RGB", (4, 4), (7, 8, 9)).save(pictures / "4.bmp")
    os.utime(pictures / "4.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    second = load_features(pictures)
    assert embedded[5:] == [str(pictures / "4.bmp")]
    np.testing.assert_array_equal(second.values, [*first.values[:4], (7, 8, 9)])


def test_another_model_is_not_served_from_the_cache(pictures, embedded):
    load_features(pictures, model="one")
    load_features(pictures, model="two")
    assert len(embedded) == 8


def test_nothing_is_kept_when_the_cache_is_off(pictures, embedded, tmp_path):
    load_features(pictures, cache=False)
    assert not (tmp_path / "cache").exists()


def test_a_damaged_or_unwritable_cache_only_costs_time(pictures, embedded, tmp_path, monkeypatch):
    expected = load_features(pictures).values
    next((tmp_path / "cache").rglob("*.sqlite")).write_bytes(b"damaged" * 100)
    np.testing.assert_array_equal(load_features(pictures), expected)
    monkeypatch.setenv("MERCER_CACHE_DIR", str(pictures / "0.png"))
    np.testing.assert_array_equal(load_features(pictures), expected)


@pytest.mark.parametrize("lost", [1, 6, 3000, 9000])
def test_a_cut_cache_gives_the_same_features_and_is_mended(pictures, embedded, tmp_path, lost):
    expected = load_features(pictures).values
    path = next((tmp_path / "cache").rglob("*.sqlite"))
    path.write_bytes(path.read_bytes()[:-lost])
    for _ in range(2):
        np.testing.assert_array_equal(load_features(pictures), expected)
    embedded.clear()
    load_features(pictures)
    assert not embedded


def test_a_changed_row_in_the_cache_is_not_served(pictures, embedded, tmp_path):
    expected = load_features(pictures).values
    path = next((tmp_path / "cache").rglob("*.sqlite"))
    path.write_bytes(path.read_bytes().replace(expected[0].tobytes(), bytes(12)))
    np.testing.assert_array_equal(load_features(pictures), expected)
    assert len(embedded) == 5


def test_an_unreadable_image_stops_the_run_and_is_named(pictures, embedded):
    (pictures / "broken.jpg").write_text("not a picture")
    with pytest.raises(ValueError, match=r"broken\.jpg"):
        load_features(pictures)


def test_a_folder_is_embedded_with_the_model_that_a_file_records(pictures, embedded, tmp_path):
    load_features(pictures, model="one").save(tmp_path / "real.npy")
    assert load_matching([tmp_path / "real.npy", pictures])[1].model.name == "one"
    with pytest.raises(ValueError, match="different models"):
        load_matching([tmp_path / "real.npy", pictures], model="two")


def test_no_model_is_guessed_for_a_bare_file(pictures, embedded, tmp_path):
    np.save(tmp_path / "bare.npy", np.ones((4, 3)))
    with pytest.raises(ValueError, match="does not record its model"):
        load_matching([tmp_path / "bare.npy", pictures])


def test_images_and_texts_do_not_mix(pictures, tmp_path):
    (tmp_path / "texts.txt").write_text("some words")
    with pytest.raises(ValueError, match="images cannot be compared with texts"):
        load_matching([pictures, tmp_path / "texts.txt"])


def test_a_missing_extra_says_what_to_install(pictures, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[features\]"'):
        load_features(pictures)
