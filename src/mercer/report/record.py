"""A comparison as JSON."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from mercer.comparison.result import Comparison

FORMAT_VERSION = 1


def as_json(result: Comparison) -> str:
    """The result's fields under their own names, without those that its reprs leave out."""
    record = {"format_version": FORMAT_VERSION, **_facts(result)}
    return json.dumps(record, indent=2, allow_nan=False, default=_facts)


def _facts(value: object) -> dict[str, Any]:
    if not is_dataclass(value):
        raise TypeError(f"a {type(value).__name__} has no form in JSON")
    return {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
