"""Pretrained networks. No code from a model's folder or weights file is ever run."""

import io
import logging
import pickle
import textwrap
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
lazy import transformers
lazy from safetensors import SafetensorError
lazy from sentence_transformers import SentenceTransformer
lazy from sentence_transformers.base.modules import Transformer
lazy from sentence_transformers.sentence_transformer.modules import Pooling
lazy from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
lazy from transformers import AutoImageProcessor, AutoTokenizer
lazy from transformers.utils.logging import set_tqdm_hook

from mercer.features.files import Kind
from mercer.features.images import decode_image
from mercer.features.models import (
    INCEPTION,
    LONGEST_TEXT,
    PYTORCH_FID,
    ModelFiles,
    list_modules,
    projecting_class,
    read_settings,
)
from mercer.inputs import Floats

LOCAL_AND_INERT: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# PyTorch's precision settings. Each inherits from those before it, unless it has its own value.
PRECISIONS = [("generic", "all")] + [
    (backend, operation)
    for backend in ("cuda", "mkldnn")
    for operation in ("all", "matmul", "conv", "rnn")
]
# Most of the settings belong to the process, so only one thread at a time may set and restore them.
_lock = threading.RLock()


class Encoder(ABC):
    """Turns items into rows in two steps, so that decoding can run beside the network."""

    def __init__(self, network: Any) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.network = network.eval().to(self.device, torch.float32)

    @abstractmethod
    def prepare(self, content: bytes, name: str) -> Any:
        """One item as `forward` takes it. This runs on several threads."""

    @abstractmethod
    def forward(self, items: list[Any]) -> torch.Tensor:
        """One row for each prepared item."""

    def encode(self, items: list[Any]) -> Floats:
        """The features of prepared items."""
        with torch.inference_mode():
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


class PytorchFidInception(Inception):
    """The same network, on images that are read, resized and scaled as pytorch-fid does it."""

    def prepare(self, content: bytes, name: str) -> torch.Tensor:
        image = np.array(decode_image(content, name, as_stored=True))
        pixels = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
        return 2 * torch.nn.functional.interpolate(pixels, (299, 299), mode="bilinear")[0] - 1

    def forward_stack(self, pixels: torch.Tensor) -> torch.Tensor:
        # The network's own `forward` would resize. Its last layer is the classifier.
        for layer in list(self.network.children())[:-1]:
            pixels = layer(pixels)
        return pixels.flatten(1)


class VisionModel(ImageEncoder):
    """A model's image embedding, its pooled output or else its first token, whichever it has."""

    def __init__(self, folder: Path) -> None:
        self.processor = AutoImageProcessor.from_pretrained(folder, **LOCAL_AND_INERT)
        network, self.has_pooler = _load_network(folder)
        network.config.mask_ratio = 0.0  # a masked autoencoder would hide patches at random
        super().__init__(network)

    def prepare(self, content: bytes, name: str) -> Any:
        image = decode_image(content, name)
        return self.processor(image, return_tensors="pt")["pixel_values"][0]

    def forward_stack(self, pixels: torch.Tensor) -> torch.Tensor:
        if hasattr(self.network, "get_image_features"):
            return _projected(self.network.get_image_features(pixel_values=pixels))
        output = self.network(pixel_values=pixels)
        pooled = output.get("pooler_output") if self.has_pooler else None
        pooled = output.get("image_embeds", pooled)
        return torch.flatten(output.last_hidden_state[:, 0] if pooled is None else pooled, 1)


