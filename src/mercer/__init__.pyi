from .embedding.feature_map import FeatureMap as FeatureMap
from .embedding.feature_map import feature_map as feature_map
from .embedding.interval import mmd2_interval as mmd2_interval
from .embedding.mean import Embedding as Embedding
from .embedding.mean import embed as embed
from .embedding.mean import witness as witness
from .embedding.mmd import mmd2 as mmd2
from .inference.mmd import mmd_test as mmd_test
from .inference.two_sample import two_sample_test as two_sample_test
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

__version__: str
