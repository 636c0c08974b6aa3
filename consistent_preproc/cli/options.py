"""The options that several commands share, and the parsing of their text."""

import re
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import typer

from .._support.tensorfiles import read_npy
from ..backends import BACKENDS
from ..checks.stages.crops import Crops
from ..errors import InputError
from ..inputs.kinds import KINDS
from ..outputs.precisions import PRECISIONS
from ..outputs.tasks import TASKS
from ..search.space import RANDOM_CASES
from ..search.storage import CONTAINER_FORMATS

JSON = typer.Option(None, "--json", metavar="FILE", help="Also write the result as JSON.")
HTML = typer.Option(None, "--html", metavar="FILE", help="Also write the result as an HTML page with pictures.")
JUNIT = typer.Option(None, "--junit", metavar="FILE", help="Also write the result as JUnit's XML, for a CI server.")
DEVICE_NAME = typer.Option(None, metavar="NAME", help="Name this device in the JSON and the XML.")
BACKEND = typer.Option(None, metavar="NAME", help="Preprocess with this backend. Default: native, if it is built.")
CHECKED_BACKEND = typer.Option(
    None, metavar="|".join(BACKENDS), help="Check this backend of ours. Default: native, if it is built."
)
MODEL_INPUT = typer.Option(
    None,
    metavar="WORD,...",
    help="Say what the model takes, where its file can't: pixels or tensor, rgb or bgr, chw or hwc.",
)
MODEL_OUTPUT = typer.Option(
    None, metavar="OURS=THEIRS", help="Match a recorded output with its name in the converted file. May be repeated."
)
MODEL_BOXES = typer.Option(
    None, metavar="shares|pixels", help="Say whether the model's boxes are shares of its input (0 to 1), or pixels."
)
OTHER_INPUT = typer.Option(
    None,
    "--input",
    metavar="NAME=KIND",
    help="Give the model another input: mask, source_size, input_size or a .npy file.",
)
FORMAT = typer.Option(
    None, metavar="FORMAT", help="Give your code frames in this format, such as bgr or nv12, and not files."
)
PROVIDER = typer.Option(
    None, metavar="NAME", help="Run the model on this provider, such as cuda or tensorrt. Default: cpu."
)
RUNTIME_OPTION = typer.Option(
    None, metavar="KEY=VALUE", help="Give the runtime a setting that your own program gives it. May be repeated."
)
TASK = typer.Option(None, metavar="NAME", help=f"Say what the model's outputs mean: {', '.join(TASKS)}.")
THRESHOLD = typer.Option(None, metavar="SCORE", help="Keep the boxes that score over this, as your application does.")
IOU_THRESHOLD = typer.Option(
    None, metavar="SHARE", help="In NMS, drop a box that overlaps a better one by more than this."
)
MAX_DETECTIONS = typer.Option(None, metavar="N", help="Keep at most this many boxes in each image.")
TILES = typer.Option(None, metavar="HxW", help="Cut each frame into tiles of this size, to find small objects.")
OVERLAP = typer.Option(
    None, metavar="SHARE", help="Let neighbouring tiles overlap by this share of a side. Default: 0.2."
)
MAX_CHANGED = typer.Option(None, metavar="SHARE", help="Allow this share of the predictions to change, from 0 to 1.")
FILE_KINDS = typer.Option(
    None, metavar="KIND,...", help=f"Check only these kinds of image file: {', '.join(KINDS)}; or jpeg, or none."
)
ALL_FILE_KINDS = typer.Option(False, "--all-file-kinds", help="Fail your code if it refuses a rare kind of image file.")
CONTAINERS = typer.Option(
    None, metavar="NAME,...", help=f"Generate only these file formats: {', '.join(CONTAINER_FORMATS)}."
)
SEED = typer.Option(0, metavar="N", help="Generate other cases, from this seed.")
CASES = typer.Option(
    None,
    metavar="N",
    help=f"Draw this many random cases; 0 generates none at all. Default: {RANDOM_CASES}, or 40 for an application.",
)
OVERWRITE = typer.Option(False, "--overwrite", help="Replace files or folders that are there already.")
MATRIX = typer.Option(
    None, metavar="bt601|bt709", help="Convert YUV frames with this matrix. Default: the video's or the bundle's."
)
RANGE = typer.Option(
    None,
    "--range",
    metavar="limited|full",
    help="Convert YUV frames from this range. Default: the video's or the bundle's.",
)
ROTATION = typer.Option(
    None, metavar="apply|ignore", help="Say whether to turn a phone's video upright, as a player does."
)
ARRAY_FORMAT = typer.Option(
    None, "--format", metavar="FORMAT", help="Read .npy arrays in this pixel format, such as rgb, bgr or nv12."
)
CROPS_OF = typer.Option(None, metavar="BUNDLE", help="Use the crops of the boxes that this bundle's detector finds.")
CROP_CLASS = typer.Option(None, metavar="NUMBER", help="Crop only the boxes of this class. May be repeated.")
CROP_MARGIN = typer.Option(
    None, metavar="SHARE", help="Grow each box on every side by this share of its width or height."
)
PRECISION = typer.Option(
    None, metavar="|".join(PRECISIONS), help="Judge the model at this precision. Default: that of its file and runtime."
)
VARIATIONS = typer.Option(None, metavar="N", help="Run the model on this many crops, flips and tints of your images.")
SPEC = typer.Argument(..., metavar="SPEC", help="A spec file, a bundle, or an ONNX file that cp.export wrote.")


