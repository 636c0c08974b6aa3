"""What an importer tells the rest of the package about itself."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, Sequence

from ..errors import choice
from ..pipeline import Pipeline


class Importer(NamedTuple):
    """`init` gets the option --from-NAME, whose text `arguments` turns into the positional arguments of `function`."""

    name: str
    function: Callable[..., Pipeline]
    metavar: str
    help: str
    arguments: Callable[[str], Sequence[Any]] = lambda text: [text]

    def from_text(self, text: str, options: dict[str, Any]) -> Pipeline:
        arguments = self.arguments(text)
        for option in options:
            choice("option", option, list(inspect.signature(self.function).parameters)[len(arguments) :])
        return self.function(*arguments, **options)
