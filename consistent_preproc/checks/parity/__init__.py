"""check-parity: a model against the outputs recorded in a bundle."""

from .checking import check_parity, files_check
from .running import ModelResult, ParityOptions, check_models, comparator_for

__all__ = ["ModelResult", "ParityOptions", "check_models", "check_parity", "comparator_for", "files_check"]
