"""Generators and checkpoints as safetensors files: arrays, and JSON that says what they are."""

import json
import os
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from mercer.storage import replacing

FORMAT_VERSION = 3
READABLE = ("1", "2", "3")
"""Earlier formats only lack fields, such as a layout's `rules`, whose defaults hold for them."""


def write(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    """Store nested dictionaries, lists and dataclasses of plain values, arrays and tensors."""
    tensors: dict[str, Tensor] = {}

    def stand_in(value: Any) -> dict[str, Any]:
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        name, is_tensor = str(len(tensors)), isinstance(value, Tensor)
        tensor = value.detach().cpu() if is_tensor else torch.from_numpy(np.array(value))
        tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
        return {"$tensor" if is_tensor else "$array": name}

    text = json.dumps(content, default=stand_in)
    header = {"mercer": kind, "format_version": str(FORMAT_VERSION), "content": text}
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, header))


def read(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """What `write` stored, with dataclasses as dictionaries. No code in the file is run."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path} to read a {kind} from")
    try:
        with safe_open(os.fspath(path), "pt") as file:
            header = file.metadata() or {}
            if header.get("mercer") != kind:
                raise ValueError(f"{path} is not a {kind} from Mercer")
            if (version := header.get("format_version")) not in READABLE:
                raise ValueError(
                    f"{path} has format {version!r}, and this Mercer reads up to format "
                    f"{FORMAT_VERSION}; use the version that wrote it"
                )

            def restore(entry: dict[str, Any]) -> Any:
                if "$array" in entry:
                    return file.get_tensor(entry["$array"]).clone().numpy()
                return file.get_tensor(entry["$tensor"]).clone() if "$tensor" in entry else entry

            return dict(json.loads(header["content"], object_hook=restore))
    except (SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise ValueError(f"{path} is not a {kind} from Mercer, or is damaged: {error}") from error
