"""The modules that a sentence-transformers model lists, read without loading any."""

import json
from pathlib import Path
from typing import Any, NamedTuple

LIBRARY = "sentence_transformers."
OVERALL_SETTINGS = "config_sentence_transformers.json"


class Module(NamedTuple):
    """A class's dotted name, and the folder of its files."""

    type: str
    folder: Path


def read_settings(path: Path) -> Any:
    """A JSON file, or nothing if there is none."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}); fetch the model again") from error


def list_modules(folder: Path) -> list[Module]:
    """The modules in `modules.json`, each followed by those that it routes to."""
    try:
        entries = [(one["type"], one["path"]) for one in read_settings(folder / "modules.json")]
    except (KeyError, TypeError) as error:
        raise ValueError(
            f"each module in {folder / 'modules.json'} needs a type and a path"
        ) from error
    return [module for kind, path in entries for module in _with_routes(kind, folder, path)]


def check_modules(folder: Path, name: str) -> None:
    """Refuse what the library would need the model's own code for, or would replace in silence."""
    kind = read_settings(folder / OVERALL_SETTINGS).get("model_type", "SentenceTransformer")
    if kind != "SentenceTransformer":
        raise ValueError(f"{name} is a {kind}; name a SentenceTransformer, which gives dense rows")
    for module in list_modules(folder):
        parts = {module.type: LIBRARY}
        if module.type.endswith(".Dense"):
            settings = read_settings(module.folder / "config.json")
            parts[settings.get("activation_function", "torch.nn.Tanh")] = "torch."
        for part, package in parts.items():
            if not part.startswith(package):
                raise ValueError(
                    f"{name} needs {part}, and Mercer runs no code of a model's own; "
                    "embed the items yourself, and give the features as a .npy file"
                )


def _with_routes(kind: str, parent: Path, path: str) -> list[Module]:
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise ValueError(f"the module {kind} lies outside its model's folder, at {path}")
    found = [Module(kind, folder := parent / path)]
    if kind.endswith((".Router", ".Asym")):
        routes = read_settings(folder / "router_config.json") or read_settings(
            folder / "config.json"
        )
        for inner_path, inner_kind in routes.get("types", {}).items():
            found += _with_routes(inner_kind, folder, inner_path)
    return found
