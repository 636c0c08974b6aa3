"""A model against the outputs recorded in a bundle."""

from .checking import Parity, check_parity, files_check

__all__ = ["Parity", "check_parity", "files_check"]
