"""The command that writes a spec."""

import inspect
import json
import re
from pathlib import Path
from typing import Any, Dict, List, Optional

import typer

from ..bundle.loading import load
from ..errors import Error, InputError
from ..importers import IMPORTERS
from ..pipeline import Pipeline
from ..plan.wording import describe
from ..presets import PRESETS, preset
from ..report.terminal import say
from . import options
from .options import parse_size


def init(
    output: Path = typer.Option(
        Path("preproc.json"), "--output", "-o", metavar="SPEC", help="Write the spec to this file."
    ),
    preset_name: Optional[str] = typer.Option(
        None, "--preset", metavar="NAME", help=f"Take a known recipe: {', '.join(PRESETS)}."
    ),
    settings: Optional[List[str]] = typer.Option(
        None, "--set", metavar="KEY=VALUE", help="Set an option of the preset or importer. May be repeated."
    ),
    size: Optional[str] = typer.Option(None, metavar="N|HxW", help="Set the model's input size, as --set size= does."),
    pillow: Optional[str] = typer.Option(
        None, metavar="VERSION", help="Match the version of Pillow that the model was trained with."
    ),
    exif: Optional[str] = typer.Option(
        None, metavar="ignore|apply", help="Say whether training turned images upright by their EXIF tag."
    ),
    approximate: bool = typer.Option(False, "--approximate", help="Take the closest spec if none is exact."),
    overwrite: bool = options.OVERWRITE,
    **importers: Optional[str],
) -> None:
    """Write a spec, from a preset, a framework's own configuration or any function.

    \b
    Example:
      consistent-preproc init --preset yolov5 --size 320 -o yolo.json
    """
    sources = {"preset": preset_name, **importers}
    given = {kind: value for kind, value in sources.items() if value is not None}
    if len(given) != 1:
        raise InputError("give one source for the spec: --preset, or one of the --from-... options")
    keywords = _parse_settings([*(settings or []), *([f"size={size}"] if size else [])])
    flags = {"pillow": pillow, "exif": exif, "approximate": approximate}
    keywords.update({key: value for key, value in flags.items() if value})
    pipeline = _build(*given.popitem(), keywords)
    if output.is_file() and not overwrite and not _holds(output, pipeline):
        raise InputError(f"{output} exists and holds something else", "replace it with --overwrite")
    pipeline.save(output)
    say((str(output), "bold"), f": spec {pipeline.fingerprint[:12]}: {describe(pipeline.spec)}")


def _with_an_option_for_each_importer(signature: inspect.Signature) -> inspect.Signature:
    """Typer reads a command's options from its signature."""
    output, preset_name, *others, _ = signature.parameters.values()
    added = []
    for name, _function, metavar, help_text, _arguments in IMPORTERS:
        option = typer.Option(None, f"--from-{name}", metavar=metavar, help=help_text)
        added.append(preset_name.replace(name=name, default=option))
    return signature.replace(parameters=[output, preset_name, *added, *others])


init.__signature__ = _with_an_option_for_each_importer(inspect.signature(init))  # type: ignore[attr-defined]


def _holds(path: Path, pipeline: Pipeline) -> bool:
    try:
        return not path.stat().st_size or load(path) == pipeline
    except Error:
        return False


def _parse_settings(settings: List[str]) -> Dict[str, Any]:
    keywords: Dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        keywords[key.replace("-", "_")] = text if key == "pillow" else _parse_value(key, text)
    return keywords


def _parse_value(key: str, text: str) -> Any:
    """It also takes Python's words, since those are what an error suggests."""
    if text == "None":
        return None
    try:
        return json.loads(f"[{text.strip('()')}]" if "," in text and "[" not in text else text.lower())
    except ValueError:
        return parse_size(text, key) if re.fullmatch(r"\d+[xX]\d+", text) else text


def _build(kind: str, source: Any, keywords: Dict[str, Any]) -> Pipeline:
    if kind == "preset":
        return preset(source, **keywords)
    return {importer.name: importer for importer in IMPORTERS}[kind].from_text(source, keywords)
