"""Golden bundles: a folder of inputs with the results that they must give. docs/bundle.md defines the format."""

from .manifest import Case, Manifest, ModelRecord, Tolerance
from .reading import Bundle, shipped_bundles

__all__ = ["Bundle", "Case", "Manifest", "ModelRecord", "Tolerance", "shipped_bundles"]
