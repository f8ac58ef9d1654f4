"""Results as JSON values, and the differences between two of them."""

import hashlib
import math
import os
import re

import numpy as np

RTOL, ATOL = 1e-6, 1e-12
MOST_ENTRIES, MOST_LINES = 24, 600
LONG_DECIMAL = re.compile(r"(-?\d+\.\d{8,}(?:e[-+]?\d+)?)")
# What the documentation names. Any other attribute of a result is free to change.
ATTRIBUTES = """
    statistic pvalue null_distribution method smallest_pvalue view left_out bin_size effect_size
    kernel kernel_x kernel_y two_sided_pvalue standard_error interval low high estimate confidence
    value counts symmetric positive_semidefinite least_eigenvalue asymmetry eigenvalues pairs
    target given status passed reasons checks differs characteristic bound covariance name reason
    kernel_ outer_kernel_ output_kernel_ ridge_ scales_ classes_ n_features_in_ feature_names_in_
    history_ loss held_out set_aside_ notes_
"""


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def flatten(value):
    kind, package = type(value).__name__, type(value).__module__.partition(".")[0]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, dict):
        return {str(key): flatten(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [flatten(one) for one in value]
    if isinstance(value, np.ndarray):
        return _array(value)
    if package == "torch" and hasattr(value, "detach"):
        return [str(value.dtype), value.requires_grad, _array(value.detach().double().numpy())]
    if kind in ("DataFrame", "Table"):
        names = value.column_names if kind == "Table" else value.columns
        columns = {str(one): [str(getattr(value[one], "dtype", "")), value[one]] for one in names}
        return [package, flatten(columns)]
    if kind in ("Series", "ChunkedArray"):
        return _array(value.to_numpy())
    if package == "matplotlib":
        return _figure(value.figure)
    return _result(value) if package == "mercer" else repr(value)


def _result(result):
    found = {"repr": repr(result), "str": str(result)}
    for name in ATTRIBUTES.split():
        try:
            found[name] = getattr(result, name)
        except AttributeError:
            continue
        except ValueError as error:  # as for the interval of a score that has none
            found[name] = f"ValueError: {error}"
    if hasattr(result, "to_json"):
        found |= {"json": result.to_json(), "html": result.to_html()}
        del found["pairs"]
    return flatten(found)


def _text(text):
    if "<html" in text[:200]:
        words = re.split(r"\s*<[^>]*>\s*", re.sub(r"(?s)<style.*?</style>", "", text))
        return {"words": list(filter(None, words)), "markup": digest(text.encode())}
    lines = text.split("\n")
    if len(lines) > MOST_LINES:
        rest = LONG_DECIMAL.sub(lambda one: f"{float(one[0]):.3g}", text)
        return [*lines[:MOST_LINES], digest(rest.encode())]
    return lines if len(lines) > 1 else text


def _array(array):
    flat = np.asarray(array).ravel()
    shown = flat[:: max(1, -(-len(flat) // MOST_ENTRIES))].tolist()
    found = {"type": f"{array.dtype} {array.shape}", "entries": flatten(shown)}
    if array.dtype.kind != "f":
        return found | {"all": digest(repr(flat.tolist()).encode())}
    finite = np.where(np.isfinite(flat), flat, 0).astype(float)
    weights = np.random.default_rng(0).random(len(flat))
    sums = [float(weights @ part) for part in (finite.clip(0), finite.clip(None, 0), flat != flat)]
    return found | {"sums": sums, "bits": digest(flat.tobytes())}


def _figure(figure):
    from matplotlib import pyplot, text

    words = [one.get_text() for one in figure.findobj(text.Text) if one.get_text()]
    marks = [
        [[line.get_xydata() for line in axes.lines], len(axes.patches), axes.dataLim.extents]
        for axes in figure.axes
    ]
    pyplot.close(figure)
    return flatten([words, marks])


def differences(old, new, path=""):
    """A line for each place where two flattened values differ by more than rounding."""
    if isinstance(old, dict) and isinstance(new, dict) and list(old) == list(new):
        for key in old:
            if key != "bits":
                yield from differences(old[key], new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{place}]")
    elif not _agree(old, new):
        start = max(0, len(os.path.commonprefix([repr(old), repr(new)])) - 50)  # noqa: RUF071
        yield f"{path}: {repr(old)[start:][:160]}  ->  {repr(new)[start:][:160]}"


def _agree(old, new):
    if type(old) is not type(new):
        return False
    if isinstance(old, float):
        return math.isclose(old, new, rel_tol=RTOL, abs_tol=ATOL) or repr(old) == repr(new)
    if isinstance(old, str) and old != new:
        # A number that is written out in full, as in JSON or a kernel's repr, may round otherwise.
        one, other = LONG_DECIMAL.split(old), LONG_DECIMAL.split(new)
        numbers = (map(float, parts[1::2]) for parts in (one, other))
        return one[::2] == other[::2] and all(map(_agree, *numbers, strict=True))
    return old == new
