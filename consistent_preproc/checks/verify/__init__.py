"""verify-golden: this machine, or the user's own code, against a bundle."""

from .checking import verify, verify_shipped
from .inputs import write_inputs

__all__ = ["verify", "verify_shipped", "write_inputs"]
