"""Find and check a model's files, and fingerprint them. Nothing is loaded yet."""

import hashlib
import importlib.util
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

lazy from huggingface_hub import snapshot_download
lazy from torch import hub
lazy from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3
lazy from tqdm import tqdm

from mercer.features.files import Kind, Location, Model

INCEPTION = "inception"
PYTORCH_FID = "inception-pytorch-fid"
DEFAULT_MODELS = {
    "image": "facebook/dinov2-small",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
# These files and the weights make a fingerprint, which stored features record: do not change them.
SETTINGS = (
    *("config.json", "*processor_config.json", "1_Pooling/config.json", "modules.json"),
    *("sentence_bert_config.json", "tokenizer*", "*token*.json", "vocab*", "merges.txt", "*.model"),
)
OVERALL_SETTINGS = "config_sentence_transformers.json"
MORE_SETTINGS = (OVERALL_SETTINGS, "sentence_*_config.json", "router_config.json", "chat_template*")
WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")
LONGEST_TEXT = 8192
"""In tokens, where a model's settings give no limit."""
PLAIN_POOLING = ("pooling_mode_mean_tokens", "pooling_mode_cls_token", "pooling_mode_lasttoken")
TEXT_DEFAULTS = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


@dataclass(frozen=True)
class ModelFiles:
    """A model and where it lies: Inception's weights file, or a Hugging Face folder."""

    model: Model
    path: Path


class SavedModule(NamedTuple):
    """One step of a sentence-transformers model: its class's dotted name, and its folder."""

    type: str
    folder: Path


def find_model(name: str, kind: Kind, weights: Location | None) -> ModelFiles:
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
        return ModelFiles(Model(name, kind, fingerprint), path)
    if weights:
        raise ValueError(f"a weights file goes with the model inception, not with {name}")
    folder = Path(name) if Path(name).is_dir() else _download(name)
    files = _matching(folder, WEIGHTS[0]) or _matching(folder, WEIGHTS[1])
    if not list_modules(folder) and not (files and (folder / "config.json").is_file()):
        raise ValueError(f"{name} is no transformers model: it needs config.json and its weights")
    _check_modules(folder, name)
    files += _matching(folder, *SETTINGS)
    if _keeps_first_fingerprint(folder, kind):
        return ModelFiles(Model(name, kind, _fingerprint(files)), folder)
    files += _matching(folder, *MORE_SETTINGS, *_module_patterns(folder, "**/[!.]*"))
    return ModelFiles(Model(name, kind, _fingerprint(files, variant="as saved")), folder)


def _check_installed() -> None:
    for module in ("torch", "PIL", "transformers", "sentence_transformers", "torch_fidelity"):
        if importlib.util.find_spec(module) is None:
            raise ImportError(
                f"embedding images and texts needs {module}; in a clone of Mercer, run: "
                'pip install ".[features]"'
            )


def _download(name: str) -> Path:
    class DelayedBar(tqdm):  # type: ignore[misc]
        """Shown only for a real download, and not for files that are already here."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2, "leave": False, "disable": None})

    def fetch(*patterns: str) -> Path:
        return Path(snapshot_download(name, allow_patterns=list(patterns), tqdm_class=DelayedBar))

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
    # torch-fidelity and torchmetrics keep the file here, so their users already have it.
    path = Path(hub.get_dir(), "checkpoints", URL_INCEPTION_V3.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            hub.download_url_to_file(URL_INCEPTION_V3, str(path))
        except OSError as error:
            raise OSError(
                f"could not download {URL_INCEPTION_V3} ({error}); fetch it another way and give "
                "it as --weights"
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


def read_settings(path: Path) -> Any:
    """A JSON file, or nothing if there is none."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}); fetch the model again") from error


def projecting_class(folder: Path) -> str | None:
    """The class of one half of a model like CLIP, if that was saved with its projection."""
    architectures = read_settings(folder / "config.json").get("architectures") or ()
    return next((name for name in architectures if name.endswith("WithProjection")), None)


