"""Tables and files: `compare`, the commands, and the reading behind them.

The peer of a test is a loop of SciPy's tests over the columns. Its answer is the lesser one: it
sees no change in how columns go together, and gives no effect size, description or rows.
"""

import json
import tempfile
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import stats

import mercer
from benchmarks.speed import Race
from benchmarks.speed.compare import mixed_table, python
from mercer.data.open import open_data

FOLDER = tempfile.TemporaryDirectory()
WORDS = np.array(["the", "parcel", "came", "late", "and", "was", "torn", "but", "it", "works"])
COLUMNS = {
    "floats": lambda rng, n: rng.normal(size=n),
    "integers": lambda rng, n: rng.integers(10**6, size=n),
    "64-bit keys": lambda rng, n: 2**62 + rng.integers(10**6, size=n),
    "5,000 levels": lambda rng, n: np.char.add("town ", rng.integers(5000, size=n).astype(str)),
    "identifiers": lambda rng, n: np.char.add("k", rng.integers(10**12, size=n).astype(str)),
    "long text": lambda rng, n: list(map(" ".join, WORDS[rng.integers(10, size=(n, 30))].tolist())),
    "ISO times": lambda rng, n: moments(rng, n).astype(str),
    "US times": lambda rng, n: moments(rng, n).strftime("%m/%d/%Y %H:%M"),
    "prices": lambda rng, n: [f"${one:,.2f}" for one in rng.lognormal(7, 1, n)],
    "stray words": lambda rng, n: np.where(rng.random(n) < 0.01, "n.d.", rng.random(n).astype(str)),
}
FILES = {
    "csv": (partial(pd.DataFrame.to_csv, index=False), partial(pd.read_csv, engine="pyarrow")),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "jsonl": (partial(pd.DataFrame.to_json, orient="records", lines=True), pl.read_ndjson),
    "xlsx": (
        partial(pd.DataFrame.to_excel, index=False),
        partial(pd.read_excel, engine="calamine"),
    ),
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
    "array": lambda frame: np.ascontiguousarray(frame),
    "tensor": lambda frame: __import__("torch").tensor(frame.to_numpy()),
}
SCRIPT = """
import sys, pandas, scipy.stats
a, b = map(pandas.read_csv, sys.argv[1:])
print([scipy.stats.ks_2samp(a[c], b[c]).pvalue for c in a.select_dtypes("number")])
"""


def moments(rng, rows):
    return pd.to_datetime(rng.integers(1.6e9, 1.7e9, rows), unit="s")


@cache
def frame(kind, rows, width, side):
    """Side 1 differs from side 0 in its first column."""
    if kind == "mixed":
        return mixed_table(rows, side, shift=side).to_pandas()
    rng = np.random.default_rng(side)
    others = {f"c{place}": COLUMNS[kind](rng, rows) for place in range(1, width)}
    return pd.DataFrame({"moved": rng.normal(side, size=rows)} | others)


@cache
def given(way, *shape):
    if way in CONTAINERS:
        return CONTAINERS[way](frame(*shape))
    path = Path(FOLDER.name, f"{'-'.join(map(str, shape))}.{way}")
    FILES[way][0](frame(*shape), path)
    return path


def as_frame(way, data):
    data = FILES[way][1](data) if way in FILES else data
    return data.to_pandas() if hasattr(data, "to_pandas") else pd.DataFrame(data)


def each_column(way, a, b):
    a, b = as_frame(way, a), as_frame(way, b)
    for name in a:
        if a[name].dtype.kind in "fiu":
            stats.ks_2samp(a[name].dropna(), b[name].dropna(), method="asymp")
        else:
            counts = pd.concat([a[name].value_counts(), b[name].value_counts()], axis=1)
            stats.chi2_contingency(counts.fillna(0))


def race(ours, peer, way, kind, rows, width, other_rows=None):
    def inputs():
        return given(way, kind, rows, width, 0), given(way, kind, other_rows or rows, width, 1)

    return Race(lambda: ours(*inputs()), peer and (lambda: peer(way, *inputs())))


def open_both(a, b):
    return open_data([a, b])


def read_both(way, a, b):
    return as_frame(way, a), as_frame(way, b)


def command(name, *options):
    return lambda a, b: python("-m", "mercer", name, a, *[b] * (name != "depend"), *options)()


def texts(lines):
    path = Path(FOLDER.name, f"{lines}.jsonl")
    rows = COLUMNS["long text"](np.random.default_rng(0), lines)
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def features(rows, width, side):
    path = Path(FOLDER.name, f"{rows}-{width}-{side}.npy")
    if not path.exists():
        np.save(path, np.random.default_rng(side).standard_normal((rows, width), np.float32))
    return path


def cases():
    compare = partial(mercer.compare, rng=0)
    shapes = [(20, 1), (20, 10), (2000, 10), (200_000, 1), (20_000, 10), (200_000, 10)]
    shapes += [(20, 4096), (500, 300), (500, 3000), (20, 10, 200_000)]
    for rows, width, *other in shapes:
        size = " against ".join(f"{one:,}" for one in (rows, *other)) + f" × {width:,}"
        yield (
            f"compare, pandas, {size}",
            race(compare, each_column, "pandas", "floats", rows, width, *other),
        )
    for way in *CONTAINERS, "csv", "parquet":
        yield f"compare, {way}, 5,000 × 100", race(compare, each_column, way, "floats", 5000, 100)
    for way, rows in product(["pandas", "csv", "parquet"], [200, 200_000]):
        yield (
            f"compare, mixed {way}, {rows:,} × 30",
            race(compare, each_column, way, "mixed", rows, 30),
        )
    for kind in "5,000 levels", "long text":
        yield f"compare, {kind}, 50,000 × 3", race(compare, each_column, "pandas", kind, 50_000, 3)

    # Here the peer only parses. It finds no types, units or levels, and makes no matrix.
    for kind in COLUMNS:
        yield f"read, csv, {kind}, 100,000 × 2", race(open_both, read_both, "csv", kind, 100_000, 2)
    for way, (kind, rows, width) in product(
        FILES, [("mixed", 20, 30), ("mixed", 50_000, 30), ("floats", 20, 4096)]
    ):
        rows = min(rows, 2000) if way == "xlsx" else rows
        yield (
            f"read, {way}, {kind}, {rows:,} × {width:,}",
            race(open_both, read_both, way, kind, rows, width),
        )

    def script(way, a, b):
        return python("-c", SCRIPT, a, b)()

    page = Path(FOLDER.name, "page.html")
    for rows in 200, 50_000:
        for options in [], ["--json"], ["--html", page]:
            label = " ".join(["mercer compare", *options[:1]]) + f", mixed csv, {rows:,} × 30"
            yield label, race(command("compare", *options), script, "csv", "mixed", rows, 30)
        yield (
            f"mercer depend, mixed csv, {rows:,} × 30",
            race(command("depend"), None, "csv", "mixed", rows, 30),
        )
    for rows, width in (20, 64), (2000, 64), (2000, 2048):
        files = partial(map, partial(features, rows, width), (0, 1))
        yield (
            f"mercer score, {rows:,} × {width:,}",
            Race(lambda files=files: command("score")(*files())),
        )
    for cached in False, True:
        load = partial(mercer.load_features, texts(200), cache=cached)
        yield f"load_features, 200 texts, {cached=}", Race(load)
