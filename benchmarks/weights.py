"""Fit the weights of the two-sample test's views: `python -m benchmarks.weights [--draws N]`.

Each draw of each problem is sketched once, and keeps every view's −log p under every relabelling.
The weights then maximise a smoothed power at α = 0.05, with a small pull towards where they start.
It prints them as `inference/weights.py` lists them, and their power on draws outside the fit.
"""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks.simulations import two_sample_problems as problems
from mercer.data.open import open_data
from mercer.inference import weights as shipped
from mercer.inference.two_sample.statistics import statistics
from mercer.resampling.designs import exchangeable
from mercer.resampling.pvalues import pool_families
from mercer.sketch.sketch import FeatureSet

RESAMPLES, REJECTED = 199, 10
TEMPERATURE, PULL, STEPS = 0.3, 2e-4, 150
SMALLEST = 0.002

moved, contaminated = problems.moved, problems.contaminated
FITTING = [
    *(problem for problem, *_ in problems.QUOTED.values() if problem is not problems.wine),
    partial(moved, n=100, d=1, shift=0.35),
    partial(moved, n=100, d=1, scale=1.3),
    partial(moved, n=20, d=2, shift=0.6),
    partial(moved, n=200, d=10, columns=1, shift=0.33),
    partial(moved, n=200, d=10, shift=0.11, signs=True),
    partial(moved, n=200, d=10, scale=1.06),
    partial(moved, n=50, d=200, shift=0.1, signs=True),
    partial(moved, n=50, d=200, scale=1.03),
    partial(moved, n=1000, m=50, d=5, shift=0.2, signs=True),
    partial(moved, n=200, d=5, shift=0.17, noise=problems.student(2)),
    partial(contaminated, n=300, d=1, share=0.06, shift=1, scale=0.05),
    partial(contaminated, n=300, d=10, share=0.03, shift=1.5),
    partial(contaminated, n=300, d=3, share=0.05, scale=3),
    partial(contaminated, n=500, d=2, share=0.04, shift=1, scale=0.1),
    partial(problems.correlated, n=200, d=2, first=0, second=0.28),
    partial(problems.correlated, n=200, d=20, first=0.2, second=0.27),
    partial(problems.perturbed, n=500, d=1, amplitude=0.45, cells=6),
    partial(problems.perturbed, n=500, d=3, amplitude=1.0),
]


def draw_families(problem, rng):
    """Every statistic of one draw, with the share of its weight that it gets there."""
    data = open_data(list(problem(rng)))
    design = exchangeable(data, rng)
    relabellings = design.relabellings(RESAMPLES, rng)
    sketch = FeatureSet.fit(data.pilot(rng), data.schema).sketch(data, design.bins)
    families = statistics(sketch, relabellings, dict.fromkeys(shipped.TWO_SAMPLE, 1.0))
    return {key: family for key, family in families.items() if len(family.names)}


def evidence(some_problems, draws, seed):
    """The keys, and log(share / p) as draws × keys × relabellings. An absent view has −∞."""
    found = []
    for number, problem in enumerate(some_problems):
        for draw in range(draws):
            families = draw_families(problem, np.random.default_rng([seed, number, draw]))
            shares = np.log([[family.weight] for family in families.values()])
            logs = pool_families(list(families.values()))[1] + shares
            found.append(dict(zip(families, logs.astype(np.float32), strict=True)))
    keys = list(dict.fromkeys([*shipped.TWO_SAMPLE, *(key for one in found for key in one)]))
    absent = np.full(RESAMPLES + 1, -np.inf, np.float32)
    return keys, torch.from_numpy(
        np.array([[one.get(key, absent) for key in keys] for one in found])
    )


def margins(logs, log_weights):
    """By how much each draw's statistic exceeds the critical value. Above 0 is a rejection."""
    combined = torch.logsumexp(logs + log_weights[:, None], dim=1)
    return combined[:, 0] - combined[:, 1:].topk(REJECTED).values[:, -1]


def fit(logs, start):
    log_weights = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([log_weights], lr=0.1)
    for _ in range(STEPS):
        optimiser.zero_grad()
        power = torch.sigmoid(margins(logs, log_weights) / TEMPERATURE).mean()
        (PULL * (log_weights - start).square().sum() - power).backward()
        optimiser.step()
    return log_weights.detach()


def print_weights(weights):
    for name, space in ("LADDER", "rows"), ("LADDER_ON_A_LINE", "line"):
        print(f"{name} = (")
        for rung in range(len(shipped.LADDER)):
            print(f"    {tuple(weights.pop(f'{space} {rung} {one}') for one in shipped.FILTERS)},")
        print(")")
    print(*(f'"{key}": {weight},' for key, weight in weights.items()), sep="\n")


def main(draws):
    keys, logs = evidence(FITTING, draws, seed=0)
    current = torch.tensor([shipped.TWO_SAMPLE.get(key, shipped.UNFITTED) for key in keys])
    fitted = fit(logs, current.clamp(min=SMALLEST).log()).exp()
    fitted = (fitted * current.sum() / fitted.sum()).double().round(decimals=3)
    fitted[fitted <= SMALLEST] = 0
    print_weights(dict(zip(keys, fitted.tolist(), strict=True)))

    candidates = {"equal": torch.ones(len(keys)), "current": current, "fitted": fitted.float()}
    print(f"\n| mean power on | {' | '.join(candidates)} |\n|---|--:|--:|--:|")
    for name, some in ("new draws", FITTING), ("other problems", problems.HELD_OUT.values()):
        _, logs = evidence(some, draws, seed=1)
        powers = [(margins(logs, one.log()) > 0).float().mean() for one in candidates.values()]
        print(f"| {name} | {' | '.join(f'{power:.3f}' for power in powers)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=60, help="of each problem")
    main(parser.parse_args().draws)
