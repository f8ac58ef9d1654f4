"""The default models, downloaded from Hugging Face as a user's are."""

import json
from itertools import pairwise, product

import numpy as np
import pytest
import transformers
from PIL import Image, ImageFilter
from sentence_transformers import SentenceTransformer
from sklearn.datasets import load_sample_images

import mercer
from mercer.cli import main

PEOPLE = ["My aunt", "The teacher", "A neighbour", "Our guest", "The child", "An old friend"]
TIMES = ["on Monday", "last night", "before lunch", "in the spring", "after work"]
COOKING = ["baked rye bread", "chopped the onions", "simmered a soup", "fried two eggs"]
SPORT = ["scored a late goal", "ran ten laps", "won the tennis final", "swam a relay"]


def test_dinov2_equals_transformers_own_pipeline(tmp_path):
    images = [Image.fromarray(photograph) for photograph in load_sample_images().images]
    for index, image in enumerate(images):
        image.save(tmp_path / f"{index}.bmp")
    extract = transformers.pipeline("image-feature-extraction", "facebook/dinov2-small", pool=True)
    expected = np.concatenate(extract(images))
    np.testing.assert_allclose(mercer.load_features(tmp_path), expected, atol=1e-4)


def test_minilm_equals_its_library(tmp_path):
    texts = ["Short.", "https://localhost/cat.png", "Ünïcode 字", "A text that is cut. " * 80]
    (tmp_path / "texts.txt").write_text("\n".join(texts), "utf8")
    features = mercer.load_features(tmp_path / "texts.txt")
    expected = SentenceTransformer(features.model.name).encode(texts)
    np.testing.assert_allclose(features, expected, atol=1e-6)


def test_dinov2_scores_rise_as_images_are_blurred_or_noised(rng, tmp_path):
    def crop(photograph):
        top, left = rng.integers(300), rng.integers(500)
        return Image.fromarray(photograph[top : top + 112, left : left + 112])

    def embedded(name, images):
        (tmp_path / name).mkdir()
        for index, image in enumerate(images):
            image.save(tmp_path / name / f"{index}.png")
        return mercer.load_features(tmp_path / name)

    def blurred(image, level):
        return image.filter(ImageFilter.GaussianBlur(level))

    def noised(image, level):
        pixels = rng.normal(np.asarray(image), 12 * level)
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    crops = [crop(photograph) for photograph in load_sample_images().images * 3]
    real = embedded("real", crops)
    for spoil in (blurred, noised):
        spoiled = [
            embedded(f"{spoil.__name__}{level}", [spoil(image, level) for image in crops])
            for level in (1, 3, 8)
        ]
        for score in (mercer.fid, mercer.kid, mercer.cmmd):
            values = [score(real, features).value for features in (real, *spoiled)]
            assert all(before < after for before, after in pairwise(values))


def test_minilm_finds_a_change_of_topic(rng, tmp_path, monkeypatch, capsys):
    def sentences(deeds):
        return list(rng.permutation([" ".join(parts) for parts in product(PEOPLE, deeds, TIMES)]))

    monkeypatch.chdir(tmp_path)
    cooking = sentences(COOKING)
    files = {"real": cooking[:40], "same": cooking[40:80], "mixed": cooking[80:100]}
    files["mixed"] += sentences(SPORT)[:20]
    for name, texts in files.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(texts))
    assert main(["features", "real.txt", "-o", "real.npy"]) == 0
    assert np.linalg.norm(np.load("real.npy"), axis=1) == pytest.approx(np.ones(40), abs=1e-5)
    assert main(["score", "real.npy", "same.txt", "mixed.txt", "--json"]) == 0
    card = json.loads(capsys.readouterr().out)
    assert card["relative"]["closer"] == "same.txt"
    assert (
        card["generated"][0]["kid"]["interval"][0] < 0 < card["generated"][1]["kid"]["interval"][0]
    )
