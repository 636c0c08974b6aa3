"""The one catalogue of the ways in which a port of a spec goes wrong, and the images on which they show.

A mistake in a spec's steps is a `StepMistake`, which can be compared with the spec at thousands of sizes without
touching a pixel. Any other is a `Mistake`, which is acted out on an image. Bundles choose their cases by the
catalogue, `diagnose` tries it on a candidate's tensors, and `audit` measures what it costs.
"""

from .base import Mistake, Source
from .moves import StepMistake, Steps, steps_for
from .search import SizeSearch, search_sizes
from .steps import mistakes_in

__all__ = ["Mistake", "SizeSearch", "Source", "StepMistake", "Steps", "mistakes_in", "search_sizes", "steps_for"]
