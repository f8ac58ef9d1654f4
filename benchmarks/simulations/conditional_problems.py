"""Rows of x, y and z. In the nulls x and y share their law given z, which is the hardest case."""

import numpy as np


def _additive(mean, width, noise=0.3, draw=None):
    def problem(rng, n):
        z = rng.normal(size=(n, width)) if draw is None else draw(rng, (n, width))
        return *(mean(z) + noise * rng.normal(size=(2, n))), z

    return problem


def _given(law, width):
    def problem(rng, n):
        z = rng.normal(size=(n, width))
        return law(rng, z), law(rng, z), z

    return problem


def _wave(z):
    return np.sin(2 * z[:, 0])


def _index(z):
    return z.sum(axis=1) / z.shape[1] ** 0.5


def _noise(rng, z):
    return rng.normal(size=len(z))


def _ratio(z):
    return z[:, 0] / z[:, 1]


def _post_nonlinear(rng, n):
    z = rng.normal(size=(n, 3))
    x, y = _index(z) + 0.5 * rng.normal(size=(2, n))
    return np.tanh(x), y**3, z


def _levels(rng, shape):
    return rng.integers(4, size=shape).astype(float)


def _skewed(rng, shape):
    return rng.lognormal(0, 2, shape)


def _mixed(rng, shape):
    return np.column_stack([_levels(rng, shape[0]), rng.normal(size=(shape[0], shape[1] - 1))])


def _coded(*counts, effect=1.0, label=np.positive, unbalanced=False, normal=1, law=np.add):
    """z is columns of codes and normal ones. Each code has an effect of its own, in no order."""

    def problem(rng, n):
        shares = [1 / np.arange(1, count + 1) ** unbalanced for count in counts]
        codes = [rng.choice(len(each), n, p=each / each.sum()) for each in shares]
        effects = sum(rng.normal(size=count)[own] for count, own in zip(counts, codes, strict=True))
        numbers = rng.normal(size=(n, normal))
        mean = effect * effects + numbers[:, :1].sum(axis=1)
        z = np.column_stack([*map(label, codes), numbers])
        return *law(mean, rng.normal(size=(2, n))), z

    return problem


def _cusp(z):
    return np.log(np.abs(z[:, 0]))


def _uniform(rng, shape):
    return rng.uniform(-2, 2, shape)


NULLS = {
    "sin(2 z₁)": _additive(_wave, 1),
    "sin(2 z₁), 3 irrelevant columns": _additive(_wave, 4),
    "sin(2 z₁), 10 irrelevant columns": _additive(_wave, 11),
    "post-nonlinear": _post_nonlinear,
    "heteroscedastic": _given(lambda r, z: _wave(z) + 0.4 * np.exp(z[:, 1] / 2) * _noise(r, z), 3),
    "Student's t₂ noise": _given(lambda r, z: _wave(z) + 0.3 * r.standard_t(2, len(z)), 3),
    "discrete z": _additive(lambda z: _wave(z) * z[:, 1], 2, draw=_levels),
    "mixed z": _additive(lambda z: np.sin(z[:, 0] + z[:, 1]), 3, draw=_mixed),
    "noise 0.05": _additive(_wave, 4, noise=0.05),
    "noise 2": _additive(_wave, 4, noise=2),
    "three relevant columns of 6": _additive(lambda z: np.sin(2 * z[:, :3]).sum(axis=1), 6),
    "z₁ z₂, of 5 columns": _additive(lambda z: z[:, 0] * z[:, 1], 5),
    "sin(z₁ z₂), of 3 columns": _additive(lambda z: np.sin(z[:, 0] * z[:, 1]), 3),
    "linear in 20 columns": _additive(_index, 20),
    "cosine of the sum of 5 columns": _additive(lambda z: np.cos(2 * _index(z)), 5),
    "a step": _additive(lambda z: 1.0 * (z[:, 0] > 0), 2),
    "linear in log-normal z": _additive(_index, 2, draw=lambda r, s: r.lognormal(size=s)),
    "spread alone follows z": _given(lambda r, z: np.exp(z[:, 0]) * _noise(r, z), 3),
    "Cauchy noise": _given(lambda r, z: z[:, 0] + r.standard_cauchy(len(z)), 2),
    "rare binary x and y": _given(lambda r, z: 1.0 * (z[:, 0] + _noise(r, z) > 2), 2),
    "counts": _given(lambda r, z: r.poisson(np.exp(1 + z[:, 0])), 2),
    "linear in very skewed z": _additive(_index, 2, draw=_skewed),
    "linear in the logarithms of such z": _additive(lambda z: _index(np.log(z)), 2, draw=_skewed),
    "linear in Student's t₂ z": _additive(_index, 3, draw=lambda r, s: r.standard_t(2, s)),
    "3 columns each in x and y": _given(
        lambda r, z: np.sin(2 * z) + 0.3 * r.normal(size=z.shape), 3
    ),
    "2 columns each, heteroscedastic": _given(
        lambda r, z: z + np.exp(z[:, :1] / 2) * r.normal(size=z.shape), 2
    ),
    "z₁ / z₂": _additive(_ratio, 2),
    "z₁ / z₂, 3 irrelevant columns": _additive(_ratio, 5),
    "z₁ / z₂, both uniform on [0, 1]": _additive(_ratio, 2, draw=lambda r, s: r.random(s)),
    "1 / (z₁ − z₂)": _additive(lambda z: 1 / (z[:, 0] - z[:, 1]), 3),
    "tan(z₁)": _additive(lambda z: np.tan(z[:, 0]), 1),
    "log |z₁|": _additive(_cusp, 2),
}

