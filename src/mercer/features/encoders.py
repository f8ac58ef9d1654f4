"""Pretrained networks. No code from a model's folder or weights file is ever run."""

import io
import json
import pickle
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mercer.features.images import decode_image
from mercer.features.models import INCEPTION, Checkpoint
from mercer.inputs import Floats

LOCAL_AND_INERT: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
LONGEST_TEXT = 8192


class Encoder(ABC):
    """Turns items into rows in two steps, so that decoding can run beside the network."""

    def __init__(self, network: Any) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.network = network.eval().to(self.device)

    @abstractmethod
    def prepare(self, content: bytes, name: str) -> Any:
        """One item as `forward` takes it. This runs on several threads."""

    @abstractmethod
    def forward(self, items: list[Any]) -> torch.Tensor:
        """One row for each prepared item."""

    def encode(self, items: list[Any]) -> Floats:
        """The features of prepared items."""
        # Convolutions in TF32, the default on a GPU, would make a score depend on the machine.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self.forward(items).float().cpu().numpy()


class ImageEncoder(Encoder):
    @abstractmethod
    def forward_stack(self, pixels: torch.Tensor) -> torch.Tensor:
        """One row for each of several images of one size."""

    def forward(self, items: list[Any]) -> torch.Tensor:
        stacks = (torch.stack(list(alike)) for _, alike in groupby(items, lambda item: item.shape))
        return torch.cat([self.forward_stack(stack.to(self.device)) for stack in stacks])


class Inception(ImageEncoder):
    """The 2,048 pooled features of torch-fidelity's network, which resizes as TensorFlow 1 did."""

    def __init__(self, path: Path) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        # torch-fidelity unpickles whatever it is given, so it gets a copy that holds only tensors.
        tensors = io.BytesIO()
        try:
            torch.save(torch.load(path, map_location="cpu", weights_only=True), tensors)
            tensors.seek(0)
            network = FeatureExtractorInceptionV3(INCEPTION, ["2048"], tensors)
        except (pickle.UnpicklingError, EOFError, LookupError, RuntimeError, TypeError) as error:
            raise ValueError(
                f"{path} is not a file of plain tensors for torch-fidelity's Inception network; "
                "give its weights-inception-2015-12-05-6726825d.pth"
            ) from error
        super().__init__(network)

    def prepare(self, content: bytes, name: str) -> torch.Tensor:
        return torch.from_numpy(np.array(decode_image(content, name))).permute(2, 0, 1)

    def forward_stack(self, pixels: torch.Tensor) -> torch.Tensor:
        # Images arrive at full size, and large photographs must not all become floats at once.
        parts = torch.split(pixels, max(1, (1 << 25) // pixels[0].numel()))
        return torch.cat([self.network(part)[0] for part in parts])


class VisionModel(ImageEncoder):
    """A model's image embedding, its pooled output or else its first token, whichever it has."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoImageProcessor

        self.processor = AutoImageProcessor.from_pretrained(folder, **LOCAL_AND_INERT)
        network, self.has_pooler = _load_network(folder)
        super().__init__(network)

    def prepare(self, content: bytes, name: str) -> Any:
        image = decode_image(content, name)
        return self.processor(image, return_tensors="pt")["pixel_values"][0]

    def forward_stack(self, pixels: torch.Tensor) -> torch.Tensor:
        if hasattr(self.network, "get_image_features"):
            return _projected(self.network.get_image_features(pixel_values=pixels))
        output = self.network(pixel_values=pixels)
        pooled = output.get("pooler_output") if self.has_pooler else None
        return torch.flatten(output.last_hidden_state[:, 0] if pooled is None else pooled, 1)


class TextModel(Encoder):
    """The tokens' mean, or the pooling and scaling that a sentence-transformers model asks for."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, **LOCAL_AND_INERT)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right"
        network, _ = _load_network(folder)
        self.longest = min(
            _settings(folder / "sentence_bert_config.json").get("max_seq_length") or LONGEST_TEXT,
            getattr(network.config.get_text_config(), "max_position_embeddings", LONGEST_TEXT),
            self.tokenizer.model_max_length,
        )
        self.pooling = _settings(folder / "1_Pooling" / "config.json")
        modules = _settings(folder / "modules.json")
        self.unit_length = any(module["type"].endswith("Normalize") for module in modules)
        super().__init__(network.get_encoder() if network.config.is_encoder_decoder else network)

    def prepare(self, content: bytes, name: str) -> str:
        return content.decode()

    def forward(self, items: list[Any]) -> torch.Tensor:
        # SigLIP reads the last position, and was trained on texts padded to one length.
        padding = "max_length" if hasattr(self.network, "get_text_features") else "longest"
        tokens = self.tokenizer(
            items, padding=padding, truncation=True, max_length=self.longest, return_tensors="pt"
        ).to(self.device)
        if hasattr(self.network, "get_text_features"):
            return _projected(self.network.get_text_features(**tokens))
        rows = self._pool(self.network(**tokens).last_hidden_state, tokens["attention_mask"])
        return torch.nn.functional.normalize(rows) if self.unit_length else rows

    def _pool(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        lengths = mask.sum(1)
        if self.pooling.get("pooling_mode_cls_token"):
            return states[:, 0]
        if self.pooling.get("pooling_mode_lasttoken"):
            return states[torch.arange(len(states)), lengths - 1]
        return (states * mask[..., None]).sum(1) / lengths.clamp(min=1)[:, None]


def load_encoder(checkpoint: Checkpoint) -> Encoder:
    """The network of `checkpoint`, on a GPU if there is one."""
    model, path = checkpoint.model, checkpoint.path
    if path.is_file():
        return Inception(path)
    from safetensors import SafetensorError

    try:
        with _quiet_transformers():
            return VisionModel(path) if model.kind == "image" else TextModel(path)
    except (OSError, RuntimeError, ValueError, pickle.UnpicklingError, SafetensorError) as error:
        raise ValueError(
            f"cannot load {model.name} to embed {model.kind}s; it must be made for them, "
            f"and need no code of its own ({textwrap.shorten(str(error), 200)})"
        ) from error


def _load_network(folder: Path) -> tuple[Any, bool]:
    """The network, and whether its pooling layer is trained: missing weights are left random."""
    from transformers import AutoModel

    network, loading = AutoModel.from_pretrained(
        folder, weights_only=True, output_loading_info=True, **LOCAL_AND_INERT
    )
    if untrained := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its files have no weights for {untrained[0]}")
    return network.float(), not loading["missing_keys"]


def _projected(output: Any) -> torch.Tensor:
    """The embedding from a model like CLIP. Version 5 of transformers wraps it."""
    return torch.as_tensor(getattr(output, "pooler_output", output))


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hold back the report on unused and missing weights, which `_load_network` reads itself."""
    import transformers

    logging: Any = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
