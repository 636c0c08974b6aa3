"""A detector whose crops feed a classifier."""

from .application import FrameResult
from .checking import verify_stages
from .crops import Crops

__all__ = ["Crops", "FrameResult", "verify_stages"]