class TextModel(Encoder):
    """A transformers model's text embedding, or else its tokens' mean or other saved pooling."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, **LOCAL_AND_INERT)
        _pad_on_the_right(self.tokenizer)
        network, _ = _load_network(folder)
        settings = read_settings(folder / "sentence_bert_config.json")
        self.longest = min(
            settings.get("max_seq_length") or LONGEST_TEXT,
            getattr(network.config.get_text_config(), "max_position_embeddings", LONGEST_TEXT),
            self.tokenizer.model_max_length,
        )
        saved = Pooling.load_config(str(folder), "1_Pooling", local_files_only=True)
        self.pooling = Pooling(0, saved.get("pooling_mode", "mean"))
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
        output = self.network(**tokens)
        if "text_embeds" in output:
            return _projected(output.text_embeds)
        states = {"token_embeddings": output.last_hidden_state, **tokens}
        return torch.as_tensor(self.pooling(states)["sentence_embedding"])


class SentenceModel(Encoder):
    """What the sentence-transformers library gives, with every module and setting as saved."""

    def __init__(self, folder: Path, kind: Kind) -> None:
        options = {"dtype": torch.float32, "weights_only": True}
        network = SentenceTransformer(
            str(folder), device="cpu", model_kwargs=options, **LOCAL_AND_INERT
        )
        if not network.supports(kind):
            raise ValueError(f"it takes only {network.modalities}")
        loaded = [module for module in network.modules() if isinstance(module, Transformer)]
        listed = [one for one in list_modules(folder) if one.type.endswith(".Transformer")]
        for module, saved in zip(loaded, listed, strict=False):
            # The library leaves missing weights random. This second copy is mapped, and never read.
            _load_network(saved.folder, type(module.model))
            # Anything else was saved with padding of its own choice.
            plain = module.transformer_task == "feature-extraction" and not module.processing_kwargs
            if plain and module.tokenizer is not None:
                _pad_on_the_right(module.tokenizer)
        self.kind = kind
        super().__init__(network)

    def prepare(self, content: bytes, name: str) -> dict[Kind, Any]:
        # Unlabelled, a text that reads as an image's path or address would be fetched.
        return {self.kind: content.decode() if self.kind == "text" else decode_image(content, name)}

    def forward(self, items: list[Any]) -> torch.Tensor:
        options = {"convert_to_tensor": True, "show_progress_bar": False}
        return torch.as_tensor(self.network.encode(items, batch_size=len(items), **options))


def load_encoder(files: ModelFiles) -> Encoder:
    """The network of `files`, on a GPU if there is one."""
    model, path = files.model, files.path
    if path.is_file():
        return PytorchFidInception(path) if model.name == PYTORCH_FID else Inception(path)
    unfit = ImportError, LookupError, OSError, RuntimeError, TypeError, ValueError
    try:
        with _quiet_transformers():
            if list_modules(path):
                return SentenceModel(path, model.kind)
            return VisionModel(path) if model.kind == "image" else TextModel(path)
    except (*unfit, pickle.UnpicklingError, SafetensorError) as error:
        raise ValueError(
            f"cannot load {model.name} to embed {model.kind}s; it must be made for them, "
            f"and need no code of its own ({textwrap.shorten(str(error), 200)})"
        ) from error


def _load_network(folder: Path, architecture: Any = None) -> tuple[Any, bool]:
    """The network, and whether its pooling layer is trained: missing weights are left random."""
    # AutoModel would drop a projection.
    default = getattr(transformers, projecting_class(folder) or "", transformers.AutoModel)
    network, loading = (architecture or default).from_pretrained(
        folder, weights_only=True, output_loading_info=True, **LOCAL_AND_INERT
    )
    if untrained := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its files have no weights for {untrained[0]}")
    return network, not loading["missing_keys"]


def _pad_on_the_right(tokenizer: Any) -> None:
    """Padding on the left shifts positions, so a text's features would depend on its batch."""
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.padding_side = "right"


def _projected(output: Any) -> torch.Tensor:
    """The embedding from a model like CLIP. Version 5 of transformers wraps it."""
    return torch.as_tensor(getattr(output, "pooler_output", output))


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Hold back the report on unused and missing weights, which `_load_network` reads itself."""
    # `disable_progress_bar` would also clear huggingface_hub's settings, with no way to undo it.
    hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
        set_tqdm_hook(hook)


@contextmanager
def plain_float32() -> Iterator[None]:
    """A block in which new tensors are float32 on the CPU, and no product is rounded below that.

    The caller's settings and random state are as they were afterwards.
    """
    with _lock, ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if not torch.empty(0).is_cpu:  # only then, as this slows every operation
            undo.enter_context(torch.device("cpu"))
        for device in "cpu", "cuda":
            undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        _use_full_precision(undo)
        yield


def _use_full_precision(undo: ExitStack) -> None:
    """Convolutions in TF32, the default on a GPU, would make a score depend on the machine."""
    if not hasattr(torch.backends, "fp32_precision"):  # before PyTorch 2.9
        undo.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        return
    # A value that outlasts its parents' change is its own, so restoring it breaks no inheritance.
    # The public properties will not do: mkldnn's sets the generic value.
    for place in PRECISIONS:
        if (precision := torch._C._get_fp32_precision_getter(*place)) != "ieee":
            undo.callback(torch._C._set_fp32_precision_setter, *place, precision)
            torch._C._set_fp32_precision_setter(*place, "ieee")
