"""verify-golden: this machine, or the user's own code, against a bundle."""

from .golden import verify
from .handover import write_inputs

__all__ = ["verify", "write_inputs"]
