"""What other preprocessing, or a converted model, costs on a data set."""

from .result import Audit
from .running import audit

__all__ = ["Audit", "audit"]