# The last two problems of each table were kept aside while the test's constants were chosen.
CODES = {
    "80 codes": _coded(80),
    "10 codes": _coded(10),
    "300 codes": _coded(300),
    "80 codes with weak effects": _coded(80, effect=0.25),
    "three columns of 15, 40 and 100 codes": _coded(15, 40, 100),
    "200 unbalanced codes, as scattered floats": _coded(
        200, unbalanced=True, label=lambda codes: codes**3 / 7
    ),
    "80 codes, binary x and y": _coded(80, law=lambda mean, noise: 1.0 * (mean > noise)),
    "150 codes, counts as x and y": _coded(
        150, effect=0.6, law=lambda mean, noise: np.floor(np.exp(1 + (mean + noise) / 2))
    ),
    "30 and 60 unbalanced codes, 4 normal columns": _coded(
        30, 60, effect=2, unbalanced=True, normal=4, label=lambda codes: codes * 7919 % 1009
    ),
}

ROUGH = {
    "log |z₁|": NULLS["log |z₁|"],
    "log |z₁ − 0.7| + z₂, of 5 columns": _additive(lambda z: _cusp(z - 0.7) + z[:, 1], 5),
    "1 / √|z₁ − 1|": _additive(lambda z: np.abs(z[:, 0] - 1) ** -0.5, 3),
    "a staircase, ⌊2 z₁⌋": _additive(lambda z: np.floor(2 * z[:, 0]), 2),
    "sin(20 z₁) + z₂, of 3 columns": _additive(lambda z: np.sin(20 * z[:, 0]) + z[:, 1], 3),
    "log |z₁ − z₂|": _additive(lambda z: _cusp(z - z[:, 1:]), 2),
    "a step around a circle": _additive(lambda z: 1.0 * ((z**2).sum(axis=1) < 1.4), 2),
    "a sawtooth, 2 (z₁ mod 0.8)": _additive(lambda z: 2 * (z[:, 0] % 0.8), 3, draw=_uniform),
    "log |z₁² − 1| + sin(2 z₂), noise 0.5": _additive(
        lambda z: _cusp(z**2 - 1) + np.sin(2 * z[:, 1]), 3, noise=0.5
    ),
}


def _alternative(link, strength, width=1, mean=_wave):
    """`link` gives y's noise from x's noise, its own and z. It weakens as the rows grow."""

    def problem(rng, n):
        z, (first, second) = rng.normal(size=(n, width)), rng.normal(size=(2, n))
        linked = link(strength / n**0.5, first, second, z)
        return mean(z) + 0.5 * first, mean(z) + 0.5 * linked, z

    return problem


def _line(a, first, second, z):
    return a * first + second


def _spread(a, first, second, z):
    return (1 + a * np.abs(first)) * second


def _shared_spread(rng, n):
    z, scale = rng.normal(size=(n, 1)), np.exp(1.8 / n**0.25 * rng.normal(size=n))
    return *(_wave(z) + 0.5 * scale * rng.normal(size=(2, n))), z


def _through(law, strength=4):
    """x and y are each `law` of z and a noise, and the noises are correlated."""

    def problem(rng, n):
        z, (first, second) = rng.normal(size=(n, 2)), rng.normal(size=(2, n))
        return law(z, first), law(z, strength / n**0.5 * first + second), z

    return problem


def _beside(null, strength, noise):
    """A null whose x and y, with this much noise of their own, gain a noise that they share."""

    def problem(rng, n):
        x, y, z = null(rng, n)
        shared = noise * (strength / n**0.5) ** 0.5 * rng.normal(size=n)
        return x + shared, y + shared, z

    return problem


def _counts(rng, shape):
    return np.column_stack([rng.poisson(6, shape[0]), rng.normal(size=shape[0])])


def _ages(rng, shape):
    return np.column_stack([rng.integers(18, 98, shape[0]), rng.normal(size=shape[0])])


ALTERNATIVES = {
    "linear": _alternative(_line, 2.8),
    "linear, with z linear in 2 columns": _alternative(_line, 2.8, 2, _index),
    "quadratic": _alternative(lambda a, first, second, z: a * first**2 + second, 3),
    "wavy": _alternative(lambda a, first, second, z: a * np.sin(3 * first) + second, 8),
    "y's spread follows x": _alternative(lambda a, first, second, z: np.exp(a * first) * second, 3),
    "y's spread follows x's size": _alternative(_spread, 10),
    "a shared spread": _shared_spread,
    "a slope whose sign follows z": _alternative(
        lambda a, first, second, z: a * first * z[:, 0] + second, 4
    ),
    "linear, and both spreads follow z": _through(lambda z, noise: np.exp(z[:, 0]) * noise),
    "linear in the logarithms": _through(lambda z, noise: np.exp(z[:, 0] + noise)),
    "linear, beside z₁ / z₂": _through(lambda z, noise: _ratio(z) + 0.3 * noise, strength=6),
}

# The strengths are such that a loss of power would show.
BESIDE = {
    "linear, given a count": _beside(_additive(_index, 2, draw=_counts), 4, 0.3),
    "linear, given an age in years": _beside(
        _additive(lambda z: np.sin(z[:, 0] / 15) + z[:, 1], 2, draw=_ages), 4, 0.3
    ),
    "linear, given 80 codes": _beside(_coded(80), 6, 1),
    "linear, beside log |z₁|": _beside(_additive(_cusp, 2), 5, 0.3),
}
