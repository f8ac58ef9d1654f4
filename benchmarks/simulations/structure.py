"""Level and power at α = 0.05 where rows are not independent, as Markdown tables."""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import mercer
from benchmarks.simulations import structure_problems as problems
from benchmarks.simulations.structure_problems import DEPENDENT, INDEPENDENT, REAL

ALPHA = 0.05
RESAMPLES = 199


@cache
def pool():
    return ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,))


def rates(trial, repetitions):
    """The mean of what `trial(rng)` gives. Every trial sees the same seeds."""
    generators = [np.random.default_rng([16, draw]) for draw in range(repetitions)]
    return np.nanmean(list(pool().map(trial, generators, chunksize=5)), 0)


def outcome(result):
    """Whether it rejects, whether it would by rows, and whether it had too little data."""
    found = result.structure
    by_rows = found.pvalue_by_rows if found else result.pvalue
    too_few = bool(found) and result.pvalue > ALPHA and any(g.too_few for g in found.groupings)
    return result.pvalue <= ALPHA, by_rows <= ALPHA, too_few


def two_samples(draw, rng):
    return outcome(mercer.two_sample_test(*draw(rng), n_resamples=RESAMPLES, rng=rng))


def two_tables(draw, rows, width, rng):
    return draw(rows, rng, width), draw(rows, rng, width)


def chosen(named, options):
    return [(name, one) for name, one in named.items() if re.search(options.only, name)]


def level(options):
    parts = "", ", by rows", ", too little data"
    yield "no difference in", *(f"{rows:,} rows{part}" for rows in options.rows for part in parts)
    for name, draw in chosen(INDEPENDENT | DEPENDENT, options):
        draws = (partial(two_tables, draw, rows, options.width) for rows in options.rows)
        yield name, *np.ravel([rates(partial(two_samples, one), options.draws) for one in draws])


def real(options):
    yield "real rows", "rejects", "by rows", "too little data"
    for name, draw in chosen(REAL, options):
        yield name, *rates(partial(two_samples, draw), options.draws)


