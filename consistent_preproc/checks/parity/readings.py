"""Why a model failed, where it would pass if it were run or read otherwise."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator

from ...adapters import AdaptedModel, Reading
from ...bundle import Bundle
from ...bundle.models import ModelChoice, adapted, open_model
from ...errors import Error
from ...results.report import Difference

Passes = Callable[[AdaptedModel], bool]


def shortcut_of_the_runtime(
    bundle: Bundle, choice: ModelChoice, failed: AdaptedModel, passes: Passes
) -> Iterator[Difference]:
    """Some runtimes cut their arithmetic short by default. If the model passes without that, it is the cause."""
    if failed.session.exact_option:
        key, value, without_it = failed.session.exact_option
        runtime = choice.runtime._replace(options={**(choice.runtime.options or {}), key: value})
        if passes(open_model(bundle, choice._replace(runtime=runtime))):
            fix = f"Set {key} to {value} in your program, and check with --runtime-option {key}={value}."
            yield Difference("runtime-option", "model", f"{without_it}; with {key}={value} the model passes", fix)


def other_reading(bundle: Bundle, choice: ModelChoice, failed: AdaptedModel, passes: Passes) -> Iterator[Difference]:
    """It is named and never taken, since only the user knows what their program gives the file."""
    for reading in () if failed.info.pixel_input else _other_readings(failed):
        with contextlib.suppress(Error):
            model = adapted(bundle, failed.session, choice._replace(reading=reading))
            if passes(model):
                is_of_boxes = reading.boxes != failed.reading.boxes
                option = f"--model-boxes {reading.boxes}" if is_of_boxes else f"--model-input {reading.model_input}"
                fix = f"If your program uses it so, add {option}. Otherwise convert it again without that."
                yield Difference("model-reading", "model", f"it would pass as a file that {model.contract}", fix)
                return


def _other_readings(failed: AdaptedModel) -> Iterator[Reading]:
    reading, image = failed.reading, failed.inputs.image
    if not failed.gives_shares:
        yield reading._replace(boxes="shares")
    for channels in ("rgb", "bgr") if image.spec.output.channels != "gray" else (None,):
        if not (image.takes_pixels and channels in (None, image.taken.output.channels)):
            yield reading._replace(values="pixels", channels=channels)
    if image.takes_pixels:
        yield reading._replace(values="tensor", channels=None)
