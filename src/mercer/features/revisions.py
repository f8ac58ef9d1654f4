"""Which models Mercer 0.2 and earlier embedded as their own libraries do.

Those keep their fingerprints, so that stored features still match new ones. The others get new
fingerprints, so that features of the two kinds are never scored together.
"""

import math
from pathlib import Path

from mercer.features.files import Kind
from mercer.features.modules import OVERALL_SETTINGS, list_modules, read_settings

LONGEST_TEXT = 8192
FOLLOWED_POOLING = ("pooling_mode_mean_tokens", "pooling_mode_cls_token", "pooling_mode_lasttoken")
TEXT_DEFAULTS = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


def is_unrevised(folder: Path, kind: Kind) -> bool:
    """Whether this model's features are still those of the first releases."""
    config = read_settings(folder / "config.json")
    if (folder / "modules.json").exists():
        return kind == "text" and _has_plain_pooling(folder) and _has_plain_modules(folder)
    if projecting_class(config.get("architectures")) or config.get("model_type") == "vit_mae":
        return False
    return _has_plain_pooling(folder)


def projecting_class(architectures: list[str] | None) -> str | None:
    """The class of one half of a model like CLIP, if that was saved with its projection."""
    return next((name for name in architectures or () if name.endswith("WithProjection")), None)


def _has_plain_pooling(folder: Path) -> bool:
    pooling = read_settings(folder / "1_Pooling" / "config.json")
    modes = [key for key, value in pooling.items() if key.startswith("pooling_mode") and value]
    if "pooling_mode" in modes:
        return len(modes) == 1 and pooling["pooling_mode"] in ("mean", ["mean"])
    return len(modes) <= 1 and set(modes) <= set(FOLLOWED_POOLING)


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
