"""check-parity: a model against the outputs recorded in a bundle."""

from .checking import check_parity, new_report
from .comparing import ParityOptions, comparator_for
from .running import ModelResult, check_models

__all__ = ["ModelResult", "ParityOptions", "check_models", "check_parity", "comparator_for", "new_report"]
