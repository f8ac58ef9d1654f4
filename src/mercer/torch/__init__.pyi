from .generator import MMDGenerator as MMDGenerator
from .losses import HSICLoss as HSICLoss
from .losses import MMDLoss as MMDLoss
from .metrics import CMMD as CMMD
from .metrics import FID as FID
from .metrics import KID as KID
