"""What a difference in preprocessing costs on a data set."""

from .result import Audit
from .survey import audit

__all__ = ["Audit", "audit"]
