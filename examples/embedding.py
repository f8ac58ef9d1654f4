"""Two samples, their mean embeddings, and the witness that shows where they differ."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mercer

IMAGES = Path(__file__).parents[1] / "docs" / "images"

rng = np.random.default_rng(0)
x = rng.normal(size=(600, 2))
y = np.concatenate([rng.normal(size=(500, 2)), rng.normal(1.5, 0.25, size=(100, 2))])
kernel = mercer.Gaussian(0.5)

figure, (means, line, plane) = plt.subplots(1, 3, figsize=(11, 3.1), layout="constrained")
grid = np.linspace(-3.5, 3.5, 200)
for name, sample, colour in (("μx", x, "#2563eb"), ("μy", y, "#ea580c")):
    means.plot(grid, mercer.embed(sample[:, 0], kernel)(grid), label=name, color=colour)
means.legend(frameon=False)
means.set(title="mean embeddings", xlabel="column 0")
mercer.witness(x[:, 0], y[:, 0], kernel=kernel).plot(ax=line).set_title(
    "their difference: the witness"
)
mercer.witness(x, y, kernel=kernel).plot(ax=plane).set_title("the witness over both columns")
figure.savefig(IMAGES / "embedding.png", dpi=90)
print(f"MMD² = {mercer.mmd2(x, y, kernel=kernel):.4f}")
