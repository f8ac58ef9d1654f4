from . import torch as torch
from .comparison.compare import compare as compare
from .comparison.result import Comparison as Comparison
from .comparison.result import Gate as Gate
from .embedding.bags import split_bags as split_bags
from .embedding.feature_map import FeatureMap as FeatureMap
from .embedding.feature_map import feature_map as feature_map
from .embedding.hsic import hsic as hsic
from .embedding.interval import mmd2_interval as mmd2_interval
from .embedding.mean import Embedding as Embedding
from .embedding.mean import embed as embed
from .embedding.mean import witness as witness
from .embedding.mmd import mmd2 as mmd2
from .embedding.mmd import pairwise_mmd2 as pairwise_mmd2
from .features.loading import load_features as load_features
from .inference.causal_learn import register_causal_learn as register_causal_learn
from .inference.conditional.test import (
    conditional_independence_test as conditional_independence_test,
)
from .inference.hsic import hsic_test as hsic_test
from .inference.independence.test import independence_test as independence_test
from .inference.mmd import mmd_test as mmd_test
from .inference.ranking import dependence as dependence
from .inference.relative import relative_test as relative_test
from .inference.two_sample.test import two_sample_test as two_sample_test
from .kernels.base import Kernel as Kernel
from .kernels.check import check_kernel as check_kernel
from .kernels.formulas import Delta as Delta
from .kernels.formulas import Energy as Energy
from .kernels.formulas import Gaussian as Gaussian
from .kernels.formulas import Laplace as Laplace
from .kernels.formulas import Linear as Linear
from .kernels.formulas import Matern as Matern
from .kernels.formulas import MultiScale as MultiScale
from .kernels.formulas import Polynomial as Polynomial
from .kernels.formulas import Radial as Radial
from .kernels.formulas import RationalQuadratic as RationalQuadratic
from .learn.bag_features import MeanEmbeddingFeatures as MeanEmbeddingFeatures
from .learn.conditional import ConditionalEmbedding as ConditionalEmbedding
from .learn.distribution import DistributionClassifier as DistributionClassifier
from .learn.distribution import DistributionRegressor as DistributionRegressor
from .learn.kernel_ridge import KernelRidge as KernelRidge
from .scores.fid import fid as fid
from .scores.mmd import cmmd as cmmd
from .scores.mmd import kid as kid
from .scores.score import Score as Score
from .scores.statistics import FeatureStatistics as FeatureStatistics

__version__: str
