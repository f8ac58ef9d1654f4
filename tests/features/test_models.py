"""Models that sentence-transformers saved give what its `encode` gives."""

import hashlib
import json
import shutil
from fnmatch import fnmatch

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize, Router, Transformer
from sentence_transformers.sentence_transformer.modules import LayerNorm, Pooling

from mercer import load_features
from mercer.features.files import Features, Model
from mercer.features.loading import load_matching
from mercer.features.models import SETTINGS, find_model

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "A"]
TEXTS = ["a b c a b c a b c A b c a b c a b", "c", "b A"]
POOLING, OVERALL = "1_Pooling/config.json", "config_sentence_transformers.json"
TRANSFORMER = "sentence_bert_config.json"
PROMPT = {"prompts": {"topic": "c b "}, "default_prompt_name": "topic"}


def flags(*modes):
    """The older form of the pooling's settings."""
    return {POOLING: {"pooling_mode": None} | {f"pooling_mode_{mode}": True for mode in modes}}


# What the first releases followed, and what they did not.
UNREVISED = {
    "mean": {},
    "mean flag": flags("mean_tokens"),
    "cls flag": flags("cls_token"),
    "last flag": flags("lasttoken"),
    "length": {TRANSFORMER: {"max_seq_length": 4, "do_lower_case": False}},
    "left padding": {"tokenizer_config.json": {"padding_side": "left"}},
}
REVISED = {
    **{
        str(mode): {POOLING: {"pooling_mode": mode}}
        for mode in ("cls", "lasttoken", "max", "weightedmean", ["max", "cls"])
    },
    "max flag": flags("max_tokens"),
    "weighted flag": flags("weightedmean_tokens"),
    "two flags": flags("mean_sqrt_len_tokens", "cls_token"),
    "lower case": {TRANSFORMER: {"do_lower_case": True}},
    "prompt": {OVERALL: PROMPT},
    "prompt left out": {OVERALL: PROMPT, POOLING: {"include_prompt": False}},
    "fewer features": {OVERALL: {"truncate_dim": 5}},
    "last, left padding": {POOLING: {"pooling_mode": "lasttoken"}} | UNREVISED["left padding"],
}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    config = transformers.BertConfig(vocab_size=9, max_position_embeddings=12, **TINY)
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    return tmp_path / "texts.txt"


@pytest.fixture
def save(bert, tmp_path):
    def save(*later_modules, changes=None, modules=None):
        folder = tmp_path / "model"
        modules = modules or [Transformer(bert), Pooling(16), *later_modules]
        SentenceTransformer(modules=modules).save(str(folder), create_model_card=False)
        for name, change in (changes or {}).items():
            settings = json.loads((folder / name).read_text()) | change
            kept = {key: value for key, value in settings.items() if value is not None}
            (folder / name).write_text(json.dumps(kept))
        return folder

    return save


def encoded(folder, items=TEXTS):
    """One at a time, since padding on the left makes the library's rows depend on their batch."""
    return SentenceTransformer(str(folder)).encode(items, batch_size=1)


def first_fingerprint(folder):
    """As Mercer 0.1 and 0.2 recorded it."""
    settings = sorted({path for pattern in SETTINGS for path in folder.glob(pattern)})
    files = [folder / "model.safetensors", *settings]
    digests = (hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()


@pytest.mark.parametrize("case", UNREVISED | REVISED)
def test_settings_are_followed_and_only_right_features_match_earlier_files(save, texts, case):
    folder = save(changes=(UNREVISED | REVISED)[case])
    features = load_features(texts, model=folder)
    np.testing.assert_allclose(features, encoded(folder), atol=1e-5)
    assert (features.model.fingerprint == first_fingerprint(folder)) == (case in UNREVISED)


def test_a_file_of_mean_pooled_features_is_refused_beside_right_ones(save, texts, tmp_path):
    folder = save(changes=REVISED["cls"])
    earlier = Model(str(folder), "text", first_fingerprint(folder))
    Features(np.ones((3, 16)), "", earlier).save(tmp_path / "earlier.npy")
    with pytest.raises(ValueError, match="the way that Mercer runs them"):
        load_matching([tmp_path / "earlier.npy", texts])


def test_later_modules_run_and_their_weights_name_the_model(save, texts):
    models = set()
    for _ in range(2):
        folder = save(Dense(16, 6), LayerNorm(6), Normalize(), Dense(6, 3, False, torch.nn.GELU()))
        features = load_features(texts, model=folder)
        np.testing.assert_allclose(features, encoded(folder), atol=1e-5)
        models.add(features.model)
    assert len(models) == 2


@pytest.mark.parametrize("routed", [False, True])
def test_every_module_is_downloaded(save, bert, texts, tmp_path, monkeypatch, routed):
    def download(name, allow_patterns, **_):
        for path in folder.rglob("*.*"):
            inner = path.relative_to(folder)
            if any(fnmatch(inner.as_posix(), pattern) for pattern in allow_patterns):
                (tmp_path / "hub" / inner).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, tmp_path / "hub" / inner)
        return tmp_path / "hub"

    modules = [Transformer(bert), Pooling(16), Dense(16, 4)]
    if routed:
        modules = [Router.for_query_document([Transformer(bert), Pooling(16)], modules)]
    folder = save(modules=modules, changes={OVERALL: PROMPT})
    monkeypatch.setattr("mercer.features.models.snapshot_download", download)
    features = load_features(texts, model="someone/model")
    np.testing.assert_allclose(features, encoded(folder), atol=1e-5)
    assert features.model == find_model(str(folder), "text", None).model


def test_images_pass_through_the_modules_too(save, pictures, texts, tmp_path):
    vit = transformers.ViTModel(transformers.ViTConfig(**TINY, image_size=32, patch_size=16))
    vit.save_pretrained(tmp_path / "vit")
    transformers.ViTImageProcessor(size=32).save_pretrained(tmp_path / "vit")
    folder = save(modules=[Transformer(str(tmp_path / "vit")), Pooling(16, "max"), Dense(16, 3)])
    images = [Image.open(path).convert("RGB") for path in sorted(pictures.iterdir())]
    features = load_features(pictures, model=folder)
    np.testing.assert_allclose(features, encoded(folder, images), atol=1e-5)
    with pytest.raises(ValueError, match="to embed texts"):
        load_features(texts, model=folder)


@pytest.mark.parametrize("kind", ["own.Whitening", "sentence_transformers.models.Whitening"])
def test_an_unknown_module_is_refused_by_name(save, texts, tmp_path, kind):
    folder = save(Normalize())
    modules = json.loads((folder / "modules.json").read_text())
    modules[-1]["type"] = kind
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ValueError, match="Whitening"):
        load_features(texts, model=folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("2_Dense/config.json", "activation_function", "own.Swish"),
        (OVERALL, "model_type", "SparseEncoder"),
        (POOLING, "pooling_mode", "attention"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(save, texts, file, key, value):
    with pytest.raises(ValueError, match=value):
        load_features(texts, model=save(Dense(16, 4), changes={file: {key: value}}))


def test_missing_weights_are_not_left_random(save, texts):
    path = save() / "model.safetensors"
    weights = {key: one.clone() for key, one in safetensors.torch.load_file(path).items()}
    del weights["embeddings.word_embeddings.weight"]
    safetensors.torch.save_file(weights, path)
    with pytest.raises(ValueError, match=r"no weights for embeddings\.word_embeddings"):
        load_features(texts, model=path.parent)
