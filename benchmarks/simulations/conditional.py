"""Level and power of `conditional_independence_test` at α = 0.05, beside causal-learn's KCI."""

import argparse

import numpy as np

import mercer
from benchmarks.simulations.conditional_problems import ALTERNATIVES, BESIDE, CODES, NULLS, ROUGH

STUDIES = {"level": NULLS, "codes": CODES, "rough": ROUGH, "power": ALTERNATIVES, "beside": BESIDE}


def ours(x, y, z):
    return mercer.conditional_independence_test(x, y, z, rng=0).pvalue


def kci(x, y, z):
    from causallearn.utils.cit import CIT

    data = np.column_stack([x, y, z])
    return CIT(data, "kci")(0, 1, range(2, data.shape[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=STUDIES)
    parser.add_argument("rows", type=int)
    parser.add_argument("repetitions", type=int)
    parser.add_argument("--kci", action="store_true", help="run KCI on the same draws")
    parser.add_argument("--only", type=int, nargs="+", help="the problems' places, from 0")
    options = parser.parse_args()
    problems = list(STUDIES[options.what].items())
    tests = [ours, kci] if options.kci else [ours]
    print("| problem |", *(f"{test.__name__} |" for test in tests))
    print("|---|" + "--:|" * len(tests))
    for place in options.only or range(len(problems)):
        name, problem = problems[place]
        rng = np.random.default_rng([options.rows, place])
        draws = (problem(rng, options.rows) for _ in range(options.repetitions))
        rates = np.mean([[test(*rows) <= 0.05 for test in tests] for rows in draws], axis=0)
        print(f"| {name} |", *(f"{rate:.3f} |" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
