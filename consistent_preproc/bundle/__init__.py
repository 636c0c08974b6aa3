"""Golden bundles: a folder of inputs with the results that they must give. docs/bundle-format.md defines the format."""

from .manifest import Case, Manifest
from .reading import Bundle, shipped_bundles

__all__ = ["Bundle", "Case", "Manifest", "shipped_bundles"]
