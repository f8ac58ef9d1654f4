"""Which moments each kernel sees: two samples with equal means and variances, but opposite skew."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mercer

IMAGES = Path(__file__).parents[1] / "docs" / "images"

rng = np.random.default_rng(0)
x = (rng.gamma(4, size=1000) - 4) / 2
y = (4 - rng.gamma(4, size=1000)) / 2

kernels = {
    "Polynomial(2)": mercer.Polynomial(2),
    "Polynomial(3)": mercer.Polynomial(3),
    "Gaussian()": mercer.Gaussian(),
}
figure, panels = plt.subplots(1, 4, figsize=(11, 2.6), layout="constrained")
panels[0].hist([x, y], bins=40, histtype="step", color=["#2563eb", "#ea580c"])
panels[0].set(title="the samples", yticks=[])
for panel, (name, kernel) in zip(panels[1:], kernels.items(), strict=True):
    result = mercer.mmd_test(x, y, kernel=kernel, rng=0)
    print(f"{name:14} p = {result.pvalue:.3f}")
    result.plot(ax=panel).set(title=name, yticks=[], ylabel="")
figure.savefig(IMAGES / "moments.png", dpi=90)
