"""The rules of docs/architecture.md."""

import ast
import inspect

from support import ROOT

import consistent_preproc as cp

PACKAGE = ROOT / "consistent_preproc"
LAYERS = [
    "__init__ __main__",
    "cli testing",
    "views",
    "exporting training importers",
    "verification",
    "checks",
    "results",
    "loading",
    "bundle",
    "presets functions",
    "pipeline torch_transform",
    "backends batching geometry difference",
    "graph",
    "inputs probes models",
    "plan",
    "spec",
    "jsontext tensorfiles ranks torch_modules",
    "files extras environment",
    "bounds",
    "errors version _native",
]
# Pipeline.to_onnx is a convenience on the public class, and imports what it needs when it is called.
EXCEPTIONS = {("pipeline", "exporting")}


def imports():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    yield parts[0], name.partition(".")[0]


def test_imports_point_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    assert {(user, used) for user, used in imports() if depth[user] > depth[used]} == EXCEPTIONS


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
