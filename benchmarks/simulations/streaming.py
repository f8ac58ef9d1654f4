"""`mercer compare` on Parquet files too large to load: time, memory, and what it finds.

`python -m benchmarks.simulations.streaming [ROWS]`. The default of 50 million rows needs 8 GB in
the temporary folder. With `level` in place of ROWS, it simulates the level on sorted parts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = [f"c{number}" for number in range(10)]
GROUP_ROWS = 100_000
FAINT, LATE = 0.002, 0.2


def write(path, rows, seed, shift=0.0, start=0):
    """Standard normal columns, of which c3 is shifted from the row `start` on."""
    rng = np.random.default_rng(seed)
    schema = pa.schema(dict.fromkeys(COLUMNS, pa.float64()))
    with pq.ParquetWriter(path, schema, use_dictionary=False) as file:
        for first in range(0, rows, GROUP_ROWS):
            values = rng.normal(size=(len(COLUMNS), min(GROUP_ROWS, rows - first)))
            values[3, max(start - first, 0) :] += shift
            file.write_table(pa.table(list(values), schema=schema))
    return path


def compare(a, b):
    """The cells of a row of the table, for the whole process."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "mercer", "compare", a, b, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    named = [column["name"] for column in report["columns"] if column["pvalue"] <= 0.05]
    return [
        f"{time.perf_counter() - start:.1f} s",
        f"{usage.ru_utime + usage.ru_stime:.1f} s",
        f"{usage.ru_maxrss * (1 if sys.platform == 'darwin' else 1024) / 1e6:,.0f} MB",
        f"{report['pvalue']:.2g}",
        ", ".join(named) or "none",
    ]


def main(rows):
    print("| rows in each file | shift in c3 | time | CPU time | peak memory | p | columns named |")
    print("|--:|---|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        # The seeds are the same at each size, so a smaller file is the first rows of a larger.
        for count in GROUP_ROWS, rows // 10, rows:
            a = write(Path(folder, "a.parquet"), count, 0)
            shifts = [(f"{FAINT} in every row", FAINT, 0)]
            shifts += [(f"{LATE} in the last 1%", LATE, rows - rows // 100)] * (count == rows)
            for name, shift, start in shifts:
                b = write(Path(folder, "b.parquet"), count, 1, shift, start)
                print(f"| {count:,} | {name} | {' | '.join(compare(a, b))} |", flush=True)


def level(repetitions=1000):
    """Small files, sent down the route of large ones."""
    import mercer
    from mercer.data import sample, tables
    from mercer.resampling import designs

    tables.KEPT_CELLS, designs.LARGEST_TABLE, sample.PILOT_ROWS = 0, 0, 500
    rng, rejected = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repetitions):
            for name, rows, cuts in ("a", 3000, [10, 2500]), ("b", 1100, [700]):
                values = rng.normal(size=(rows, 2))
                for index, part in enumerate(np.split(values[values[:, 0].argsort()], cuts)):
                    table = pa.table(list(part.T), names=COLUMNS[:2])
                    pq.write_table(table, Path(folder, f"{name}{index}.parquet"))
            result = mercer.two_sample_test(
                f"{folder}/a*", f"{folder}/b*", n_resamples=199, rng=rng
            )
            rejected += result.pvalue <= 0.05
    print(f"rejected at 0.05: {rejected / repetitions:.3f} of {repetitions:,}")


if __name__ == "__main__":
    if sys.argv[1:] == ["level"]:
        level()
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 50_000_000)
