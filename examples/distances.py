"""Five distances between uniform(0, 1) and the same moved along, each estimated from samples."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mercer

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def histograms(x, y):
    return [np.histogram(sample, bins=80, range=(0, 4))[0] / len(sample) for sample in (x, y)]


DISTANCES = {
    "Kullback–Leibler": lambda x, y: stats.entropy(*histograms(x, y)),
    "total variation": lambda x, y: np.abs(np.subtract(*histograms(x, y))).sum() / 2,
    "Kolmogorov–Smirnov": lambda x, y: stats.ks_2samp(x, y).statistic,
    "Wasserstein": stats.wasserstein_distance,
    "MMD, Gaussian(1)": lambda x, y: (
        mercer.mmd2(x, y, kernel=mercer.Gaussian(1), estimator="biased") ** 0.5
    ),
}

x, y = np.random.default_rng(0).random((2, 1000))
shifts = np.linspace(0, 3, 31)
figure, panels = plt.subplots(1, 5, figsize=(11, 2.4), layout="constrained", sharey=True)
for panel, (name, distance) in zip(panels, DISTANCES.items(), strict=True):
    values = np.array([distance(x, y + shift) for shift in shifts])
    panel.plot(shifts, values, ".-", color="#2563eb")
    if np.isinf(values).any():
        panel.text(1.5, 1.5, "infinite after\nany shift", ha="center", va="center")
    panel.set(title=name, xlabel="shift", xlim=(-0.1, 3.1))
    print(f"{name:20} at a shift of 2: {values[20]:.2f}")
figure.savefig(IMAGES / "distances.png", dpi=90)
