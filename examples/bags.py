"""Every bag has mean 0 and variance 1, yet its embedding gives its skewness away."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mercer

IMAGES = Path(__file__).parents[1] / "docs" / "images"

rng = np.random.default_rng(0)
skews = rng.uniform(-2, 2, 400)
bags = [np.sign(skew) * rng.gamma(4 / skew**2, size=500) for skew in skews]
bags = [(bag - bag.mean()) / bag.std() for bag in bags]

model = mercer.DistributionRegressor().fit(bags[:300], skews[:300])
score = model.score(bags[300:], skews[300:])
print(f"R² on 100 new bags: {score:.3f}")

figure, (shapes, fit) = plt.subplots(1, 2, figsize=(8.5, 3.2), layout="constrained")
for wanted, colour in ((-1.8, "#2563eb"), (0, "#94a3b8"), (1.8, "#ea580c")):
    at = np.abs(skews - wanted).argmin()
    label = f"skewness {skews[at]:z.1f}"
    shapes.hist(bags[at], np.linspace(-4, 4, 33), color=colour, alpha=0.6, label=label)
shapes.legend(frameon=False, fontsize="small", loc="upper left")
shapes.set(title="three bags", xlabel="value", ylabel="rows")
fit.axline((0, 0), slope=1, color="#94a3b8", zorder=0)
fit.scatter(skews[300:], model.predict(bags[300:]), s=10, color="#2563eb")
fit.set(title=f"new bags: R² = {score:.2f}", xlabel="skewness", ylabel="predicted")
figure.savefig(IMAGES / "bags.png", dpi=90)
