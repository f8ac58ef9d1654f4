"""The main job: the whole process on the demo, and the whole report on a large mixed table."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import mercer
from benchmarks.speed import Race, Row

PENGUINS = sorted((Path(__file__).parents[2] / "examples" / "data").glob("penguins_*.csv"))


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def demo():
    return Race(
        python("-m", "mercer", "compare", *PENGUINS), python("-c", "import pandas, scipy.stats")
    )


def mixed_table(rows, seed, shift):
    """18 columns of floats, some with blanks; 4 of counts; 6 of categories; and 2 of flags."""
    rng = np.random.default_rng(seed)
    columns = {"moved": rng.normal(shift, 1, rows)}
    for one in range(17):
        values = rng.lognormal(size=rows) if one % 2 else rng.normal(size=rows)
        columns[f"float {one}"] = pa.array(values, mask=rng.random(rows) < 0.05 * (one % 4 == 0))
    for one in range(4):
        columns[f"count {one}"] = rng.poisson(3**one, rows)
    for levels in 2, 3, 5, 10, 20, 50:
        names = pa.array([f"level {level}" for level in range(levels)])
        columns[f"one of {levels}"] = names.take(rng.integers(levels, size=rows))
    return pa.table(columns | {f"flag {share}": rng.random(rows) < share for share in (0.1, 0.5)})


def against_evidently(rows, _):
    os.environ["DO_NOT_TRACK"] = "1"  # Evidently reports its use otherwise
    folder = tempfile.TemporaryDirectory()

    def paths():
        return [Path(folder.name, f"{side}.parquet") for side in "ab"]

    for seed, path in enumerate(paths()):
        parquet.write_table(mixed_table(rows, seed, shift=0.3 * seed), path)

    def ours():
        result = mercer.compare(*paths(), rng=0)
        result.to_html()
        return [column.name for column in result.changed]

    def peer():
        import pandas as pd

        # Evidently 0.7 imports this helper, which pandas 3.1 lacks. The preset does not call it.
        vars(pd.core.dtypes.common).setdefault("infer_dtype_from_object", None)
        from evidently import Report
        from evidently.presets import DataDriftPreset

        report = Report([DataDriftPreset()]).run(*map(pd.read_parquet, paths()))
        report.get_html_str(as_iframe=False)
        each = [one for one in report.dict()["metrics"] if "column" in one["config"]]
        return [
            one["config"]["column"] for one in each if one["value"] >= one["config"]["threshold"]
        ]

    return Race(ours, peer, lambda ours, peer: ours[:1] == peer == ["moved"])


ROWS = [
    Row("`mercer compare`, the whole process", (), "importing pandas and SciPy", demo, 1),
    Row(
        "`compare`, mixed Parquet, with its page",
        (10**6, 30),
        "Evidently's drift preset",
        against_evidently,
        2,
        scales=((0.4, 1),),
    ),
]
