"""Print a Markdown table of times: `python -m benchmarks.speed [--nearby] [AREA[:ROW] ...]`."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from benchmarks.speed import areas
from benchmarks.speed._measure import measure


def main(wanted, nearby):
    print("| job | size | peer | peer's time | our time | ratio | target | peak memory |")
    print("|---|---|---|--:|--:|--:|--:|--:|")
    all_met = True
    for choice in wanted or areas(__file__):
        area, _, only = choice.partition(":")
        rows = import_module(f"benchmarks.speed.{area}").ROWS
        for index in [int(only)] if only else range(len(rows)):
            for shape in rows[index].nearby() if nearby else [rows[index].shape]:
                # A process for each line, so that its peak memory is its own.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    line, met = pool.submit(measure, area, index, shape).result()
                print(line, flush=True)
                all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main([one for one in sys.argv[1:] if one != "--nearby"], "--nearby" in sys.argv))
