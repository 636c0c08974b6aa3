"""The recipes that five libraries ship, each with the library's own code for it, written apart from the importers."""

import contextlib
import functools
import importlib
import importlib.util
import re
from pathlib import Path
from typing import Callable, NamedTuple, Optional

import numpy as np
import openmmlab
from PIL import Image

import consistent_preproc as cp

STORAGE_OPTIONS = ("backend_args", "file_client_args")  # a few configs read from their authors' own servers


class Recipe(NamedTuple):
    key: str  # the same for recipes that preprocess alike, of which only one is run
    imported: Callable  # gives our pipeline
    on_file: Callable  # the library's tensor for a path, and for a pose model a box
    has_boxes: bool = False


class Library(NamedTuple):
    names: Callable[[], list]
    recipe: Callable[[str], Optional[Recipe]]  # None for a name that has no recipe for images


def picture(path):
    return Image.open(path).convert("RGB")


def torchvision_names():
    from torchvision import models

    return [f"{name} {weights.name}" for name in models.list_models() for weights in models.get_model_weights(name)]


def torchvision_recipe(name):
    from torchvision import models
    from torchvision.transforms.functional import pil_to_tensor

    model_name, weights = name.split()
    preset = models.get_model_weights(model_name)[weights].transforms()
    if model_name in models.list_models(models.detection):
        model = models.get_model(model_name, weights=None, weights_backbone=None).eval()

        def through_model(path):
            return model.transform([preset(picture(path))])[0].tensors[0]

        return Recipe(model_name, lambda: cp.from_torchvision(model), through_model)
    on_file = {
        "VideoClassification": lambda path: preset(pil_to_tensor(picture(path))[None])[:, 0],
        "OpticalFlow": lambda path: preset(picture(path), picture(path))[0],
    }.get(type(preset).__name__, lambda path: preset(picture(path)))
    return Recipe(repr(preset), lambda: cp.from_torchvision(preset), on_file)


def timm_names():
    import timm

    return timm.list_pretrained()


def timm_recipe(name):
    import timm

    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    transform, mode = timm.data.create_transform(**config), "L" if config["input_size"][0] == 1 else "RGB"
    return Recipe(repr(config), lambda: cp.from_timm(name), lambda path: transform(picture(path).convert(mode)))


def open_clip_names():
    import open_clip

    return [" ".join(pair) for pair in open_clip.list_pretrained()]


def open_clip_recipe(name):
    import open_clip
    from open_clip.transform import PreprocessCfg, image_transform_v2, merge_preprocess_dict

    model, tag = name.split()
    if "vision_cfg" not in open_clip.get_model_config(model):  # it takes audio
        return None
    settings = merge_preprocess_dict(PreprocessCfg(), open_clip.get_pretrained_cfg(model, tag))
    settings["size"] = open_clip.get_model_config(model)["vision_cfg"].get("image_size", 224)
    transform = image_transform_v2(PreprocessCfg(**settings), is_train=False)
    return Recipe(repr(settings), lambda: cp.from_torchvision(transform), lambda path: transform(Image.open(path)))


def transformers_names():
    import transformers

    pattern = re.compile(r"^class (\w+ImageProcessor(?:Pil)?)\(", re.MULTILINE)
    files = Path(transformers.__file__).parent.glob("models/*/image_processing*.py")
    return [
        f"{file.parent.name}.{file.stem}.{name}" for file in sorted(files) for name in pattern.findall(file.read_text())
    ]


def transformers_recipe(name):
    module, _, class_name = name.rpartition(".")
    try:
        processor = getattr(importlib.import_module(f"transformers.models.{module}"), class_name)()
    except TypeError:  # it has no defaults
        return None

    def on_file(path):
        options = {"apply_ocr": False} if hasattr(processor, "apply_ocr") else {}
        outputs = processor(images=picture(path), return_tensors="pt", **options)
        if hasattr(outputs, "keys"):
            (outputs,) = (outputs[key] for key in outputs if "pixel_values" in key or key == "images")
        return outputs.reshape(outputs.shape[-3:])  # which fails on several images

    return Recipe(name, lambda: cp.from_huggingface(processor), on_file)


def configs_of(library):
    return Path(importlib.util.find_spec(library).origin).parent / ".mim/configs"


