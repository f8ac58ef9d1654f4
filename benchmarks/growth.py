"""How time and memory grow at ten times the rows, and what a first call pays to compile.

python -m benchmarks.growth
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
import torch

import mercer
from benchmarks.speed import Race, noise
from benchmarks.speed._measure import duration, time_race

FIRST_CALL = """
import time, numpy, mercer
x, y = numpy.random.default_rng(0).standard_normal((2, 10_000, 10), numpy.float32)
for _ in range(2):
    start = time.perf_counter()
    mercer.{}(x, y)
    print(time.perf_counter() - start)
"""


def fitting(estimator):
    return lambda x, y: estimator.fit(x, np.sin(x[:, 0]) + y[:, 0]).predict(y)


def on_bags(x, y):
    bags = x.reshape(-1, 50, x.shape[1])
    return mercer.DistributionRegressor().fit(bags, bags.std(axis=(1, 2)))


def loss(x, y):
    rows = torch.from_numpy(x).requires_grad_()
    mercer.torch.MMDLoss()(rows, torch.from_numpy(y)).backward()


def generate(x, y):
    return mercer.torch.MMDGenerator(max_steps=20).fit(x).sample(len(x))


# Each job, its fewer rows, and the power of the rows that its method's time needs.
JOBS = {
    "compare": (mercer.compare, 100_000, 1),
    "two_sample_test": (mercer.two_sample_test, 100_000, 1),
    "independence_test": (mercer.independence_test, 100_000, 1),
    "conditional_independence_test": (
        lambda x, y: mercer.conditional_independence_test(x[:, 0], x[:, 1], y[:, :2]),
        20_000,
        1,
    ),
    "dependence": (lambda x, y: mercer.dependence(x), 100_000, 1),
    "fid": (mercer.fid, 100_000, 1),
    "KernelRidge": (fitting(mercer.KernelRidge()), 20_000, 1),
    "ConditionalEmbedding": (fitting(mercer.ConditionalEmbedding()), 10_000, 1),
    "DistributionRegressor": (on_bags, 20_000, 1),
    "MMDGenerator": (generate, 20_000, 1),
    "mmd2": (mercer.mmd2, 6_000, 2),
    "mmd_test": (mercer.mmd_test, 6_000, 2),
    "mmd2_interval": (mercer.mmd2_interval, 3_000, 2),
    "hsic_test": (mercer.hsic_test, 2_000, 2),
    "kid": (mercer.kid, 3_000, 2),
    "MMDLoss": (loss, 2_500, 2),
}


def cost(job, rows):
    """Seconds, and the peak bytes that Python and NumPy add to the input."""
    call = partial(job, *noise(rows, 10, shift=0.1))
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return *time_race(Race(call), rounds=1), peak


def first_calls(name):
    """A new process's first call with an empty cache, the next process's, and a second call."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"MERCER_CACHE_DIR": cache}
        command = [sys.executable, "-c", FIRST_CALL.format(name)]
        empty, _, *later = b"".join(
            subprocess.check_output(command, env=settings) for _ in range(2)
        ).split()
    return map(float, (empty, *later))


def main():
    print("| job | rows | time at 10× | grew | the method's | memory at 10× | grew |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (job, rows, power) in JOBS.items():
        job(*noise(rows, 10, shift=0.1))
        small, (seconds, peak) = cost(job, rows), cost(job, 10 * rows)
        times = f"{duration(seconds)} | {seconds / small[0]:.0f}× | {10**power}×"
        print(f"| `{name}` | {rows:,} | {times} | {peak / 1e6:,.0f} MB | {peak / small[1]:.1f}× |")
    print("\n| 10,000 × 10 | empty cache | a later process | a later call |\n|---|--:|--:|--:|")
    for name in "mmd2", "mmd_test", "hsic", "two_sample_test":
        print(f"| `{name}` |", *(f"{duration(one)} |" for one in first_calls(name)))


if __name__ == "__main__":
    main()
