import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from pytorch_fid import fid_score, inception
from torch_fidelity import feature_extractor_inceptionv3 as fidelity

import mercer
from mercer import load_features
from mercer.cli import main
from mercer.features.models import find_model

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VISION = TINY | {"image_size": 32, "patch_size": 16}
TEXTS = ["a b c a b c a b c", "c", "b a"]


class Trap:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def save_vision_model(network, folder):
    network.eval().save_pretrained(folder)
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def processed(pictures, folder):
    images = [Image.open(path).convert("RGB") for path in sorted(pictures.iterdir())]
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor(images, return_tensors="pt", input_data_format="channels_first").pixel_values


@pytest.fixture
def vit(tmp_path):
    network = transformers.ViTModel(transformers.ViTConfig(**VISION), add_pooling_layer=False)
    return network, save_vision_model(network, tmp_path / "vit")


@pytest.fixture(scope="module")
def inception_weights(tmp_path_factory):
    """Random weights in the form of the published ones."""
    path = tmp_path_factory.mktemp("inception") / "weights.pth"
    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng():
        torch.manual_seed(0)
        patch.setattr(fidelity, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(fidelity.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = fidelity.FeatureExtractorInceptionV3("inception", ["2048"])
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(network.state_dict(), path)
    return path


def test_inception_equals_torch_fidelity(pictures, inception_weights):
    network = fidelity.FeatureExtractorInceptionV3("inception", ["2048"], inception_weights)
    images = [torch.tensor(np.array(Image.open(path))) for path in sorted(pictures.iterdir())]
    expected = torch.cat([network(image.permute(2, 0, 1)[None])[0] for image in images]).numpy()
    features = load_features(pictures, model="inception", weights=inception_weights)
    assert np.ptp(expected, axis=0).max() > 0.01 * expected.max()
    np.testing.assert_allclose(features, expected, atol=1e-5 * expected.max())


# The peer calls torchvision in a way that is deprecated.
@pytest.mark.filterwarnings("ignore::UserWarning:torchvision", "ignore::FutureWarning:torchvision")
def test_statistics_from_pytorch_fid_meet_its_own_features(
    pictures, inception_weights, tmp_path, monkeypatch, capsys, rng
):
    rotated = Image.Exif()
    rotated[0x0112] = 6
    translucent = Image.fromarray(rng.integers(256, size=(310, 20, 4), dtype=np.uint8))
    translucent.save(pictures / "1.png", exif=rotated)
    weights = torch.load(inception_weights)
    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: weights)
    files = sorted(pictures.iterdir())
    expected = fid_score.get_activations(files, inception.InceptionV3(), 1, num_workers=0)
    features = load_features(pictures, model="inception-pytorch-fid", weights=inception_weights)
    np.testing.assert_allclose(features, expected, atol=1e-5 * expected.max())

    path = tmp_path / "real.npz"
    np.savez(path, mu=expected.mean(0), sigma=np.cov(expected.T))
    assert mercer.fid(path, features).value < 1e-5 * expected.var(0).sum()
    arguments = ["score", str(path), str(pictures), "--weights", str(inception_weights), "--model"]
    assert main([*arguments, "inception"]) != 0
    assert "inception-pytorch-fid" in capsys.readouterr().err


def test_the_two_inceptions_are_different_models(inception_weights):
    names = "inception", "inception-pytorch-fid"
    assert len({find_model(name, "image", inception_weights).model for name in names}) == 2


def test_inception_is_downloaded_once_from_its_publisher(
    pictures, inception_weights, tmp_path, monkeypatch
):
    urls = []

    def download(url, path):
        urls.append(url)
        shutil.copy(inception_weights, path)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    for _ in range(2):
        assert load_features(pictures, model="inception").values.shape == (4, 2048)
    assert urls == [fidelity.URL_INCEPTION_V3]


def test_a_weights_file_runs_no_code(pictures, vit, tmp_path):
    _, folder = vit
    (folder / "model.safetensors").unlink()
    torch.save(Trap(tmp_path / "ran"), folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match="cannot load"):
        load_features(pictures, model=folder)
    with pytest.raises(ValueError, match="plain tensors"):
        load_features(pictures, model="inception", weights=folder / "pytorch_model.bin")
    assert not (tmp_path / "ran").exists()


def test_a_model_folder_runs_no_code(pictures, vit, tmp_path):
    _, folder = vit
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(ValueError, match="cannot load"):
        load_features(pictures, model=folder)
    assert not (tmp_path / "ran").exists()


def test_an_untrained_pooling_layer_is_not_used(pictures, vit):
    network, folder = vit
    expected = network(processed(pictures, folder)).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(load_features(pictures, model=folder), expected, atol=1e-5)


def test_new_weights_in_the_same_folder_give_new_features(pictures, vit):
    network, folder = vit
    before = load_features(pictures, model=folder)
    network.layernorm.bias.data += 1
    network.save_pretrained(folder)
    after = load_features(pictures, model=folder)
    assert after.model != before.model
    np.testing.assert_allclose(after, before.values + 1, atol=1e-5)


def test_clip_gives_its_projected_image_embedding(pictures, tmp_path):
    config = transformers.CLIPConfig(text_config=TINY, vision_config=VISION, projection_dim=5)
    network = transformers.CLIPModel(config)
    folder = save_vision_model(network, tmp_path / "clip")
    pooled = network.vision_model(processed(pictures, folder)).pooler_output
    expected = network.visual_projection(pooled).detach()
    np.testing.assert_allclose(load_features(pictures, model=folder), expected, atol=1e-5)


def test_clips_image_half_keeps_its_projection(pictures, tmp_path):
    config = transformers.CLIPVisionConfig(**VISION, projection_dim=5)
    network = transformers.CLIPVisionModelWithProjection(config)
    folder = save_vision_model(network, tmp_path / "clip")
    expected = network(processed(pictures, folder)).image_embeds.detach()
    np.testing.assert_allclose(load_features(pictures, model=folder), expected, atol=1e-5)


def test_a_masked_autoencoder_sees_the_whole_image(pictures, tmp_path):
    network = transformers.ViTMAEModel(transformers.ViTMAEConfig(**VISION))
    folder = save_vision_model(network, tmp_path / "mae")
    whole = transformers.ViTMAEModel.from_pretrained(folder, mask_ratio=0.0)
    expected = whole(processed(pictures, folder)).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(load_features(pictures, model=folder), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "pooled"), [("mean_tokens", slice(None)), ("cls_token", [0]), ("lasttoken", [-1])]
)
def test_a_text_is_pooled_as_its_model_asks_whatever_shares_its_batch(tmp_path, mode, pooled):
    folder = tmp_path / "bert"
    config = transformers.BertConfig(vocab_size=8, max_position_embeddings=8, **TINY)
    network = transformers.BertModel(config).eval()
    network.save_pretrained(folder)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\n")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    tokens = [[2, 5, 6, 7, 5, 6, 7, 3], [2, 7, 3], [2, 6, 5, 3]]
    expected = [
        network(torch.tensor([ids])).last_hidden_state[0, pooled].mean(0).detach() for ids in tokens
    ]
    features = load_features(tmp_path / "texts.txt", model=folder)
    np.testing.assert_allclose(features, np.stack(expected), atol=1e-5)


def test_an_image_model_refuses_texts(vit, tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    with pytest.raises(ValueError, match="to embed texts"):
        load_features(tmp_path / "texts.txt", model=vit[1])
