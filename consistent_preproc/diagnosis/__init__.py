"""What a black box does to an image, worked out from its tensors. docs/diagnose.md gives the method."""

from .of_folder import diagnose_recorded, write_probes
from .of_function import diagnose
from .result import Diagnosis

__all__ = ["Diagnosis", "diagnose", "diagnose_recorded", "write_probes"]
