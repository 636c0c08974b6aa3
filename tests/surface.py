"""What outside programs are written against: names, parameters and flags, in a form that a release can store."""

import ast
import importlib
import inspect
import pkgutil
import textwrap

import typer

import consistent_preproc as cp
from consistent_preproc import testing, training
from consistent_preproc.cli import _whole_app

# Programs get these from functions, and never import them, so they may move from module to module.
RETURNED = ("Check", "Difference", "Distance", "Draw", "Export", "Finding", "Flagged", "Limits", "Outcome")
RETURNED += ("Pictures", "RunComparison", "Share", "TorchTransform")
SPECIAL_METHODS = ("__call__", "__enter__", "__getitem__", "__iter__", "__len__")
COMMANDS = typer.main.get_command(_whole_app()).commands


def surface():
    """Every public name, with its parameters if it can be called."""
    found = {}
    for name, value in {**importable(), **returned()}.items():
        found[name] = parameters_of(value)
        if inspect.isclass(value):
            found.update({f"{name}.{member}": parameters for member, parameters in members_of(value)})
    for name, command in COMMANDS.items():
        found[f"$ {name}"] = list(flags_of(command))
    return found


def importable():
    modules = {"cp": cp, "cp.spec": cp.spec, "cp.training": training}
    names = {f"{path}.{name}": getattr(module, name) for path, module in modules.items() for name in module.__all__}
    return {**names, "cp.testing.assert_golden": testing.assert_golden}


def returned():
    paths = [module.name for module in pkgutil.walk_packages(cp.__path__, f"{cp.__name__}.")]
    modules = [importlib.import_module(path) for path in paths if not path.endswith("__main__")]
    return {name: vars(module)[name] for module in modules for name in RETURNED if is_ours(vars(module).get(name))}


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith(cp.__name__)


def members_of(cls):
    names = {*getattr(cls, "model_fields", ()), *getattr(cls, "__dataclass_fields__", ())}
    for base in filter(is_ours, cls.__mro__):
        names.update(vars(base), assigned_to_self(base))
    for name in sorted(names):
        if name in SPECIAL_METHODS or not name.startswith(("_", "model_config", "model_post_init")):
            yield name, parameters_of(getattr(cls, name, None))


def assigned_to_self(cls):
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def parameters_of(value):
    """Each as "name", "name=default", and with a leading "*" if it can't be given by position."""
    is_plain_exception = is_ours(value) and not inspect.isfunction(value.__init__) and issubclass(value, Exception)
    if is_plain_exception or not (inspect.isfunction(value) or inspect.ismethod(value) or is_ours(value)):
        return None
    if hasattr(value, "model_rebuild"):
        value.model_rebuild()  # until its first use, a part of the spec shows only **data
    return [described(parameter) for parameter in inspect.signature(value).parameters.values()]


def described(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return f"*{parameter.kind.description}="
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return "*" * (parameter.kind is parameter.KEYWORD_ONLY) + parameter.name + default


def flags_of(command):
    """In the form of parameters: an argument has a position, and a flag has none."""
    for parameter in command.params:
        default = "" if parameter.required else f"={parameter.default!r}"
        for spelling in (*parameter.opts, *parameter.secondary_opts):
            yield "*" * spelling.startswith("-") + spelling + default


def breaks(released, current):
    """The ways in which a program that is written against `released` would fail on `current`."""
    for name, was in released.items():
        if name not in current:
            yield f"{name} is gone"
        elif was is not None:
            yield from (f"{name}: {change}" for change in breaks_in_a_call(was, current[name] or []))


def breaks_in_a_call(was, now):
    def positional(parameters):
        return [parameter.partition("=")[0] for parameter in parameters if not parameter.startswith("*")]

    def defaults(parameters):
        """None where the parameter is required."""
        parts = (parameter.lstrip("*").partition("=") for parameter in parameters)
        return {name: default if equals else None for name, equals, default in parts}

    if positional(now)[: len(positional(was))] != positional(was):
        yield f"its positional parameters were {positional(was)}"
    old, new = defaults(was), defaults(now)
    for name, default in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif default is not None and not is_same_default(default, new[name]):
            yield f"the default of {name} was {default}"
    yield from (f"{name} is new, and required" for name in new.keys() - old.keys() if new[name] is None)


def is_same_default(was, now):
    """A part of the spec may print more fields than it did, so those are compared as values."""
    if now is not None and was.partition("(")[0] in cp.spec.__all__:
        return eval(was, vars(cp.spec)) == eval(now, vars(cp.spec))
    return was == now
