"""Two rings that no line separates have different means in a kernel's feature space."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mercer

IMAGES = Path(__file__).parents[1] / "docs" / "images"

rng = np.random.default_rng(0)
angles = rng.uniform(0, 2 * np.pi, size=(2, 300, 1))
radii = rng.normal([[[1.0]], [[2.0]]], 0.12, size=angles.shape)
inner, outer = radii * np.concatenate([np.cos(angles), np.sin(angles)], axis=2)
both = np.concatenate([inner, outer])

figure, (plain, lifted, spectrum) = plt.subplots(1, 3, figsize=(11, 3.1), layout="constrained")
phi = mercer.feature_map(mercer.Gaussian(1.0), both, rank=2)
for ring, colour in ((inner, "#2563eb"), (outer, "#ea580c")):
    for panel, points in ((plain, ring), (lifted, phi(ring))):
        panel.scatter(*points.T, s=4, color=colour, alpha=0.5)
        panel.scatter(*points.mean(axis=0), s=130, color=colour, marker="X", edgecolor="black")
plain.set(title="the rows: equal means", aspect="equal")
lifted.set(title="two features of Gaussian(1): distinct means")

for kernel in (mercer.Polynomial(2), mercer.Gaussian(1.0), mercer.Laplace(1.0)):
    eigenvalues = mercer.feature_map(kernel, both, rank=60).eigenvalues
    spectrum.semilogy(eigenvalues, ".", label=type(kernel).__name__)
    print(f"{kernel}: {len(eigenvalues)} of 60 features")
spectrum.legend(frameon=False)
spectrum.set(title="Mercer's eigenvalues", xlabel="feature")
figure.savefig(IMAGES / "kernel_trick.png", dpi=90)
