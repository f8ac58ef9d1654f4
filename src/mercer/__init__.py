"""Mercer compares distributions by turning each into a vector, its kernel mean embedding.

Start with `compare(a, b)`: do two tables differ, by how much, and where?
"""

lazy from mercer import torch as torch
lazy from mercer.comparison.compare import compare
lazy from mercer.comparison.result import Comparison, Gate
lazy from mercer.embedding.bags import split_bags
lazy from mercer.embedding.feature_map import FeatureMap, feature_map
lazy from mercer.embedding.hsic import hsic
lazy from mercer.embedding.interval import mmd2_interval
lazy from mercer.embedding.mean import Embedding, embed, witness
lazy from mercer.embedding.mmd import mmd2, pairwise_mmd2
lazy from mercer.features.loading import load_features
lazy from mercer.inference.causal_learn import register_causal_learn
lazy from mercer.inference.conditional.test import conditional_independence_test
lazy from mercer.inference.hsic import hsic_test
lazy from mercer.inference.independence.test import independence_test
lazy from mercer.inference.mmd import mmd_test
lazy from mercer.inference.ranking import dependence
lazy from mercer.inference.relative import relative_test
lazy from mercer.inference.two_sample.test import two_sample_test
lazy from mercer.kernels.base import Kernel
lazy from mercer.kernels.check import check_kernel
lazy from mercer.kernels.formulas import (
    Delta,
    Energy,
    Gaussian,
    Laplace,
    Linear,
    Matern,
    MultiScale,
    Polynomial,
    Radial,
    RationalQuadratic,
)
lazy from mercer.learn.bag_features import MeanEmbeddingFeatures
lazy from mercer.learn.conditional import ConditionalEmbedding
lazy from mercer.learn.distribution import DistributionClassifier, DistributionRegressor
lazy from mercer.learn.kernel_ridge import KernelRidge
lazy from mercer.scores.fid import fid
lazy from mercer.scores.mmd import cmmd, kid
lazy from mercer.scores.score import Score
lazy from mercer.scores.statistics import FeatureStatistics

__version__ = "0.2.0"

# Without `torch`, since `import *` and `help` must work without that extra.
__all__ = [
    "Comparison",
    "ConditionalEmbedding",
    "Delta",
    "DistributionClassifier",
    "DistributionRegressor",
    "Embedding",
    "Energy",
    "FeatureMap",
    "FeatureStatistics",
    "Gate",
    "Gaussian",
    "Kernel",
    "KernelRidge",
    "Laplace",
    "Linear",
    "Matern",
    "MeanEmbeddingFeatures",
    "MultiScale",
    "Polynomial",
    "Radial",
    "RationalQuadratic",
    "Score",
    "check_kernel",
    "cmmd",
    "compare",
    "conditional_independence_test",
    "dependence",
    "embed",
    "feature_map",
    "fid",
    "hsic",
    "hsic_test",
    "independence_test",
    "kid",
    "load_features",
    "mmd2",
    "mmd2_interval",
    "mmd_test",
    "pairwise_mmd2",
    "register_causal_learn",
    "relative_test",
    "split_bags",
    "two_sample_test",
    "witness",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
