"""Find a model's files, and name the model by their contents. Nothing is loaded yet."""

import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mercer.features.files import Kind, Location, Model
from mercer.features.modules import OVERALL_SETTINGS, check_modules, list_modules
from mercer.features.revisions import is_unrevised

INCEPTION = "inception"
PYTORCH_FID = "inception-pytorch-fid"
DEFAULT_MODELS = {
    "image": "facebook/dinov2-small",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
SETTINGS = (
    *("config.json", "*processor_config.json", "1_Pooling/config.json", "modules.json"),
    *("sentence_bert_config.json", "tokenizer*", "*token*.json", "vocab*", "merges.txt", "*.model"),
)
MORE_SETTINGS = (OVERALL_SETTINGS, "sentence_*_config.json", "router_config.json", "chat_template*")
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")


@dataclass(frozen=True)
class Checkpoint:
    """A model and where it lies: Inception's weights file, or a Hugging Face folder."""

    model: Model
    path: Path


def find_model(name: str, kind: Kind, weights: Location | None) -> Checkpoint:
    """The model of that name or folder, downloaded if need be."""
    _check_installed()
    if name.lower() in (INCEPTION, PYTORCH_FID):
        if kind != "image":
            raise ValueError("inception embeds images; for texts, name a Hugging Face text model")
        name = name.lower()
        path = Path(weights) if weights else _download_inception()
        if not path.is_file():
            raise FileNotFoundError(f"there is no weights file at {path}")
        fingerprint = _fingerprint([path], variant="" if name == INCEPTION else name)
        return Checkpoint(Model(name, kind, fingerprint), path)
    if weights:
        raise ValueError(f"a weights file goes with the model inception, not with {name}")
    folder = Path(name) if Path(name).is_dir() else _download(name)
    files = _matching(folder, WEIGHTS[0]) or _matching(folder, WEIGHTS[1])
    if not list_modules(folder) and not (files and (folder / "config.json").is_file()):
        raise ValueError(f"{name} is no transformers model: it needs config.json and its weights")
    check_modules(folder, name)
    files += _matching(folder, *SETTINGS)
    if is_unrevised(folder, kind):
        return Checkpoint(Model(name, kind, _fingerprint(files)), folder)
    files += _matching(folder, *MORE_SETTINGS, *_module_patterns(folder, "**/[!.]*"))
    return Checkpoint(Model(name, kind, _fingerprint(files, variant="as saved")), folder)


def _check_installed() -> None:
    for module in ("torch", "PIL", "transformers", "sentence_transformers", "torch_fidelity"):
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

    def fetch(*patterns: str) -> Path:
        return Path(snapshot_download(name, allow_patterns=list(patterns), tqdm_class=PatientBar))

    try:
        # Many models have both kinds of weights, and one is enough.
        for weights in WEIGHTS:
            folder = fetch(*SETTINGS, *MORE_SETTINGS, weights)
            if _matching(folder, weights):
                break
        if patterns := _module_patterns(folder, "*"):
            fetch(*patterns)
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


def _module_patterns(folder: Path, files: str) -> list[str]:
    """Patterns for the files of the modules that have folders of their own."""
    inner = {one.folder.relative_to(folder) for one in list_modules(folder) if one.folder != folder}
    return [f"{path.as_posix()}/{files}" for path in sorted(inner)]


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _fingerprint(files: list[Path], *, variant: str = "") -> str:
    """`variant` tells apart the ways to run the same files."""
    total = hashlib.sha256(variant.encode())
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