def list_modules(folder: Path) -> list[SavedModule]:
    """The modules in `modules.json`, each followed by those that it routes to."""
    try:
        entries = [(one["type"], one["path"]) for one in read_settings(folder / "modules.json")]
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"each module in {folder / 'modules.json'} needs a type and a path"
        ) from error
    return [module for kind, path in entries for module in _with_routes(kind, folder, path)]


def _check_modules(folder: Path, name: str) -> None:
    """Refuse what the library would need the model's own code for, or would replace in silence."""
    kind = read_settings(folder / OVERALL_SETTINGS).get("model_type", "SentenceTransformer")
    if kind != "SentenceTransformer":
        raise ValueError(f"{name} is a {kind}; name a SentenceTransformer, which gives dense rows")
    for module in list_modules(folder):
        parts = {module.type: "sentence_transformers."}
        if module.type.endswith(".Dense"):
            settings = read_settings(module.folder / "config.json")
            parts[settings.get("activation_function", "torch.nn.Tanh")] = "torch."
        for part, package in parts.items():
            if not part.startswith(package):
                raise ValueError(
                    f"{name} needs {part}, and Mercer runs no code of a model's own; "
                    "embed the items yourself, and give the features as a .npy file"
                )


def _with_routes(kind: str, parent: Path, path: str) -> list[SavedModule]:
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise ValueError(f"the module {kind} lies outside its model's folder, at {path}")
    found = [SavedModule(kind, folder := parent / path)]
    if kind.endswith((".Router", ".Asym")):
        routes = read_settings(folder / "router_config.json")
        routes = routes or read_settings(folder / "config.json")
        for inner_path, inner_kind in routes.get("types", {}).items():
            found += _with_routes(inner_kind, folder, inner_path)
    return found


def _keeps_first_fingerprint(folder: Path, kind: Kind) -> bool:
    """Whether Mercer 0.2 and earlier embedded with this model as its own library does.

    Such a model keeps its fingerprint, so that stored features still match new ones. Any other
    gets a new one, so that features of the two kinds are never scored together.
    """
    config = read_settings(folder / "config.json")
    if (folder / "modules.json").exists():
        return kind == "text" and _has_plain_pooling(folder) and _has_plain_modules(folder)
    if projecting_class(folder) or config.get("model_type") == "vit_mae":
        return False
    return _has_plain_pooling(folder)


def _has_plain_pooling(folder: Path) -> bool:
    pooling = read_settings(folder / "1_Pooling" / "config.json")
    modes = [key for key, value in pooling.items() if key.startswith("pooling_mode") and value]
    if "pooling_mode" in modes:
        return len(modes) == 1 and pooling["pooling_mode"] in ("mean", ["mean"])
    return len(modes) <= 1 and set(modes) <= set(PLAIN_POOLING)


def _has_plain_modules(folder: Path) -> bool:
    modules = [(one.type.rpartition(".")[2], one.folder) for one in list_modules(folder)]
    overall = read_settings(folder / OVERALL_SETTINGS)
    settings = read_settings(folder / "sentence_bert_config.json")
    positions = read_settings(folder / "config.json").get("max_position_embeddings", math.inf)
    tokens = read_settings(folder / "tokenizer_config.json").get("model_max_length") or math.inf
    longest = settings.pop("max_seq_length", None) or min(positions, tokens)
    return (
        modules[:2] == [("Transformer", folder), ("Pooling", folder / "1_Pooling")]
        and all(kind == "Normalize" for kind, _ in modules[2:])
        and not overall.get("prompts", {}).get(overall.get("default_prompt_name"))
        and not overall.get("truncate_dim")
        and all(
            path.stem == "sentence_bert_config" for path in folder.glob("sentence_*_config.json")
        )
        and longest <= min(positions, tokens, LONGEST_TEXT)
        and all(value == TEXT_DEFAULTS.get(key) for key, value in settings.items() if value)
    )
