"""How well `MMDGenerator` does with its defaults: on mixtures, and on a table against a copula.

python -m benchmarks.simulations.generators [modes | adversarial | TABLE ...]
"""

import sys

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import norm, rankdata
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from mercer.data.open import open_data
from mercer.torch import MMDGenerator

SD = 0.05
ANGLES = np.arange(8) * np.pi / 4
RING = 2 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
GRID = 2.0 * np.mgrid[-2:3, -2:3].reshape(2, -1).T


def modes(name, centres, seeds, **options):
    """The share of samples within 4 sd of any mode, and within 4 sd of the rarest."""
    for seed in seeds:
        rng = np.random.default_rng(seed)
        data = rng.normal(centres[rng.integers(len(centres), size=5000)], SD)
        generator = MMDGenerator(random_state=seed, **options).fit(data)
        distances, nearest = KDTree(centres).query(generator.sample(10_000))
        shares = np.bincount(nearest[distances < 4 * SD], minlength=len(centres)) / len(nearest)
        steps = len(generator.history_.loss)
        print(
            f"| {name} | {seed} | {steps} | {shares.sum():.1%} | {shares.min():.1%} |", flush=True
        )


def gaussian_copula(rows, count, rng):
    """Each column's own values, tied together by the correlations of their normal scores."""
    scores = norm.ppf(rankdata(rows, axis=0) / (len(rows) + 1))
    drawn = norm.cdf(rng.multivariate_normal(scores[0] * 0, np.corrcoef(scores.T), count))
    return np.take_along_axis(np.sort(rows, axis=0), (drawn * len(rows)).astype(int), axis=0)


def forest_auc(made, real):
    labels = np.repeat([0, 1], [len(made), len(real)])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    forest = RandomForestClassifier(random_state=0)
    odds = cross_val_predict(
        forest, np.vstack([made, real]), labels, cv=folds, method="predict_proba"
    )
    return roc_auc_score(labels, odds[:, 1])


def table(path):
    """For a table with no blanks. Its duplicate rows go first, as they would pass for copies."""
    rng = np.random.default_rng(0)
    distinct = rng.permutation(np.unique(open_data([path]).values, axis=0))
    held_out, learned = np.split(distinct, [len(distinct) // 4])
    rivals = {
        "`MMDGenerator`": MMDGenerator(random_state=0).fit(learned).sample(len(held_out)),
        "Gaussian copula": gaussian_copula(learned, len(held_out), rng),
        "held-out real rows": held_out,
    }
    spread = learned.std(axis=0)
    tree = KDTree(learned / spread)
    print("| rows | a forest's AUC | copies | distance to the nearest training row: 5%, median |")
    print("|---|--:|--:|--:|")
    for name, made in rivals.items():
        distances, _ = tree.query(made / spread)
        auc = "" if made is held_out else f"{forest_auc(made, held_out):.3f}"
        near, median = np.quantile(distances, [0.05, 0.5])
        print(f"| {name} | {auc} | {(distances == 0).sum()} | {near:.2f}, {median:.2f} |")


if __name__ == "__main__":
    for job in sys.argv[1:] or ["modes", "adversarial"]:
        if job not in ("modes", "adversarial"):
            table(job)
            continue
        print(
            "| mixture | seed | steps | near a mode | on the rarest mode |\n|---|--:|--:|--:|--:|"
        )
        if job == "modes":
            modes("ring of 8", RING, range(5))
            modes("5 × 5 grid", GRID, range(2))
        else:
            modes("ring of 8, adversarial", RING, range(1), adversarial=True)
