"""Kernel ridge regression. Each side fits, and predicts 100 rows."""

import numpy as np

import mercer
from benchmarks.speed import Race, Row, noise

BANDWIDTH, RIDGE = 20**0.5, 1e-5  # about the median distance, and the λ that validation picks
RBF = {"kernel": "rbf", "gamma": 0.5 / BANDWIDTH**2}


def signal(x):
    return np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2


def race(rows, columns, options, make_peer, tolerance=None):
    """Without a `tolerance`, the two fits differ by chance, and ours must be as accurate."""
    x, extra = noise(rows, columns, np.float64)
    y, new = signal(x) + extra[:, 0] / 3, extra[:100]

    def agree(ours, peer):
        apart, own, peers = (
            np.sqrt(np.mean(gap**2))
            for gap in (ours - peer, ours - signal(new), peer - signal(new))
        )
        return apart < tolerance if tolerance else own < 1.1 * peers

    ours = mercer.KernelRidge(mercer.Gaussian(BANDWIDTH), **options)
    return Race(
        lambda: ours.fit(x, y).predict(new), lambda: make_peer().fit(x, y).predict(new), agree
    )


def exact(rows, columns):
    def peer():
        from sklearn.kernel_ridge import KernelRidge

        return KernelRidge(alpha=rows * RIDGE, **RBF)

    return race(
        rows, columns, {"ridge": RIDGE, "landmarks": None, "fit_intercept": False}, peer, 1e-8
    )


def choosing(rows, columns):
    ridges = np.logspace(-9, 0, 10)

    def peer():
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV

        return GridSearchCV(KernelRidge(**RBF), {"alpha": rows * ridges}, cv=5)

    return race(
        rows, columns, {"ridge": ridges, "landmarks": None, "fit_intercept": False}, peer, 0.1
    )


def on_landmarks(rows, columns):
    def peer():
        from sklearn.kernel_approximation import Nystroem
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline

        return make_pipeline(
            Nystroem(n_components=1000, random_state=0, **RBF), Ridge(rows * RIDGE)
        )

    return race(rows, columns, {"ridge": RIDGE, "landmarks": 1000}, peer)


JOB = "`KernelRidge`"
ROWS = [
    Row(f"{JOB}, exact, fixed λ, float64", (8_000, 10), "scikit-learn", exact, 2),
    Row(f"{JOB}, choosing among 10 λ", (2_000, 10), "`GridSearchCV`, 5 folds", choosing, 5),
    Row(f"{JOB}, 1,000 landmarks", (200_000, 10), "`Nystroem` and `Ridge`", on_landmarks, 3, 800),
]
