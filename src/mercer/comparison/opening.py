"""Two inputs as a pair of samples: tables as they are, and images or texts through a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from mercer.data.pair import as_pair
from mercer.data.paths import is_path
from mercer.data.sample import Pair
from mercer.features import Features, load_matching
from mercer.features.files import check_one_model
from mercer.features.sources import is_feature_source
from mercer.inputs import Data


@dataclass(frozen=True)
class Opened:
    """`items` are each side's file names or texts, where its rows stand for such."""

    pair: Pair
    unit: Literal["row", "image", "text"] = "row"
    items: tuple[Sequence[str] | None, Sequence[str] | None] = (None, None)


def open_inputs(
    a: Data, b: Data, *, model_options: Mapping[str, Any] | None = None, **choice: Any
) -> Opened:
    """Read two inputs. `choice` goes to `as_pair`, and `model_options` to `load_matching`."""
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
        return Opened(as_pair(a, b, names=("a", "b"), **choice))

    check_one_model(a=inputs[0], b=inputs[1])
    x, y = (
        one if isinstance(one, Features) else Features(one, name)
        for one, name in zip(inputs, "ab", strict=True)
    )
    pair = as_pair(x.values, y.values, names=(x.name, y.name), **choice)
    model = x.model or y.model
    origin = (
        [f"Compared through {len(pair.columns):,} features from {model.name}."] if model else []
    )
    remarks = replace(pair.remarks, notes=(*origin, *x.notes, *y.notes))
    return Opened(
        replace(pair, remarks=remarks), model.kind if model else "row", (x.labels, y.labels)
    )
