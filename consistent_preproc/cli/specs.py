"""The command that writes a spec."""

import inspect
import json
import re
import warnings
from pathlib import Path
from typing import Any, Dict, List, Optional

import typer

from ..bundle.loading import load
from ..diagnosis import diagnose
from ..errors import Caveat, Error, InputError, UnsupportedError
from ..importers import IMPORTERS, Importer
from ..inputs.kinds import in_order, in_words
from ..inputs.loaders import DISPUTED_KINDS, settled_by
from ..pipeline import Pipeline
from ..plan.wording import describe
from ..presets import PRESETS, preset
from ..views.terminal import say
from ..views.words import recovery
from .common import OVERWRITE_OPTION, parse_size


def init(
    output: Path = typer.Option(Path("preproc.json"), "--output", "-o", metavar="SPEC", help="The file to write."),
    preset_name: Optional[str] = typer.Option(None, "--preset", metavar="NAME", help=", ".join(PRESETS) + "."),
    function: Optional[str] = typer.Option(
        None, "--from-function", metavar="MODULE:FUNCTION", help="Any code, from a file's path to a tensor."
    ),
    settings: Optional[List[str]] = typer.Option(
        None, "--set", metavar="KEY=VALUE", help="An option of the preset or importer. May be repeated."
    ),
    size: Optional[str] = typer.Option(None, metavar="N|HxW", help="Short for --set size=..."),
    pillow: Optional[str] = typer.Option(None, metavar="VERSION", help="The Pillow that the model was trained with."),
    exif: Optional[str] = typer.Option(None, metavar="ignore|apply", help="In place of the loader's own policy."),
    approximate: bool = typer.Option(False, "--approximate", help="Take the closest spec if none is exact."),
    overwrite: bool = OVERWRITE_OPTION,
    **importers: Optional[str],
) -> None:
    """Write a spec, from a preset, a framework's own configuration or any function.

    \b
    Example:
      consistent-preproc init --preset yolov5 --size 320 -o yolo.json
    """
    sources = {"preset": preset_name, "function": function, **importers}
    given = {kind: value for kind, value in sources.items() if value is not None}
    if len(given) != 1:
        raise InputError("give one source for the spec: --preset, or one of the --from-... options")
    options = _parse_settings([*(settings or []), *([f"size={size}"] if size else [])])
    flags = {"pillow": pillow, "exif": exif, "approximate": approximate}
    options.update({key: value for key, value in flags.items() if value})
    pipeline = _build(*given.popitem(), options)
    if output.is_file() and not overwrite and not _holds(output, pipeline):
        raise InputError(f"{output} exists and holds something else; replace it with --overwrite")
    pipeline.save(output)
    say((str(output), "bold"), f": spec {pipeline.fingerprint[:12]}: {describe(pipeline.spec)}")


def _with_an_option_for_each_importer(signature: inspect.Signature) -> inspect.Signature:
    """Typer reads a command's options from its signature."""
    output, preset_name, *others, _ = signature.parameters.values()
    options = []
    for name, _function, metavar, help_text, _arguments in IMPORTERS:
        option = typer.Option(None, f"--from-{name}", f"--{name}", metavar=metavar, help=help_text)
        options.append(preset_name.replace(name=name, default=option))
    return signature.replace(parameters=[output, preset_name, *options, *others])


init.__signature__ = _with_an_option_for_each_importer(inspect.signature(init))  # type: ignore[attr-defined]


def _holds(path: Path, pipeline: Pipeline) -> bool:
    try:
        return not path.stat().st_size or load(path) == pipeline
    except Error:
        return False


def _parse_settings(settings: List[str]) -> Dict[str, Any]:
    options: Dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        options[key.replace("-", "_")] = text if key == "pillow" else _parse_value(key, text)
    return options


def _parse_value(key: str, text: str) -> Any:
    """It also takes Python's words, since those are what an error suggests."""
    if text == "None":
        return None
    try:
        return json.loads(f"[{text.strip('()')}]" if "," in text and "[" not in text else text.lower())
    except ValueError:
        return parse_size(text, key) if re.fullmatch(r"\d+[xX]\d+", text) else text


def _build(kind: str, source: Any, options: Dict[str, Any]) -> Pipeline:
    if kind == "preset":
        return preset(source, **options)
    any_function = Importer("function", _from_function, "", "")
    return {importer.name: importer for importer in (*IMPORTERS, any_function)}[kind].from_text(source, options)


def _from_function(
    function: str,
    *,
    format: Optional[str] = None,
    pillow: Optional[str] = None,
    exif: Optional[str] = None,
    approximate: bool = False,
) -> Pipeline:
    found = diagnose(function, format=format)
    heading, verdict = recovery(found)[-1]
    if not found.exact:
        causes = [*map(str, found.differences), *(f"{file.case}: {file.message}." for file in found.missed[:1])]
        problem = f"{function}: {verdict}. {' '.join(causes)}"
        if not approximate:
            raise UnsupportedError(f"{problem} Pass --approximate to take the closest spec")
        warnings.warn(problem, Caveat, stacklevel=1)
    differing = found.file_kinds.differing if found.file_kinds else ()
    if differing:
        verdict += f"; it reads {in_words(differing)} as no spec does"
        warnings.warn(f"{function}: {verdict}", Caveat, stacklevel=1)
    # A function that takes arrays shows nothing of how files were read.
    guessed = set(DISPUTED_KINDS if format else ()).difference(settled_by(exif))
    spec = found.pipeline.spec.for_pillow(pillow)
    decode = spec.decode.replace(
        exif=exif or spec.decode.exif,
        guessed=in_order(guessed),
        unmatched=None if approximate else differing,
        note=f"from {function}; {heading}: {verdict}" + (f"; then set to Pillow {pillow}" if pillow else ""),
    )
    return Pipeline(spec.replace(decode=decode))