def frames(default: object) -> Any:
    return typer.Option(
        None, metavar="N", help=f"Take this many frames of each video, evenly spaced. Default: {default}."
    )


def crops_from(detector: Optional[Path], classes: Optional[List[int]], margin: Optional[float]) -> Optional[Crops]:
    if detector is None and (classes or margin is not None):
        raise InputError("--crop-class and --crop-margin go with --crops-of")
    return None if detector is None else Crops(detector, classes or None, margin)


def model(help: str, default: Any = None) -> Any:
    return typer.Option(default, metavar="FILE", help=f"{help} It is a file of any runtime, or a MODULE:FUNCTION.")


def other_inputs_from(pairs: Optional[List[str]]) -> Optional[Dict[str, Any]]:
    kinds = pairs_from(pairs, "--input")
    return {
        name: read_npy(Path(kind)) if kind.lower().endswith(".npy") else kind for name, kind in kinds.items()
    } or None


def runtime_options_from(pairs: Optional[List[str]]) -> Dict[str, str]:
    return pairs_from(pairs, "--runtime-option")


def model_outputs_from(pairs: Optional[List[str]]) -> Dict[str, str]:
    return pairs_from(pairs, "--model-output")


def pairs_from(pairs: Optional[List[str]], option: str) -> Dict[str, str]:
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"{option} takes KEY=VALUE, not {pair!r}")
        settings[key] = value
    return settings


def parse_shape(text: str, option: str, form: str) -> Tuple[int, ...]:
    """`form` is the pattern and an example, which has as many sides as the text must."""
    sides = re.split(r"[xX,\u00d7]", text)
    if len(sides) != len(form.split()[-1].split("x")) or not all(re.fullmatch(r"\s*[0-9]{1,9}\s*", s) for s in sides):
        raise InputError(f"{option} takes {form}, not {text!r}")
    return tuple(map(int, sides))


def parse_size(text: str, option: str) -> Tuple[int, int]:
    height, width = parse_shape(text, option, "HEIGHTxWIDTH, such as 480x640")
    return height, width


def tiles_from(text: Optional[str]) -> Optional[Tuple[int, int]]:
    return None if text is None else parse_size(text, "--tiles")


def any_given(context: typer.Context, *, but: str) -> bool:
    """Whether the command was given any option but those with these flags."""
    others = (option for option in context.command.params if option.opts[0] not in ("bundle", *but.split()))
    return any(context.params[str(option.name)] not in (option.default, None, ()) for option in others)
