"""Modules under the names that they had in the first release. A pickle names each class by its module."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "consistent_preproc"
NEW_NAMES = {
    "bounds": "_support.bounds",
    "checks": "results",
    "checks.auditing": "auditing",
    "checks.auditing.result": "auditing.result",
    "checks.diagnosis": "diagnosis",
    "checks.diagnosis.result": "diagnosis.result",
    "checks.report": "results.report",
    "checks.runs": "runs.comparing",
    "difference": "results.distance",
    "geometry": "plan.geometry",
}


class _OldNames:
    """Python's import system asks this only for a module that it has not found. It costs nothing until then."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old_name = name.partition(".")
        if package != _PACKAGE or old_name not in NEW_NAMES:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]  # importlib.abc is slow to import

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        current = importlib.import_module(f"{_PACKAGE}.{NEW_NAMES[module.__name__.partition('.')[2]]}")
        vars(module).update({name: value for name, value in vars(current).items() if not name.startswith("__")})


def install() -> None:
    sys.meta_path.append(_OldNames())
