"""compare-bundles: what changed from one bundle to the next."""

from .comparing import BundleComparison, compare_bundles

__all__ = ["BundleComparison", "compare_bundles"]