def openmmlab_names(library):
    root = configs_of(library)
    return sorted(str(path.relative_to(root)) for path in root.rglob("*.py") if "_base_" not in path.parts)


def openmmlab_recipe(library, name):
    from mmengine import Config

    from consistent_preproc.importers.mmengine_files import pipeline_of, preprocessor_of

    for other in openmmlab.LIBRARIES:
        openmmlab.load(other)
    try:
        config = Config.fromfile(configs_of(library) / name, lazy_import=False).to_dict()
    except Exception:  # it needs a file or a package that does not ship with the library
        return None
    pipeline, preprocessor = pipeline_of(config), preprocessor_of(config)
    if not pipeline or config.get("model", {}).get("type") == "PoseLifter":  # which takes keypoints
        return None
    if not (preprocessor or config.get("model")):  # a fragment for other configs to inherit, which feeds no model
        return None
    steps = list(pixel_steps(pipeline))
    key = re.sub(
        r"'(batch_augments': \[.*\]|num_classes': \d+)",
        "",
        repr((library, [step["type"] for step in pipeline], steps, preprocessor)),
    )
    real = functools.lru_cache(maxsize=None)(lambda: real_openmmlab(library, steps, preprocessor))
    has_boxes = any(step["type"] == "TopdownAffine" for step in steps)
    has_loader = any("LoadImage" in step["type"] for step in steps)

    def imported():
        with ipp_for(library):
            return cp.from_mmengine(pipeline, preprocessor, channels=None if has_loader else "rgb", opencv=5)

    return Recipe(key, imported, lambda *given: real()(*given), has_boxes)


@contextlib.contextmanager
def ipp_for(library):
    import cv2

    cv2.ipp.setUseIPP(library != "mmpose")
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(True)


def pixel_steps(pipeline):
    for step in pipeline:
        if "transforms" in step:
            yield from pixel_steps(step["transforms"])
        elif not re.search("Annotation|Pack|Proposals|Caption|AddObjects", step["type"]):
            yield step


def real_openmmlab(library, steps, preprocessor):
    """Each class comes from the library's own registry, as it does in a test run."""
    import torch
    from mmengine import DefaultScope
    from mmengine.registry import MODELS, TRANSFORMS
    from mmengine.structures import BaseDataElement

    for part in ("datasets", "models"):
        openmmlab.load(f"{library}.{part}")
    usual = "ClsDataPreprocessor" if library == "mmpretrain" else "BaseDataPreprocessor"
    with DefaultScope.overwrite_default_scope(library):
        on_disk = [{key: value for key, value in step.items() if key not in STORAGE_OPTIONS} for step in steps]
        transforms = [TRANSFORMS.build(step) for step in on_disk]
        finish = MODELS.build(
            {
                "type": usual,
                **(preprocessor or {}),
                **({"batch_augments": None} if "batch_augments" in (preprocessor or {}) else {}),
            }
        )
    is_video = "Track" in type(finish).__name__

    def on_file(path, box=None):
        pixels = np.array(picture(path))
        results = {"img_path": str(path), "seg_fields": [], "bbox": np.float32([box or (0, 0, *pixels.shape[1::-1])])}
        if not any("LoadImage" in step["type"] for step in steps):
            results["img"] = pixels  # as CIFAR's data set gives it
        with ipp_for(library):
            for transform in transforms:
                results = transform(results)
        tensor = torch.from_numpy(results["img"].transpose(2, 0, 1).copy())
        samples = [BaseDataElement()] if library in ("mmseg", "mmpose") else None
        inputs = tensor[None] if library == "mmpretrain" else [tensor[None] if is_video else tensor]  # as each collates
        batch = finish({"inputs": inputs, "data_samples": samples}, False)
        tensor = batch.get("inputs", batch.get("images"))[0]
        return tensor[0] if is_video else tensor

    return on_file


LIBRARIES = {
    "torchvision": Library(torchvision_names, torchvision_recipe),
    "timm": Library(timm_names, timm_recipe),
    "open_clip": Library(open_clip_names, open_clip_recipe),
    "transformers": Library(transformers_names, transformers_recipe),
    **{
        name: Library(functools.partial(openmmlab_names, name), functools.partial(openmmlab_recipe, name))
        for name in openmmlab.LIBRARIES
    },
}
