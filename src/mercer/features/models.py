"""Find a model's files, and name the model by their contents. Nothing is loaded yet."""

import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mercer.features.files import Kind, Location, Model

INCEPTION = "inception"
DEFAULT_MODELS = {
    "image": "facebook/dinov2-small",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
SETTINGS = (
    *("config.json", "*processor_config.json", "1_Pooling/config.json", "modules.json"),
    *("sentence_bert_config.json", "tokenizer*", "*token*.json", "vocab*", "merges.txt", "*.model"),
)
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")


@dataclass(frozen=True)
class Checkpoint:
    """A model and where it lies: Inception's weights file, or a Hugging Face folder."""

    model: Model
    path: Path


def find_model(name: str, kind: Kind, weights: Location | None) -> Checkpoint:
    """The model of that name or folder, downloaded if need be."""
    _check_installed()
    if name.lower() == INCEPTION:
        if kind != "image":
            raise ValueError("inception embeds images; for texts, name a Hugging Face text model")
        path = Path(weights) if weights else _download_inception()
        if not path.is_file():
            raise FileNotFoundError(f"there is no weights file at {path}")
        return Checkpoint(Model(INCEPTION, kind, _fingerprint([path])), path)
    if weights:
        raise ValueError(f"a weights file goes with the model inception, not with {name}")
    folder = Path(name) if Path(name).is_dir() else _download(name)
    files = _matching(folder, WEIGHTS[0]) or _matching(folder, WEIGHTS[1])
    if not files or not (folder / "config.json").is_file():
        raise ValueError(f"{name} is no transformers model: it needs config.json and its weights")
    return Checkpoint(Model(name, kind, _fingerprint(files + _matching(folder, *SETTINGS))), folder)


def _check_installed() -> None:
    for module in ("torch", "PIL", "transformers", "torch_fidelity"):
        if importlib.util.find_spec(module) is None:
            raise ImportError(
                f"embedding images and texts needs {module}; in a clone of Mercer, run: "
                'pip install ".[features]"'
            )


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class PatientBar(tqdm):  # type: ignore[misc]
        """Shown only for a real download, and not for files that are already here."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2, "leave": False, "disable": None})

    try:
        # Many models have both kinds of weights, and one is enough.
        for weights in WEIGHTS:
            patterns = [*SETTINGS, weights]
            folder = Path(snapshot_download(name, allow_patterns=patterns, tqdm_class=PatientBar))
            if _matching(folder, weights):
                break
    except (OSError, ValueError) as error:
        raise OSError(
            f"the model {name} is not a folder, and could not be downloaded from Hugging Face; "
            f"check its name and the connection ({str(error).strip().splitlines()[0]})"
        ) from error
    return folder


def _download_inception() -> Path:
    from torch import hub
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3 as url

    # torch-fidelity and torchmetrics keep the file here, so their users already have it.
    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise OSError(
                f"could not download {url} ({error}); fetch it another way and give it as --weights"
            ) from error
    return path


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _fingerprint(files: list[Path]) -> str:
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
