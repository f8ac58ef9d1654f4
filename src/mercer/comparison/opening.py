"""Two inputs as a Dataset: tables as they are, and images or texts through a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mercer.data.open import open_data
from mercer.data.sample import Dataset
from mercer.features import Features, load_matching
from mercer.features.files import check_one_model
from mercer.features.sources import is_feature_source
from mercer.inputs import Data
from mercer.readers.paths import is_path


def open_inputs(
    a: Data, b: Data, *, model_options: Mapping[str, Any] | None = None, **choice: Any
) -> Dataset:
    """Read two inputs. `choice` goes to `open_data`, and `model_options` to `load_matching`."""
    options, inputs = model_options or {}, [a, b]
    paths = [place for place, one in enumerate(inputs) if is_path(one)]
    # Naming a model says that the inputs are to be embedded, whatever they look like.
    if options.get("model") or any(is_feature_source(inputs[place]) for place in paths):
        beside = {one.name: one.model for one in inputs if isinstance(one, Features)}
        loaded = load_matching([inputs[place] for place in paths], beside=beside, **options)
        for place, features in zip(paths, loaded, strict=True):
            inputs[place] = features
    embedded = [one for one in inputs if isinstance(one, Features)]
    if not embedded:
        return open_data([a, b], names=("a", "b"), **choice)

    check_one_model(a=inputs[0], b=inputs[1])
    x, y = (
        one if isinstance(one, Features) else Features(one, name)
        for one, name in zip(inputs, "ab", strict=True)
    )
    data = open_data([x.values, y.values], names=(x.name, y.name), **choice)
    model = x.model or y.model
    origin = (
        [f"Compared through {len(data.columns):,} features from {model.name}."] if model else []
    )
    notes, unit = (*origin, *x.notes, *y.notes), model.kind if model else "row"
    return replace(data, notes=notes, unit=unit, items=(x.labels, y.labels))
