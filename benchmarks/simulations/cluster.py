"""One worker against two, of one core each, and the bytes that pass between processes.

`python -m benchmarks.simulations.cluster [JOB ...]`, where a job is a number from 0.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster

import mercer
from benchmarks.simulations.streaming import write
from mercer.readers.paths import SharedPath

FILE_ROWS = 10_000_000
WARM_UP = 0.1


def noise(rows, columns, blocks):
    """Two samples that the workers make anew on each pass, so that no process holds them."""
    normal = (da.random.default_rng(seed).standard_normal for seed in (0, 1))
    return [draw((int(rows), columns), chunks=(int(rows) // blocks, -1)) for draw in normal]


def files(folder, share):
    paths = (Path(folder, f"{seed}-{share}.parquet") for seed in (0, 1))
    rows = int(FILE_ROWS * share)
    return [str(p if p.exists() else write(p, rows, seed)) for seed, p in enumerate(paths)]


def compare_files(folder, share):
    return partial(mercer.compare, *map(SharedPath, files(folder, share)), rng=0)


def test_frames(folder, share):
    frames = (dd.read_parquet(path, split_row_groups=5) for path in files(folder, share))
    return partial(mercer.two_sample_test, *frames, rng=0)


def mmd2(folder, share):
    return partial(mercer.mmd2, *noise(100_000 * share**0.5, 10, 8))


def ridge(folder, share):
    x, _ = noise(1_000_000 * share, 10, 16)
    model = mercer.KernelRidge(mercer.Gaussian(), ridge=1e-6, landmarks=1000)
    return partial(model.fit, x, da.sin(x[:, 0]))


def fid(folder, share):
    return partial(mercer.fid, *noise(500_000 * share, 512, 16))


JOBS = [
    ("`compare --scheduler`, Parquet", 2, FILE_ROWS, 10, compare_files),
    ("`two_sample_test`, DataFrames", 2, FILE_ROWS, 10, test_frames),
    ("`mmd2`", 2, 100_000, 10, mmd2),
    ("`KernelRidge`, 1,000 landmarks", 1, 1_000_000, 10, ridge),
    ("`fid`", 2, 500_000, 512, fid),
]


def measure(prepare, folder):
    """The seconds of a second call, and the bytes that crossed loopback meanwhile."""
    prepare(folder, WARM_UP)()
    job = prepare(folder, 1)
    sent, start = loopback_bytes(), time.perf_counter()
    job()
    return time.perf_counter() - start, loopback_bytes() - sent


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return (counters.get("lo") or counters["lo0"]).bytes_sent


def main(wanted):
    print("| job | rows × columns | input | moved | one worker | two | ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder:
        for name, samples, rows, columns, prepare in [JOBS[int(one)] for one in wanted] or JOBS:
            found = []
            for workers in 1, 2:
                with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
                    found.append(measure(prepare, folder))
            (one, _), (two, moved) = found
            cells = [name, f"{'2 × ' * (samples > 1)}{rows:,} × {columns}"]
            cells += [f"{size / 1e6:,.0f} MB" for size in (8 * samples * rows * columns, moved)]
            cells += [f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
