"""Models as their libraries hand them out: what to export of them, and what they say of their outputs."""

from __future__ import annotations

import functools
import hashlib
import inspect
from pathlib import Path
from typing import Any, Mapping

import onnx
import torch

from .._support.torch_modules import private_copy, unwrapped
from ..errors import InputError
from ..outputs.tasks import Layout, layout_in
from ..outputs.tasks.heads import SCORES_KEY
from ..plan.extent import fixed_size, natural_size
from ..spec import Spec

# The first group that a transformers model has any of is its result. The rest are hidden states and attentions.
_TRANSFORMERS_RESULTS = (
    (
        *("logits", "pred_boxes", "pred_masks", "class_queries_logits", "masks_queries_logits"),
        *("predicted_depth", "heatmaps", "reconstruction", "image_embeds"),
    ),
    ("pooler_output", "last_hidden_state"),
)


def is_from(library: str, model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(model).__mro__)


def _is_ultralytics_network(model: Any) -> bool:
    return is_from("ultralytics", model) and hasattr(model, "yaml") and hasattr(model, "fuse")


def is_yolo(model: Any) -> bool:
    """Ultralytics' wrapper around a network, which trains and predicts."""
    return is_from("ultralytics", model) and hasattr(type(model), "predict") and not _sets_the_mode(model)


def inference_copy(model: Any) -> torch.nn.Module:
    """A private copy on the CPU in eval mode, without Ultralytics' YOLO wrapper."""
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"export takes a torch.nn.Module, not {type(model).__name__}", "for ONNX use make_golden")
    model = unwrapped(model)
    if is_yolo(model):
        if not isinstance(model.model, torch.nn.Module):
            raise InputError(
                f"this {type(model).__name__} holds an exported file", "load its .pt, and pass that as onnx="
            )
        model = model.model
    copy = private_copy(model).cpu()
    for part in copy.modules():
        # .cpu() passes over tensors that are plain attributes.
        vars(part).update({key: value.cpu() for key, value in vars(part).items() if torch.is_tensor(value)})
        if not _sets_the_mode(part):
            # eval() and torch's exporters all call train(False), and this one would start a training run.
            vars(part)["train"] = functools.partial(torch.nn.Module.train, part)
    copy.train(False)
    return copy


def checkpoint_hash(model: torch.nn.Module) -> str:
    """Of its weights in float16, so that a copy in half precision has the same."""
    digest = hashlib.sha256()
    for values in model.state_dict().values():
        if torch.is_tensor(values) and values.is_floating_point():
            digest.update(values.detach().to_dense().half().numpy().astype("<f2").tobytes())
    return digest.hexdigest()


def _sets_the_mode(module: torch.nn.Module) -> bool:
    """Whether its train() is torch's, takes a mode as that one does, or hands on to it."""
    code = getattr(inspect.unwrap(module.train), "__code__", None)
    parameters = list(inspect.signature(module.train).parameters)
    return parameters[:1] == ["mode"] or (code is not None and bool({"super", "Module"} & set(code.co_names)))


def set_to_deploy(model: Any, *, has_free_size: bool, like: Mapping[str, str]) -> None:
    """Makes an Ultralytics network return only its result, as in the ONNX file whose metadata is `like`."""
    if not _is_ultralytics_network(model):
        return
    if "end2end" in like and hasattr(model.model[-1], "one2one_cv2"):
        model.end2end = like["end2end"] == "True"
    model.float().fuse(verbose=False)
    head = model.model[-1]
    head.export, head.format = True, "onnx"
    if "Semantic" in type(head).__name__ and not like:
        head.export = False  # which keeps its scores. A map of class numbers can't be enlarged as `predict` does it
    head.dynamic, head.shape = has_free_size, None  # its anchors are cached for the last size that it saw


def meant_outputs(model: Any, paths: list[str]) -> dict[str, str]:
    """The paths of the outputs that the model's users mean, by their names in the ONNX file."""
    if _is_ultralytics_network(model):
        return {f"output{index}": path for index, path in enumerate(paths)}
    if is_from("transformers", model):
        for group in _TRANSFORMERS_RESULTS:
            if kept := [path for path in paths if path in group]:
                return dict(zip(kept, kept))
    return dict(zip(paths, paths))


def metadata_of(model: Any, outputs: Mapping[str, Any], spec: Spec) -> dict[str, str]:
    """For the ONNX file. An Ultralytics network gets the keys with which Ultralytics itself loads one."""
    if _is_ultralytics_network(model):
        head = model.model[-1]
        kinds = " ".join(kind.__name__.lower() for kind in type(head).__mro__)
        tasks = "semantic", "segment", "pose", "obb", "classify", "depth"
        entries = {
            "task": next((task for task in tasks if task in kinds), "detect"),
            "head": type(head).__name__,
            "names": dict(model.names) if isinstance(model.names, Mapping) else dict(enumerate(model.names)),
            "stride": int(max(model.stride)),
            "imgsz": list(fixed_size(spec) or natural_size(spec.steps)),
            "channels": spec.output.channel_count,
            "batch": 1,
            "end2end": bool(getattr(model, "end2end", False)),
        }
        if hasattr(head, "kpt_shape"):
            entries["kpt_shape"] = list(head.kpt_shape)
        return {key: str(value) for key, value in entries.items()}
    is_detr = is_from("transformers", model) and {"logits", "pred_boxes"} <= outputs.keys()
    if not is_detr:
        return {}
    # A softmax has one class more than there are labels: "no object".
    scores = {0: "sigmoid", 1: "softmax"}.get(outputs["logits"].shape[-1] - model.config.num_labels)
    return {SCORES_KEY: scores} if scores else {}


def adapt_file(model: Any, path: Path, spec: Spec) -> None:
    """Ultralytics takes a named batch axis to mean that any size will do, so there it stays free but has no name."""
    if not (_is_ultralytics_network(model) and fixed_size(spec)):
        return
    written = onnx.load(path, load_external_data=False)
    for value in (*written.graph.input, *written.graph.output, *written.graph.value_info):
        for axis in value.type.tensor_type.shape.dim[:1]:
            axis.ClearField("dim_param")
    path.write_bytes(written.SerializeToString())


def declared_layout(model: Any, metadata: Mapping[str, str], outputs: Mapping[str, Any]) -> Layout | None:
    is_headless = is_from("timm", model) and getattr(model, "num_classes", None) == 0
    if is_headless and all(values.ndim == 2 for values in outputs.values()):
        return Layout("embedding")
    if is_from("transformers", model) and list(outputs) == ["predicted_depth"]:
        return Layout("values")
    return layout_in(metadata)
