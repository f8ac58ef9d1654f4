"""The estimators and the generator, against scikit-learn, dense NumPy or plain PyTorch."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import linalg
from sklearn import decomposition, kernel_ridge, linear_model
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

import mercer
from benchmarks.speed import Race
from mercer.torch import MMDGenerator

RIDGE, RIDGES = 1e-3, np.logspace(-6, 1, 10)
FORMS = {
    "float32": np.float32,
    "integers": lambda x: (2 * x).round().astype(int),
    "Fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "pandas": lambda x: pd.DataFrame(x).add_prefix("x"),
    "tensor": torch.from_numpy,
}
KERNELS = [
    (mercer.Laplace(10.0), {"kernel": "laplacian", "gamma": 0.1}),
    (mercer.Polynomial(), {"kernel": "poly"}),
    (mercer.Linear(), {"kernel": "linear"}),
    (mercer.Matern(4.0), None),
    (mercer.RationalQuadratic(4.0), None),
    (mercer.Energy(), None),
    (mercer.MultiScale([1, 2, 4, 8]), None),
    (mercer.Delta(), None),
    (mercer.Gaussian(4.0) + mercer.Linear(), None),
]


@cache
def data(rows, columns, outputs=1):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    y = np.sin(x[:, :1] + np.arange(outputs)) + rng.normal(0, 0.3, (rows, outputs))
    return x, y if outputs > 1 else y[:, 0]


def gaussian(columns):
    return mercer.Gaussian(columns**0.5), {"kernel": "rbf", "gamma": 0.5 / columns}


def near(tolerance):
    return lambda ours, peer: np.sqrt(np.mean((ours - peer) ** 2)) < tolerance


def fitting(ours, peer, shape, form=np.asarray, tolerance=1e-3):
    """Each side fits, and predicts 100 rows."""
    inputs = cache(lambda: (form(data(*shape)[0]), data(*shape)[1]))

    def side(model):
        return model and (lambda: model.fit(*inputs()).predict(inputs()[0][:100]))

    return Race(side(ours), side(peer), peer and near(tolerance))


def calling(fit, method, *arguments):
    """A method of a model that is fitted once, when first needed."""
    model = cache(fit)
    return lambda: getattr(model(), method)(*(one() if callable(one) else one for one in arguments))


def exact(rows, kernel, theirs):
    ours = mercer.KernelRidge(kernel, ridge=RIDGE, landmarks=None, fit_intercept=False)
    return ours, theirs and kernel_ridge.KernelRidge(alpha=rows * RIDGE, **theirs)


def regressions():
    for shape in [(20, 1), (300, 10), (2000, 1), (2000, 100), (200, 4096), (2000, 4096),
                  (2000, 10, 500)]:  # fmt: skip
        models = exact(shape[0], *gaussian(shape[1]))
        yield f"KernelRidge exact {shape}", fitting(*models, shape)
        fits = [partial(lambda one, shape: one.fit(*data(*shape)), one, shape) for one in models]
        new = partial(lambda shape: data(min(20_000, 8_000_000 // shape[1]), shape[1])[0], shape)
        sides = (calling(fit, "predict", new) for fit in fits)
        yield f"KernelRidge predict {shape}", Race(*sides, near(1e-6))
    for shape in (1500, 20), (400, 2000):
        for name, form in FORMS.items():
            models = exact(shape[0], *gaussian(shape[1]))
            yield f"KernelRidge exact {shape} {name}", fitting(*models, shape, form)
    for kernel, theirs in KERNELS:
        yield f"KernelRidge exact {kernel}", fitting(*exact(1500, kernel, theirs), (1500, 10))
    for shape in (1000, 10), (200_000, 10), (5000, 500), (300, 4096), (1000, 50, 300):
        ours = mercer.KernelRidge(mercer.Linear(), ridge=RIDGES)
        peer = linear_model.RidgeCV(shape[0] * RIDGES)
        yield f"KernelRidge linear, choosing {shape}", fitting(ours, peer, shape, tolerance=0.2)
    for shape, count in [((200_000, 1), 100), ((200_000, 10), 100), ((20_000, 10, 200), 300),
                         ((10_000, 1000), 300), ((3000, 10), 1000)]:  # fmt: skip
        kernel, theirs = gaussian(shape[1])
        ours = mercer.KernelRidge(kernel, ridge=RIDGE, landmarks=count)
        features = Nystroem(n_components=count, random_state=0, **theirs)
        peer = make_pipeline(features, linear_model.Ridge(shape[0] * RIDGE))
        for name in ["float64", "float32", "integers"][: 3 if shape == (200_000, 10) else 1]:
            race = fitting(ours, peer, shape, FORMS.get(name, np.asarray), 0.3)
            yield f"KernelRidge {count} landmarks {shape} {name}", race


def defaults():
    for estimator in mercer.KernelRidge, mercer.ConditionalEmbedding:
        for shape in [(20, 1), (200, 5), (2000, 5), (20_000, 5), (200_000, 1), (200, 4096),
                      (2000, 400), (1000, 5, 200)]:  # fmt: skip
            yield f"{estimator.__name__} defaults {shape}", fitting(estimator(), None, shape)


def conditionals():
    for rows, points in (20, 20), (200, 20_000), (2000, 2000), (2000, 20_000), (20_000, 2000):
        (x, y), new, (kernel, theirs) = data(rows, 3), data(points, 3)[0], gaussian(3)
        fit = cache(partial(mercer.ConditionalEmbedding(kernel, ridge=RIDGE).fit, x, y))

        def dense(x=x, new=new, gamma=theirs["gamma"]):
            system = rbf_kernel(x, gamma=gamma) + len(x) * RIDGE * np.eye(len(x))
            return linalg.cho_solve(linalg.cho_factor(system), rbf_kernel(x, new, gamma)).T

        size, peer = f"{rows} rows at {points}", dense if rows <= 2000 else None
        yield f"weights {size}", Race(calling(fit, "weights", new), peer, peer and near(1e-8))
        yield f"expect {size}", Race(calling(fit, "expect", lambda: np.sin, new))
        yield f"quantile {size}", Race(calling(fit, "quantile", new, [0.05, 0.5, 0.95]))
        yield f"sample {size}", Race(calling(fit, "sample", new, 100))
        yield f"embedding {size}", Race(calling(fit, "embedding", new[0]))


def dense_features(bags, columns):
    rows = np.concatenate(bags)
    features = Nystroem(n_components=min(512, len(rows)), random_state=0, **gaussian(columns)[1])
    return np.add.reduceat(features.fit_transform(rows), range(0, len(rows), len(bags[0])))


def learning_on_bags():
    for count, size, columns in [(20, 5, 1), (300, 100, 5), (3000, 100, 5), (30_000, 3, 2),
                                 (6, 30_000, 5), (100, 30, 2000)]:  # fmt: skip
        bags = list(data(count * size, columns)[0].reshape(count, size, columns))
        y, label = np.arange(count) % 2, f"{count} bags of {size} × {columns}"
        ours = partial(mercer.MeanEmbeddingFeatures(gaussian(columns)[0]).fit_transform, bags)
        yield f"MeanEmbeddingFeatures {label}", Race(ours, partial(dense_features, bags, columns))
        for model in mercer.DistributionRegressor(), mercer.DistributionClassifier():
            yield f"{type(model).__name__} fit {label}", Race(partial(model.fit, bags, y))
        yield f"predict {label}", Race(calling(partial(model.fit, bags, y), "predict", bags))
    for rows, count in (20, 4), (200_000, 10), (20_000, 2000), (200_000, 20_000):
        table = FORMS["pandas"](data(rows, 5)[0]).assign(bag=np.arange(rows) % count)
        ours = partial(mercer.split_bags, table, "bag")
        peer = partial(lambda t: [bag for _, bag in t.iloc[:, :-1].groupby(t.bag)], table)
        yield f"split_bags {rows} rows in {count}", Race(ours, peer)
        features = mercer.MeanEmbeddingFeatures(landmarks=16)
        yield (
            f"tables as bags, {rows} rows in {count}",
            Race(calling(lambda f=features: f, "fit", cache(ours))),
        )


def feature_maps():
    for shape in (20, 1), (1000, 10), (200_000, 10), (1000, 4096):
        x, (kernel, theirs) = data(*shape)[0], gaussian(shape[1])
        pca = decomposition.KernelPCA(min(100, len(x) - 1), **theirs)
        ours = partial(lambda kernel, x: mercer.feature_map(kernel, x)(x), kernel, x)
        peer = partial(lambda pca, x: pca.fit(x[:1024]).transform(x[:50_000]), pca, x)
        yield f"feature_map {shape}", Race(ours, peer if len(x) <= 50_000 else None)


def generators():
    file = Path(tempfile.gettempdir()) / "mercer-sweep.safetensors"
    for shape, form in [((20, 1), "float32"), ((20_000, 10), "pandas"), ((200_000, 10), "tensor"),
                        ((200_000, 10), "integers"), ((500, 400), "Fortran"),
                        ((500, 4096), "float32")]:  # fmt: skip
        rows, label = FORMS[form](data(*shape)[0]), f"{shape} {form}"
        fit = partial(MMDGenerator(max_steps=20, random_state=0).fit, rows)
        yield f"MMDGenerator 20 steps {label}", Race(fit)
        fit = cache(fit)
        yield f"MMDGenerator sample {label}", Race(calling(fit, "sample", shape[0]))
        yield f"MMDGenerator save {label}", Race(calling(fit, "save", file))
        yield f"MMDGenerator load {label}", Race(partial(MMDGenerator.load, file))


def cases():
    for part in regressions, defaults, conditionals, learning_on_bags, feature_maps, generators:
        yield from part()
