"""The compiled extension."""

from ..errors import UnavailableError, first_line
from .extras import HOW_TO_GET_NATIVE

try:
    from .. import _native as core
except ImportError as error:
    problem = f"the native backend is not built ({first_line(error)}), and the cuda backend is part of it"
    raise UnavailableError(problem, HOW_TO_GET_NATIVE) from error

__all__ = ["core"]
