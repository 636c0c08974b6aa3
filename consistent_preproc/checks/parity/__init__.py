"""check-parity: a model against the outputs recorded in a bundle."""

from .checking import check_parity, new_report
from .running import ModelResult, ParityOptions, check_models, comparator_for

__all__ = ["ModelResult", "ParityOptions", "check_models", "check_parity", "comparator_for", "new_report"]
