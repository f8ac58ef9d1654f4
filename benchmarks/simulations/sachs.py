"""PC on the protein data of Sachs et al. (2005), against their consensus graph.

The files are those of github.com/cmu-phil/example-causal-datasets: a tab-separated table, and a
graph in Tetrad's text format. KCI takes seconds for each of some hundreds of tests.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.PC import pc

import mercer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--graph", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--tests", nargs="+", default=["mercer", "kci"])
    options = parser.parse_args()

    truth = {frozenset(edge) for edge in re.findall(r"(\w+) --> (\w+)", options.graph.read_text())}
    names = sorted(frozenset().union(*truth))
    table = pd.read_csv(options.data, sep="\t")[names].to_numpy()
    rows = table[np.random.default_rng(0).choice(len(table), options.rows, replace=False)]
    mercer.register_causal_learn()
    print("| test | edges found | of them in the consensus | F1 | tests | processor time |")
    print("|---|---|---|---|---|---|")
    for test in options.tests:
        start = time.process_time()
        search = pc(rows, indep_test=test, show_progress=False)
        seconds = time.process_time() - start
        found = {frozenset((names[a], names[b])) for a, b in np.argwhere(search.G.graph)}
        right, tests = len(found & truth), sum(";" in key for key in search.test.pvalue_cache)
        f1 = 2 * right / (len(found) + len(truth))
        print(
            f"| {test} | {len(found)} | {right} | {f1:.2f} | {tests} | {seconds:.0f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
