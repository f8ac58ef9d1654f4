"""y = x², where Pearson's correlation is 0; then a table's columns, ranked by dependence."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mercer

HERE = Path(__file__).parent

x = np.linspace(-1, 1, 201)
y = x**2
result = mercer.hsic_test(x, y, rng=0)
print(f"Pearson's correlation  {np.corrcoef(x, y)[0, 1]:z.2f}")
print(f"normalised HSIC        {mercer.hsic(x, y, normalize=True):.2f}, p = {result.pvalue}")
print(f"effect size            {mercer.independence_test(x, y, rng=0).effect_size:.2f}\n")

ranking = mercer.dependence(HERE / "data" / "penguins_2007.csv", rng=0)
print(ranking)

figure, panels = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
panels[0].scatter(x, y, s=5, color="#2563eb")
panels[0].set(xlabel="x", ylabel="y", title="Pearson's correlation is 0")
result.plot(ax=panels[1]).set(title="HSIC, and its permutations", xlabel="HSIC")
figure.savefig(HERE.parent / "docs" / "images" / "parabola.png", dpi=90)
ranking.plot()
plt.savefig(HERE.parent / "docs" / "images" / "dependence.png", dpi=80)
