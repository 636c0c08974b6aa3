"""Cases that are generated when the user's code is checked, and running that code on them.

A backend that has given a bundle's recorded bytes says what is right for each. docs/search.md gives the method.
"""

from .cases import Framing, GeneratedCase
from .folders import FolderSearch
from .functions import FunctionSearch
from .running import Answer, Outcome, Search
from .space import SearchOptions, Space

__all__ = [
    "Answer",
    "FolderSearch",
    "Framing",
    "FunctionSearch",
    "GeneratedCase",
    "Outcome",
    "Search",
    "SearchOptions",
    "Space",
]
