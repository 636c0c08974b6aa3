"""The compiled extension."""

from ..errors import UnavailableError, first_line

try:
    from .. import _native as core
except ImportError as error:
    problem = f"the native backend is not built ({first_line(error)}), and the cuda backend is part of it"
    advice = "install a C compiler and Python's headers, then install consistent-preproc again"
    raise UnavailableError(problem, advice) from error

__all__ = ["core"]
