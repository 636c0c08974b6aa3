"""What a processor gives the model beside the image. A spec can bring a mask of the padding, and nothing else."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
from PIL import Image

from ..errors import InputError, first_line
from ..mistakes.probes import pattern
from ..plan import make_plan
from ..plan.geometry import Geometry
from ..spec import Spec
from .draft import Draft

# One wide and one tall, with odd sides, so that any padding shows on at least one.
_SIZES = (151, 227), (303, 161)


def read_other_inputs(draft: Draft, processor: Any, model: Any, approximate: bool) -> None:
    """Any other output must tell nothing that the image does not, or `model` must answer alike without it."""
    if draft.inexact and not approximate:
        return  # it is refused already
    problem = _loss(processor, model)
    if problem and not approximate and (name := _name_of_padding_mask(draft, processor)):
        draft.output = draft.output.replace(mask_input=name)
    elif problem and not approximate:
        advice = "If training gave the model the image alone, pass approximate=True (--approximate)"
        raise draft.refuse("its other outputs", f"a model gets only pixel_values here, and {problem}. {advice}")
    elif problem:
        draft.caveats.append(f"approximate: a model gets only pixel_values here, and {problem}")


def _name_of_padding_mask(draft: Draft, processor: Any) -> str | None:
    """If that is all that the processor adds, and it equals the geometry's on every size that is tried."""
    if getattr(processor, "apply_ocr", False):
        return None
    spec, found = Spec(steps=draft.steps, normalize=draft.normalize, output=draft.output), set()
    for size in (*_SIZES, (64, 64), (37, 501), (480, 640)):
        outputs = processor(images=Image.fromarray(pattern(size, 3, "inputs")), return_tensors="pt")
        mask = Geometry(make_plan(spec, size)).image_mask()[None]
        names = _informative(processor, outputs)
        if not (all(np.array_equal(outputs[name], mask) for name in names) and (names or mask.all())):
            return None
        found.update(names)
    return found.pop() if len(found) == 1 else None


def _loss(processor: Any, model: Any) -> str | None:
    """What is lost, with the way out."""
    if getattr(processor, "apply_ocr", False):
        return "the processor also gives it words and boxes; make the processor with apply_ocr=False"
    for size in _SIZES:
        outputs = processor(images=Image.fromarray(pattern(size, 3, "inputs")), return_tensors="pt")
        names = _informative(processor, outputs) if hasattr(outputs, "keys") else []
        if not names:
            continue
        lost = f"the processor also gives it {' and '.join(names)}"
        if not all(name.endswith("mask") for name in names):
            return lost
        if model is None:
            return f"{lost}; turn the processor's padding off, or pass model= to measure whether that matters"
        if change := _change_without(model, outputs, names):
            return f"{lost}, without which {change}; turn the processor's padding off"
    return None


def _informative(processor: Any, outputs: Mapping[str, Any]) -> list[str]:
    """The names of the model's inputs that do not follow from the image's tensor."""
    size = list(np.shape(outputs.get("pixel_values", ()))[-2:])

    def informs(name: str, values: Any) -> bool:
        if name.endswith("mask"):
            return not np.asarray(values).all()  # a model takes a missing mask to be all ones
        if name not in processor.model_input_names or "pixel_values" in name or name == "images":
            return False
        return np.ravel(values).tolist() not in ([], [0], [1], size)  # a count of tiles, or the tensor's own size

    return [name for name, values in outputs.items() if informs(name, values)]


def _change_without(model: Any, outputs: Mapping[str, Any], names: list[str]) -> str | None:
    import torch

    from .._support.torch_modules import named_tensors, private_copy

    network = private_copy(model).cpu().float().eval()
    image = {"pixel_values": outputs["pixel_values"]}
    try:
        with torch.no_grad():
            whole = dict(named_tensors(network(**image, **{name: outputs[name] for name in names})))
            alone = dict(named_tensors(network(**image)))
    except Exception as error:  # a model may raise anything
        raise InputError(f"model= can't be run with and without {names[0]} ({first_line(error)})") from error
    if not whole:
        raise InputError("model= returns no tensor, so there is nothing to compare")
    for name, values in whole.items():
        if name not in alone or not torch.equal(values, alone[name]):
            return f"the model's {name} changes"
    return None
