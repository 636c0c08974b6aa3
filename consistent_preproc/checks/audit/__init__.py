"""What other preprocessing, or a converted model, costs on a data set."""

from .checking import audit
from .result import Audit

__all__ = ["Audit", "audit"]
