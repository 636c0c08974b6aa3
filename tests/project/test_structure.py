"""The rules of docs/architecture.md."""

import ast
import collections
import importlib.util
import inspect
import re

import graphlib
import pytest
from helpers import ROOT

import consistent_preproc as cp

PACKAGE = ROOT / "consistent_preproc"
MANUAL = (ROOT / "docs/architecture.md").read_text()
LAYOUT = MANUAL.partition("## Layout")[2].partition("\n## ")[0]
LAYERS = [re.findall(r"`(\w+)", names) for names in re.findall(r"^\| (`.*?) \|", LAYOUT, re.MULTILINE)]
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path.read_text() for path in PACKAGE.rglob("*.py")
}


def imports(sources):
    """For each module the modules that it imports anywhere: also inside functions, and only for type checking."""
    found = {}
    for module, text in sources.items():
        found[module] = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.level:
                package = f"top.{module}".rpartition(".")[0]
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    names = (f"{base}.{alias.name}", f"{base}.{alias.name}.__init__", base, f"{base}.__init__")
                    names = [name[len("top.") :] for name in names]
                    found[module].add(next(name for name in names if name in sources or name == "_native"))
    return found


def circle_in(sources):
    try:
        graphlib.TopologicalSorter(imports(sources)).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_imports_point_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    pairs = {(user.split(".")[0], one.split(".")[0]) for user, used in imports(SOURCES).items() for one in used}
    assert [(user, used) for user, used in pairs if user != used and depth[user] >= depth[used]] == []


def test_every_file_that_the_manual_names_exists():
    paths = re.findall(r"`([\w/]+(?:/|\.\w{1,3}))`", MANUAL)
    paths.remove("preproc_spec.c")  # which export-c writes
    folders = ROOT, PACKAGE, PACKAGE / "csrc/core"
    assert len(paths) > 50
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_there_is_no_import_circle():
    assert circle_in(SOURCES) is None


@pytest.mark.parametrize(
    "back", ["from .a import x", "def f():\n from . import a", "if TYPE_CHECKING:\n from ..plan.a import x"]
)
def test_a_planted_circle_is_found(back):
    assert set(circle_in({"plan.a": "from .b import y", "plan.b": back})) == {"plan.a", "plan.b"}


def test_no_folder_holds_too_much():
    lines = collections.Counter()
    for module, text in SOURCES.items():
        lines[module.split(".")[0]] += text.count("\n")
    assert max(lines.values()) < lines.total() / 4
    assert len(list(PACKAGE.glob("*.py"))) <= 8


def test_options_are_keyword_only():
    allowed = {("diagnose", "expected"), ("diagnose_recorded", "expected"), ("write_probes", "expected")}
    functions = [function for name in cp.__all__ if inspect.isfunction(function := getattr(cp, name))]
    optional = {
        (function.__name__, name)
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.default is not parameter.empty
    }
    assert optional == {*allowed, ("from_mmengine", "data_preprocessor")}
