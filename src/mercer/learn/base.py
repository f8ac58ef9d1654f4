"""What the estimators share: kernels as nested parameters, and the checks of their arguments."""

from collections.abc import Iterable, Iterator, Sized
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from mercer.embedding.ridge import Ridge
from mercer.inputs import (
    LARGEST,
    Floats,
    Names,
    as_number,
    as_rows,
    check_choice,
    check_count,
    is_table,
    is_tensor,
)
from mercer.kernels.base import Combination, Kernel, KernelLike, as_kernel
from mercer.kernels.formulas import kernel_or_default

type RidgeOption = float | Iterable[float] | Literal["auto"]
type LandmarksOption = int | Literal["auto"] | None
type RandomState = int | np.random.Generator | np.random.RandomState | None

MOST_LANDMARKS = 20_000
# Columns are divided by their spread, whose inverse must not overflow.
LEAST_SCALED = 1e-280


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose kernels' fields are parameters, such as `kernel__bandwidth`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and if `deep` the fields of those that are kernels."""
        parameters = super().get_params(deep)
        return dict(_with_fields(parameters) if deep else parameters)

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. A field of a kernel that is None is set on `Gaussian()`."""
        nested = [key for key in parameters if key.partition("__")[0].endswith("kernel")]
        fields_to_set = {key: parameters.pop(key) for key in nested if "__" in key}
        super().set_params(**parameters)
        for key, value in fields_to_set.items():
            name, path = key.split("__", 1)
            kernel = kernel_or_default(getattr(self, name, None), name)
            if (changed := _changed(kernel, path, value)) is None:
                known = [key for key, _ in _with_fields({name: kernel})][1:]
                raise ValueError(f"Invalid parameter {key!r}: {kernel!r} has only {known}")
            super().set_params(**{name: changed})
        return self

    def _note_columns(self, rows: Floats, columns: Names) -> None:
        _check_magnitude(rows, "the input", LEAST_SCALED)
        self.n_features_in_, self._columns = rows.shape[1], columns
        if columns:
            self.feature_names_in_ = np.array(columns, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _same_width(self, rows: Floats, name: str) -> Floats:
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return rows


def _with_fields(parameters: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in parameters.items():
        yield name, value
        if isinstance(value, Kernel) and is_dataclass(value):
            parts = {f"{name}__{part.name}": getattr(value, part.name) for part in fields(value)}
            yield from _with_fields(parts)


def _changed(kernel: Any, path: str, value: Any) -> Any:
    """A copy of `kernel` with a field set, or None if it has no such field.

    In a sum or product, a field that names neither side is set wherever it occurs.
    """
    name, _, rest = path.partition("__")
    if not isinstance(kernel, Kernel) or not is_dataclass(kernel):
        return None
    if name in {part.name for part in fields(kernel)}:
        new = _changed(getattr(kernel, name), rest, value) if rest else value
        return None if rest and new is None else replace(kernel, **{name: new})
    if not isinstance(kernel, Combination):
        return None
    left, right = (_changed(side, path, value) for side in (kernel.left, kernel.right))
    return (left or right) and replace(
        kernel, left=left or kernel.left, right=right or kernel.right
    )


def fitted_kernel(kernel: KernelLike, rows: Floats, name: str, option: str = "kernel") -> Kernel:
    """A kernel fitted to unscaled rows, whose squares must not underflow."""
    _check_magnitude(rows, name, 1 / LARGEST)
    return as_kernel(kernel, option).fitted(rows)


def _check_magnitude(rows: Floats, name: str, least: float) -> None:
    """Refuse rows so near 0 that a fit would take them all to be equal."""
    if float(np.abs(rows[0]).max()) < least and 0 < (largest := float(np.abs(rows).max())) < least:
        raise ValueError(f"{name} has no value beyond ±{largest:g}; rescale it to over {least:g}")


def as_targets(y: Any, count: int) -> tuple[Floats, tuple[int, ...]]:
    """`y` as rows × outputs in float64, and the shape in which one target was given."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    y = y if is_table(y) or is_tensor(y) or issparse(y) else np.asanyarray(y)
    targets = as_rows(y, "y").astype(np.float64)
    check_one_each(targets, "y", count)
    return targets, tuple(y.shape[1:])


def as_weights(sample_weight: Any, count: int) -> Floats:
    """One weight for each row or bag, none negative and not all zero."""
    if sample_weight is None or isinstance(sample_weight, Real):
        sample_weight = np.full(count, 1.0 if sample_weight is None else sample_weight)
    weights = as_rows(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape[1] > 1:
        raise ValueError(f"sample_weight has {weights.shape[1]} columns, and must be a vector")
    check_one_each(weights, "sample_weight", count)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative at row {weights.argmin()}; 0 drops a row")
    if not weights.any():
        raise ValueError("every sample_weight is zero; at least one must be positive")
    # What is this far below the largest would vanish from every sum, and overflow the ridge.
    return np.where(weights > 1e-100 * weights.max(), weights, 0.0)[:, 0]


def check_one_each(values: Sized, name: str, count: int) -> None:
    """Refuse targets or weights that are not one to each input."""
    if len(values) != count:
        raise ValueError(f"{name} has {len(values):,} rows, but there are {count:,} inputs")


def as_ridge(ridge: Any) -> Ridge:
    """The `ridge` argument as the solver takes it."""
    if isinstance(ridge, str):
        check_choice(ridge, "ridge, if not a number,", ("auto",))
        return None
    if np.ndim(ridge) == 0:
        return _as_penalty(np.asarray(ridge).item(), "ridge")
    if len(ridge) == 0:
        raise ValueError("ridge is empty; give at least one number, or 'auto'")
    return np.array([_as_penalty(one, "each ridge") for one in ridge])


def _as_penalty(value: Any, name: str) -> float:
    if isinstance(value, Real) and not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be 0 or more and finite, not {value}")
    return 0.0 if value == 0 else as_number(value, name)


def landmark_count(landmarks: Any, rows: int, auto: int) -> int | None:
    """How many landmarks to use, or None if they would be all the rows."""
    if landmarks is None:
        return None
    if isinstance(landmarks, str):
        check_choice(landmarks, "landmarks, if not a number or None,", ("auto",))
        landmarks = auto
    check_count(landmarks, "landmarks")
    check_count(min(landmarks, rows), "landmarks", maximum=MOST_LANDMARKS)
    return int(landmarks) if landmarks < rows else None


def fit_generator(random_state: RandomState) -> np.random.Generator:
    """The source of a fit's landmarks. None is a fixed seed, so that a fit repeats."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    if not isinstance(random_state, np.random.Generator | None):
        check_count(random_state, "random_state, if not a generator,", minimum=0)
    return np.random.default_rng(0 if random_state is None else random_state)
