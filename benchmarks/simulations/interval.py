"""Coverage of `mmd2_interval`, on finite populations whose MMD² is known exactly."""

import sys

import numpy as np

import mercer

POPULATION = 2_000


def problems():
    """Each is two populations, a kernel, and the samples' sizes."""
    rng = np.random.default_rng(0)
    line, wide = rng.normal(size=(POPULATION, 1)), rng.normal(size=(POPULATION, 50))
    coins = [(np.arange(POPULATION) < share * POPULATION)[:, None] for share in (0.05, 0.3)]
    narrow, broad = mercer.Gaussian(1), mercer.Gaussian(10)
    return {
        "1 column, equal": (line, line, narrow, 100, 100),
        "1 column, shifted by 0.3": (line, line + 0.3, narrow, 100, 100),
        "1 column, shifted by 1": (line, line + 1, narrow, 100, 100),
        "1 column, shifted by 1, lopsided": (line, line + 1, narrow, 15, 200),
        "1 column, shifted by 4": (line, line + 4, narrow, 30, 30),
        "1 column, twice as wide, `Energy`": (line, 2 * line, mercer.Energy(), 100, 100),
        "coins, equal": (coins[0], coins[0], narrow, 100, 100),
        "coins, 0.05 and 0.3": (*coins, narrow, 100, 100),
        "50 columns, equal": (wide, wide, broad, 100, 100),
        "50 columns, equal, lopsided": (wide, wide, broad, 10, 200),
        "50 columns, shifted by 0.2": (wide, wide + 0.2, broad, 100, 100),
        "50 columns, 1.3 times as wide": (wide, 1.3 * wide, broad, 100, 100),
        "50 columns, shifted and wider, `Polynomial`": (
            wide,
            1.3 * wide + 0.3,
            mercer.Polynomial(),
            100,
            100,
        ),
    }


def coverage(first, second, kernel, n, m, repetitions):
    rng = np.random.default_rng(1)
    truth, hits = mercer.mmd2(first, second, kernel=kernel, estimator="biased"), 0
    for _ in range(repetitions):
        interval = mercer.mmd2_interval(rng.choice(first, n), rng.choice(second, m), kernel=kernel)
        hits += interval.low - 1e-12 <= truth <= interval.high + 1e-12
    return hits / repetitions


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2_000
    print("| populations | rows | coverage |\n|---|---|---|")
    for name, problem in problems().items():
        print(
            f"| {name} | {problem[3]}, {problem[4]} | {coverage(*problem, count):.3f} |", flush=True
        )
