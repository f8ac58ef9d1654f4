"""Power and level of `two_sample_test` at α = 0.05, as Markdown tables."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import mercer
from benchmarks.simulations.two_sample_peers import peer_pvalues
from benchmarks.simulations.two_sample_problems import (
    HELD_OUT,
    QUOTED,
    digits,
    mixture,
    moved,
    normal,
    student,
    wine,
)
from benchmarks.speed.adaptive import compress_then_test


def adaptive(x, y, groups=None, **options):
    return mercer.two_sample_test(x, y, groups=groups, **options).pvalue


def median_bandwidth(x, y, *, rng):
    return mercer.mmd_test(x, y, rng=rng).pvalue


def rejections(test, problem, repetitions):
    """The share of draws rejected. Every test sees the same draws."""
    generators = (np.random.default_rng([2, draw]) for draw in range(repetitions))
    return np.mean([np.less_equal(test(*problem(rng), rng=rng), 0.05) for rng in generators], 0)


def with_error(rate, repetitions, digits=2):
    return f"{rate:.{digits}f} ± {np.sqrt(rate * (1 - rate) / repetitions):.{digits}f}"


def print_power(rows, repetitions):
    print("| problem | MMD-FUSE | MMDAgg | Mercer |\n|---|--:|--:|--:|")
    rates = []
    for name, fuse, agg, ours in rows:
        rates.append((fuse, agg, ours))
        print(f"| {name} | {fuse:.2f} | {agg:.2f} | {with_error(ours, repetitions)} |", flush=True)
    print("| **mean** | **{:.2f}** | **{:.2f}** | **{:.2f}** |".format(*np.mean(rates, 0)))


def quoted(repetitions, folder):
    for name, (problem, *peers) in QUOTED.items():
        if problem is not wine or folder:
            drawn = partial(wine, folder=folder) if problem is wine else problem
            yield name, *peers, rejections(adaptive, drawn, repetitions)


def held_out(repetitions):
    for name, problem in HELD_OUT.items():
        peers = rejections(peer_pvalues, problem, repetitions)
        yield name, *peers, rejections(adaptive, problem, repetitions)


def schools(rng):
    """Twelve groups of unequal size, each with a mean of its own."""
    labels = np.repeat(np.arange(12), rng.integers(2, 12, 12))
    rows, first = normal(rng, 12, 2)[labels] + normal(rng, len(labels), 2), labels < 6
    return rows[first], rows[~first], (labels[first], labels[~first])


def before_and_after(rng):
    people, ids = 3 * normal(rng, 40, 2), np.arange(40)
    return people + normal(rng, 40, 2), people + normal(rng, 40, 2), (ids, ids)


NULLS = {
    "3 against 3": partial(moved, n=3, d=2),
    "4 against 4": partial(moved, n=4, d=2),
    "counts, most rows tied, 100 × 2": lambda rng: rng.poisson(0.3, (2, 100, 2)),
    "sorted rows, 600 × 1": lambda rng: np.sort(rng.integers(30, size=(2, 600))),
    "5 against 3,000, counts": lambda rng: (rng.poisson(2, (5, 2)), rng.poisson(2, (3000, 2))),
    "Cauchy, 30 × 5": partial(moved, n=30, d=5, noise=student(1)),
    "6 groups against 6": schools,
    "40 pairs": before_and_after,
    "8 × 2,000": partial(moved, n=8, d=2000),
}


def print_level(repetitions):
    print("| null | rejected |\n|---|--:|")
    for name, problem in NULLS.items():
        rate = rejections(partial(adaptive, n_resamples=199), problem, repetitions)
        print(f"| {name} | {with_error(rate, repetitions, 3)} |", flush=True)


def print_against_compression(repetitions):
    """The peer of the speed benchmark, on its kind of data: 4⁷ rows, all ten means moved."""
    problem = partial(moved, n=4**7, d=10, shift=0.012, signs=True)
    for name, test in ("Compress Then Test", compress_then_test), ("Mercer", adaptive):
        print(name, with_error(rejections(test, problem, repetitions), repetitions))


def draw_curves(repetitions, path):
    import matplotlib.pyplot as plt

    from mercer.report.plots import FIRST, NEUTRAL

    panels = {
        "One of four clusters is wider": (partial(mixture, spread=1.6), [100, 200, 400, 800]),
        "One of 50 columns is wider": (
            partial(moved, d=50, columns=1, scale=1.3),
            [100, 200, 400, 800],
        ),
        "MNIST without 6 and 8": (partial(digits, dropped=[6, 8]), [50, 100, 200, 400]),
    }
    figure, axes = plt.subplots(1, 3, figsize=(9, 3), sharey=True, layout="constrained")
    lines = [(adaptive, "two_sample_test", FIRST), (median_bandwidth, "median bandwidth", NEUTRAL)]
    for ax, (title, (problem, sizes)) in zip(axes, panels.items(), strict=True):
        for test, label, colour in lines:
            power = [rejections(test, partial(problem, n=n), repetitions) for n in sizes]
            ax.plot(sizes, power, "o-", color=colour, label=label)
        ax.set(title=title, xscale="log", xlabel="rows a side", ylim=(0, 1.03))
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("power")
    axes[2].legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["power", "held-out", "level", "compression", "curves"])
    parser.add_argument("--repetitions", type=int)
    parser.add_argument("--wine", type=Path, help="a folder with UCI's two winequality-*.csv files")
    options = parser.parse_args()
    count = options.repetitions or {"level": 1000, "curves": 30}.get(options.study, 200)
    if options.study == "level":
        print_level(count)
    elif options.study == "compression":
        print_against_compression(count)
    elif options.study == "curves":
        draw_curves(count, Path(__file__).parents[2] / "docs/images/two_sample_power.png")
    else:
        print_power(
            quoted(count, options.wine) if options.study == "power" else held_out(count), count
        )
