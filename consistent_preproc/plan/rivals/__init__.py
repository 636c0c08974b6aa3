"""A spec's rivals, the ways in which ports of it go wrong, and the source sizes on which each one shows.

Bundles choose their cases by this list, importers their probes, and diagnose its questions and its suspects.
"""

from .catalogue import rivals_of
from .moves import Rival, Steps, steps_for
from .search import Separation, separate

__all__ = ["Rival", "Separation", "Steps", "rivals_of", "separate", "steps_for"]
