"""Level and power at α = 0.05 of `independence_test`, `hsic_test` and `dependence`."""

import argparse
from functools import partial

import numpy as np

import mercer
from benchmarks.simulations.independence_problems import NULLS, awkward_table
from benchmarks.simulations.two_sample_problems import perturbed

RESAMPLES = 99
ENERGY = {"kernel_x": mercer.Energy(), "kernel_y": mercer.Energy()}
TESTS = {
    "`independence_test`": mercer.independence_test,
    "distance correlation": partial(mercer.hsic_test, **ENERGY),
    "HSIC": mercer.hsic_test,
}
# As reported by Schrab, Kim, Guedj and Gretton (2022).
HSIC_AGG = {200: 0.08, 400: 0.23, 600: 0.37, 800: 0.59, 1000: 0.75}
# The noise added to y in 1 and in 5 dimensions, in y's own standard deviations: on a ladder of
# ratio √2, about the least at which no test saturates.
NOISES = {
    "linear": (4, 2.8),
    "exponential": (4, 2),
    "cubic": (2.8, 2),
    "joint_normal": (1, 0.25),
    "step": (4, 0),
    "quadratic": (2.8, 1),
    "w_shaped": (2, 0),
    "spiral": (0.35, 0),
    "uncorrelated_bernoulli": (1.4, 1),
    "logarithmic": (2, 2.8),
    "fourth_root": (2.8, 0.7),
    "sin_four_pi": (2, 0),
    "sin_sixteen_pi": (0.5, 0),
    "square": (0, 0),
    "two_parabolas": (1.4, 1.4),
    "circle": (1, 0.25),
    "ellipse": (1, 0.25),
    "diamond": (0.7, 0.5),
    "multiplicative_noise": (1, 1),
    "multimodal_independence": (0, 0),
}


def rejects(test, x, y, rng, **options):
    return test(x, y, n_resamples=RESAMPLES, rng=rng, **options).pvalue <= 0.05


def level(repetitions, rng):
    yield "null", "100 rows", "700 rows"
    for name, null in NULLS.items():
        rates = []
        for rows in 100, 700:
            draws = (null(rng, rows) for _ in range(repetitions))
            test = mercer.independence_test
            rates.append(np.mean([rejects(test, x, y, rng, **more) for x, y, more in draws]))
        yield name, *rates


def hsic_level(repetitions, rng):
    yield "null, 215 rows", "bins", "gamma"
    for name, null in list(NULLS.items())[:3]:
        draws = [null(rng, 215)[:2] for _ in range(repetitions)]
        found = [
            [rejects(mercer.hsic_test, *rows, rng, null=one) for one in ("permutation", "gamma")]
            for rows in draws
        ]
        yield name, *np.mean(found, axis=0)


def table_level(repetitions, rng):
    yield "rows", "tables with a false finding"
    for rows in 30, 300, 3000:
        results = (mercer.dependence(awkward_table(rng, rows)) for _ in range(repetitions))
        yield str(rows), np.mean([min(link.pvalue for link in one) <= 0.05 for one in results])


def waves(repetitions, rng):
    yield "rows", "`independence_test`", "HSICAgg"
    for rows, published in HSIC_AGG.items():
        draws = (perturbed(rng, rows, 2, 0.5)[1].T for _ in range(repetitions))
        found = [rejects(mercer.independence_test, *one, rng) for one in draws]
        yield str(rows), np.mean(found), published


def shapes(repetitions, rng):
    from hyppo.tools import SIMULATIONS

    yield "relationship, dimensions", *TESTS
    np.random.seed(0)  # noqa: NPY002  hyppo draws from the global generator
    for index, width in enumerate([1, 5]):
        rates = []
        for name, noises in NOISES.items():
            found = []
            for _ in range(repetitions):
                x, y = SIMULATIONS[name](100, width)
                y = y + noises[index] * y.std(axis=0) * rng.normal(size=y.shape)
                found.append([rejects(test, x, y, rng) for test in TESTS.values()])
            rates.append(np.mean(found, axis=0))
            yield f"{name}, {width}", *rates[-1]
        yield f"**mean**, {width}", *np.mean(rates, axis=0)


def main():
    studies = {study.__name__: study for study in (level, hsic_level, table_level, waves, shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("repetitions", type=int)
    options = parser.parse_args()
    lines = studies[options.study](options.repetitions, np.random.default_rng(0))
    headings = next(lines)
    print("|", " | ".join(headings), "|\n|---|" + "--:|" * (len(headings) - 1))
    for name, *rates in lines:
        print(f"| {name} |", *(f"{rate:.3f} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
