"""The command that prints and draws predictions."""

import sys
from pathlib import Path
from typing import List, Optional

import numpy as np
import typer

from .._support import jsontext
from .._support.files import check_new_file, check_spares_inputs, write_bytes
from ..errors import InputError, LimitError
from ..inputs.encoding import encoded
from ..inputs.samples import Sampler, distinct_stems
from ..predicting.drawing import drawn, lines_of
from ..predicting.predictor import Predictor
from ..report.terminal import progress_bar, say
from . import options
from .common import show_error
from .options import model_outputs_from, runtime_options_from, tiles_from


def predict(
    bundle: Path = typer.Argument(..., metavar="BUNDLE", help="A bundle with a model."),
    images: List[Path] = typer.Argument(..., metavar="INPUT...", help="Images, videos, .npy arrays, or folders."),
    json_file: Optional[Path] = typer.Option(
        None, "--json", metavar="FILE", help="Also write the predictions as JSON."
    ),
    draw: Optional[Path] = typer.Option(None, metavar="DIR", help="Draw each prediction onto a copy of its image."),
    score_threshold: Optional[float] = options.THRESHOLD,
    iou_threshold: Optional[float] = options.IOU_THRESHOLD,
    max_detections: Optional[int] = options.MAX_DETECTIONS,
    tiles: Optional[str] = options.TILES,
    overlap: Optional[float] = options.OVERLAP,
    model: Optional[Path] = options.model("Run this model in place of the bundle's own."),
    model_input: Optional[str] = options.MODEL_INPUT,
    model_output: Optional[List[str]] = options.MODEL_OUTPUT,
    model_boxes: Optional[str] = options.MODEL_BOXES,
    provider: Optional[str] = options.PROVIDER,
    runtime_option: Optional[List[str]] = options.RUNTIME_OPTION,
    backend: Optional[str] = options.BACKEND,
    frames: Optional[int] = options.frames("all"),
    format: Optional[str] = options.ARRAY_FORMAT,
    matrix: Optional[str] = options.MATRIX,
    yuv_range: Optional[str] = options.RANGE,
    rotation: Optional[str] = options.ROTATION,
    overwrite: bool = options.OVERWRITE,
) -> None:
    """Print what the model finds in each image or frame, and draw it.

    An image that can't be read is reported, the others still get their predictions, and the exit status is 2.

    \b
    Example:
      consistent-preproc predict bundle photos --draw drawn
    """
    predictor = Predictor(
        bundle,
        model=model,
        score_threshold=score_threshold,
        iou_threshold=iou_threshold,
        max_detections=max_detections,
        tiles=tiles_from(tiles),
        overlap=overlap,
        backend=backend,
        model_input=model_input,
        model_outputs=model_outputs_from(model_output),
        model_boxes=model_boxes,
        provider=provider,
        runtime_options=runtime_options_from(runtime_option),
    )
    samples = Sampler(sys.maxsize, frames, format, matrix, yuv_range, rotation).samples(images)
    pictures = [draw / f"{stem}.png" for stem in distinct_stems(samples)] if draw else []
    sources = {sample.file.resolve() for sample in samples}
    for target in [*pictures, *filter(None, [json_file])]:
        if target.resolve() in sources:
            raise InputError("is an input of this command", "choose another place for the results", target)
        check_spares_inputs(target, [model])
        check_new_file(target, overwrite)

    results = []
    with progress_bar("Predicting") as advance:
        for number, sample in enumerate(samples):
            advance(number, len(samples))
            try:
                frame = predictor.pipeline.frame_of(sample.read())
                found = predictor.of_frame(frame)
            except (InputError, LimitError) as error:
                show_error(error.at(sample.where))
                continue
            say((sample.name, "bold"))
            for line in lines_of(found, predictor.class_names):
                say(f"  {line}")
            results.append({"name": sample.name, "size": frame.size, **(found.as_json() if json_file else {})})
            if pictures:
                picture = drawn(np.ascontiguousarray(frame.rgb()), found, predictor.class_names)
                write_bytes(pictures[number], encoded(np.asarray(picture), "PNG"))
    if json_file:
        write_bytes(json_file, jsontext.dump(results).encode())
    raise typer.Exit(2 if len(results) < len(samples) else 0)
