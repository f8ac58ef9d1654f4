"""Features do not depend on the libraries' global settings, and leave them alone."""

import json
import logging
import os
import random
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
from PIL import Image, ImageFile
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from torch import backends

from mercer import load_features
from mercer.features.encoders import plain_float32

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
OPERATIONS = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv


@contextmanager
def setting(setter, value, default):
    setter(value)
    try:
        yield
    finally:
        setter(default)


def precision(backend, value):
    return setting(partial(setattr, backend, "fp32_precision"), value, "none")


@contextmanager
def matmul_precision(value):
    with precision(backends.cuda.matmul, "none"), precision(backends.mkldnn.matmul, "none"):
        torch.set_float32_matmul_precision(value)
        yield
        assert torch.get_float32_matmul_precision() == value
        torch.set_float32_matmul_precision("highest")


SETTINGS = {
    "autocast": partial(torch.autocast, "cpu"),
    "float64": partial(setting, torch.set_default_dtype, torch.float64, torch.float32),
    "bfloat16": partial(setting, torch.set_default_dtype, torch.bfloat16, torch.float32),
    "default device": partial(setting, torch.set_default_device, "meta", None),
    "device block": partial(torch.device, "meta"),
    "inference": torch.inference_mode,
    "medium": partial(matmul_precision, "medium"),
    "ieee": partial(precision, backends, "ieee"),
    "tf32": partial(precision, backends, "tf32"),
    "bf16 convolutions": partial(precision, backends.mkldnn.conv, "bf16"),
}


def precisions():
    return [operation.fp32_precision for operation in OPERATIONS]


def state():
    modes = torch.is_autocast_enabled("cpu"), torch.is_grad_enabled()
    defaults = torch.get_default_dtype(), torch.get_default_device()
    # What follows the generic setting must still follow it.
    with backends.flags("ieee"):
        inherited = precisions()
    return modes, defaults, precisions(), inherited, torch.get_rng_state().numpy().tobytes()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    vision = transformers.ViTConfig(**TINY, image_size=32, patch_size=16)
    transformers.ViTModel(vision).save_pretrained(folder / "image")
    processor = {"image_processor_type": "ViTImageProcessor", "size": 32}
    (folder / "image" / "preprocessor_config.json").write_text(json.dumps(processor))
    transformers.BertModel(transformers.BertConfig(**TINY)).save_pretrained(folder / "bert")
    (folder / "bert" / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n")
    modules = [Transformer(str(folder / "bert")), Pooling(16), Dense(16, 4)]
    SentenceTransformer(modules=modules).save(str(folder / "text"), create_model_card=False)
    (folder / "texts.txt").write_text("a a b\na")
    return folder


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("kind", ["image", "text"])
def test_features_are_the_same_and_the_settings_are_left(models, pictures, kind, name):
    source = pictures if kind == "image" else models / "texts.txt"
    expected = load_features(source, model=models / kind, cache=False)
    with SETTINGS[name]():
        before = state()
        features = load_features(source, model=models / kind, cache=False)
        assert state() == before
    np.testing.assert_array_equal(features, expected)


@pytest.mark.parametrize("name", SETTINGS)
def test_no_backend_rounds_and_an_error_restores_the_settings(name):
    with SETTINGS[name]():
        before = state()
        with pytest.raises(KeyError), plain_float32():
            raise KeyError
        with plain_float32():
            assert set(precisions()) == {"ieee"}
        assert state() == before


def other_settings():
    loggers = [logging.getLogger(name) for name in (None, "transformers", "sentence_transformers")]
    bars = transformers.logging.is_progress_bar_enabled(), are_progress_bars_disabled()
    pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    return [one.level for one in loggers], bars, pillow, dict(os.environ), random.getstate()


@pytest.mark.parametrize("kind", ["image", "text"])
def test_logging_bars_and_the_environment_are_left(models, pictures, caplog, capfd, kind):
    source = pictures if kind == "image" else models / "texts.txt"
    with caplog.at_level(logging.NOTSET, "transformers"), disable_progress_bars():
        before = other_settings()
        load_features(source, model=models / kind, cache=False)
        assert other_settings() == before
    assert "Loading weights" not in capfd.readouterr().err
