"""What a black box does to an image, worked out from its tensors. docs/diagnose.md gives the method."""

from .conclusion import Diagnosis
from .diagnosing import diagnose, diagnose_recorded, write_probes

__all__ = ["Diagnosis", "diagnose", "diagnose_recorded", "write_probes"]