def shifted(phi, rows, width, lengths, rng):
    """Rejections with no option, and with named stretches; then those with no shift."""
    x, y = two_tables(partial(problems.autoregressive, phi), rows, width, rng)
    moved = y.assign(x0=y["x0"] + 3.5 * (2 * (1 + phi) / (1 - phi) / rows) ** 0.5)
    named = [(np.arange(rows) // one, np.arange(rows) // one + rows) for one in lengths]
    return [
        mercer.two_sample_test(x, second, groups=groups, n_resamples=RESAMPLES, rng=0).pvalue
        <= ALPHA
        for second in (moved, y)
        for groups in [None, *named]
    ]


def power(options):
    yield "AR(1)", "no option", "best named stretches", "their rows", "their level"
    for rows, phi in product(options.rows, (0.5, 0.9)):
        lengths = [round(times * (1 + phi) / (1 - phi)) for times in (1, 2, 3, 4, 6, 8, 12)]
        lengths = [one for one in lengths if 4 * one <= rows]
        trials = {
            "a shift": partial(shifted, phi, rows, options.width),
            "a link": partial(linked, phi, rows),
        }
        for name, trial in chosen(trials, options):
            found = rates(partial(trial, lengths), options.draws)
            (ours, *powers), (_, *levels) = np.split(found, 2)
            valid = np.where(np.less_equal(levels, 0.07), powers, 0)
            best = np.argmax(valid)
            yield (
                f"{name}, φ = {phi}, {rows:,} rows",
                ours,
                valid[best],
                lengths[best],
                levels[best],
            )


def report(draw, rows, rng):
    """Whether an unchanged column is named beside a moved one; and what a null's report says."""
    x, y = two_tables(draw, rows, 3, rng)
    run = partial(mercer.compare, x, time="at" not in x or None, n_resamples=RESAMPLES, rng=0)
    moved, null = run(y.assign(x0=y["x0"] + 3)), run(y)
    low, high = null.auc_interval or (0, 1)
    shift = (null.detectable_shift or np.nan) * pd.concat([x, y])["x0"].std()
    found = run(y.assign(x0=y["x0"] + shift)).differs if shift == shift else np.nan
    return any(one.name != "x0" for one in moved.changed), low <= 0.5 <= high, found


def reports(options):
    yield "rows", "names an unchanged column", "the AUC's interval covers", "finds the stated shift"
    for name, draw in chosen(DEPENDENT, options):
        yield name, *rates(partial(report, draw, options.rows[0]), options.draws)


def split_at_random(share, rows, rng):
    table = problems.autoregressive(0.9, 2 * rows, rng)
    table["time"] = pd.date_range("2024-01-01", periods=2 * rows, freq="h")
    is_first = rng.random(2 * rows) < share
    return table[is_first], table[~is_first]


def with_shift(draw, rng):
    x, y = draw(rng)
    return x, y.assign(x1=y["x1"] + 3 * y["x1"].std() * (1 / len(x) + 1 / len(y)) ** 0.5)


def loss(options):
    yield (
        "a shift in",
        *(f"{rows:,} rows{how}" for rows in options.rows for how in ("", ", by rows")),
    )
    draws = {
        name: partial(lambda *a: partial(two_tables, *a, 3), one)
        for name, one in INDEPENDENT.items()
        if one is not problems.counts
    }
    for share in 0.5, 0.1:
        draws[f"{share:.0%} of a series, at random"] = partial(partial, split_at_random, share)
    for name, of_rows in chosen(draws, options):
        trials = (partial(two_samples, partial(with_shift, of_rows(rows))) for rows in options.rows)
        yield name, *np.ravel([rates(trial, options.draws)[:2] for trial in trials])


def later_day(days, factor, options, draw):
    """One day against so many. It is the next, or with "later" any of the next 28."""
    every, gap = problems.flights(), draw % 28 * options.get("later", 0)
    start = draw * 11 % (len(every) - days - gap)
    before, today = pd.concat(every[start : start + days]), every[start + days + gap]
    if "groups" in options:
        before, today = (one.assign(time_hour=problems.local_dates(one)) for one in (before, today))
    today = today.assign(distance=today["distance"] * factor)
    result = mercer.compare(before, today, groups=options.get("groups"), n_resamples=999, rng=draw)
    status = result.gate(max_auc=0.6).status
    named = "distance" in [column.name for column in result.changed]
    return result.differs, result.approximate, named, status == "failed", status == "not judged"


def flights(options):
    yield (
        "a day of flights against",
        "differs",
        "approximate",
        "names distance",
        "fails",
        "not judged",
    )
    cases = {
        f"{name}, distance × {factor:,}": (days, factor, how)
        for name, days, how in [
            ("28 days", 28, {"later": 1}),
            ("14 days", 14, {}),
            ("14 named days", 14, {"groups": "time_hour:day"}),
        ]
        for factor in (1, 1.609, 1000)
    }
    for name, case in chosen(cases, options):
        yield name, *np.mean(list(pool().map(partial(later_day, *case), range(options.draws))), 0)


def two_variables(draw, rows, rng):
    """Three tests' rejections. The table's keys go with both x and y."""
    table = draw(rows, rng, 3).drop(columns="year", errors="ignore")
    x, y, z = table.drop(columns=["x1", "x2"]), table.drop(columns=["x0", "x2"]), table["x2"]
    ranking = mercer.dependence(table, rng=rng)
    return (
        mercer.independence_test(x, y, n_resamples=RESAMPLES, rng=rng).pvalue <= ALPHA,
        mercer.conditional_independence_test(x, y, z, rng=rng).pvalue <= ALPHA,
        any(link.pvalue <= ALPHA and link.y.startswith("x") for link in ranking),
    )


def dependence(options):
    tests = "independence", "conditional", "ranking"
    yield "no dependence in", *(f"{rows:,} rows, {test}" for rows in options.rows for test in tests)
    for name, draw in chosen(INDEPENDENT | DEPENDENT, options):
        if draw is not problems.sorted_by_a_column:
            trials = (partial(two_variables, draw, rows) for rows in options.rows)
            yield name, *np.ravel([rates(trial, options.draws) for trial in trials])


def linked(phi, rows, lengths, rng):
    """As `shifted`, for two series that have some of one in common."""
    x, y = problems.autoregressive(phi, rows, rng, 2).to_numpy().T
    moved = y + 3.5 * ((1 + phi**2) / (1 - phi**2) / rows) ** 0.5 * x
    cases = [
        (rows, None),
        *((rows // one * one, np.arange(rows // one * one) // one) for one in lengths),
    ]
    test = partial(mercer.independence_test, n_resamples=RESAMPLES, rng=0)
    return [
        test(x[:n], second[:n], groups=groups).pvalue <= ALPHA
        for second in (moved, y)
        for n, groups in cases
    ]


STUDIES = {one.__name__: one for one in (level, real, power, reports, loss, flights, dependence)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("draws", type=int)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000, 10_000])
    parser.add_argument("--width", type=int, default=problems.WIDTH)
    parser.add_argument("--only", default="", help="a pattern for the problems' names")
    options = parser.parse_args()
    for at, row in enumerate(STUDIES[options.study](options)):
        cells = [f"{one:.3f}" if isinstance(one, float) else str(one) for one in row]
        print(f"| {' | '.join(cells)} |", flush=True)
        if not at:
            print("|---|" + "--:|" * (len(cells) - 1))


if __name__ == "__main__":
    main()
