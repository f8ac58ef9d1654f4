"""The level of `mmd_test`, and what bins cost in power."""

import numpy as np

import mercer

LEVEL_REPETITIONS, POWER_REPETITIONS, RESAMPLES = 2000, 1000, 199


def normal(columns, shift=0.0):
    return lambda rng, rows: rng.normal(shift, size=(rows, columns))


def in_order(rng, rows):
    sample = rng.normal(size=(rows, 2))
    return sample[sample[:, 0].argsort()]


SPECTRAL = {"null": "spectral"}
LEVELS = {
    "ties (Poisson counts)": (lambda rng, rows: rng.poisson(0.3, (rows, 2)), 150, 150, {}),
    "sorted rows": (in_order, 200, 200, {}),
    "lopsided": (normal(2), 5, 1500, {}),
    "rows left over from 12 bins": (normal(2), 47, 71, {"bins": 12}),
    "spectral, 1 column": (normal(1), 200, 200, SPECTRAL),
    "spectral, 50 columns": (normal(50), 200, 200, SPECTRAL),
}
POWERS = [(301, 307, 0.1), (701, 997, 0.062), (101, 1300, 0.13)]


def rejects(x, y, rng, **options):
    return mercer.mmd_test(x, y, n_resamples=RESAMPLES, rng=rng, **options).pvalue <= 0.05


def with_error(values):
    return f"{np.mean(values):.3f} ± {np.std(values) / len(values) ** 0.5:.3f}"


def main():
    rng = np.random.default_rng(0)
    print("| null case | rows | rejected at 5% |\n|---|---|---|")
    for name, (draw, n, m, options) in LEVELS.items():
        found = [
            rejects(draw(rng, n), draw(rng, m), rng, **options) for _ in range(LEVEL_REPETITIONS)
        ]
        print(f"| {name} | {n:,} and {m:,} | {with_error(found)} |", flush=True)
    print("\n| rows | power, bins | power, rows | loss |\n|---|---|---|---|")
    for n, m, shift in POWERS:
        pairs = ((normal(5)(rng, n), normal(5, shift)(rng, m)) for _ in range(POWER_REPETITIONS))
        found = [[rejects(x, y, rng, bins=bins) for bins in ("auto", None)] for x, y in pairs]
        bins, rows = np.array(found, float).T
        powers = f"{bins.mean():.3f} | {rows.mean():.3f}"
        print(f"| {n:,} and {m:,} | {powers} | {with_error(rows - bins)} |")


if __name__ == "__main__":
    main()
