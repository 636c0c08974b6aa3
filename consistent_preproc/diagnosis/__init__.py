"""What a black box does to an image, worked out from its tensors. docs/diagnose.md gives the method."""

from .experiments import diagnose
from .recorded import diagnose_recorded, write_probes
from .result import Diagnosis

__all__ = ["Diagnosis", "diagnose", "diagnose_recorded", "write_probes"]
