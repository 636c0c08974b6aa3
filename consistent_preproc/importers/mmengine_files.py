"""OpenMMLab's config files, and its own code for a config, to compare with."""

from __future__ import annotations

import contextlib
import importlib
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from .._support import jsontext
from .._support.extras import require
from .._support.files import decode_text, read_bytes
from ..errors import InputError, first_line
from .mmengine_steps import TRANSFORMS, Config
from .proof import USERS_LOADER, Source


def read_config(name: str) -> list[Any]:
    """The test pipeline and the data preprocessor."""
    path = Path(name)
    text = decode_text(read_bytes(path), path)
    if path.suffix.lower() == ".json":
        config = jsontext.parse(text, path)
    else:
        reader = require("mmengine", "a config that is not JSON").Config
        try:
            config = reader.fromfile(str(path)).to_dict()
        except Exception as error:  # a config is a program
            raise InputError(f"can't be read as a config ({first_line(error)})", source=path) from error
    pipeline = pipeline_of(config) if isinstance(config, dict) else None
    if not pipeline:
        raise InputError("test_pipeline: this key is required", "add it", path)
    return [pipeline, preprocessor_of(config)]


def pipeline_of(config: dict[str, Any]) -> Any:
    """What the test loader's data set runs, which may be wrapped in others, or else the top-level test_pipeline."""
    part = config.get("test_dataloader") or config.get("val_dataloader")
    while isinstance(part, (dict, list, tuple)) and part:
        if isinstance(part, dict) and part.get("pipeline"):
            return part["pipeline"]
        part = part.get("dataset") or part.get("datasets") if isinstance(part, dict) else part[0]
    return config.get("test_pipeline")


def preprocessor_of(config: dict[str, Any]) -> Any:
    """As in MMEngine's runner, the model's own wins over the top-level one."""
    model = config["model"] if isinstance(config.get("model"), dict) else {}
    passes_bytes = {"type": "BaseDataPreprocessor"} if model.get("type") == "Detectron2Wrapper" else None
    return model.get("data_preprocessor") or config.get("data_preprocessor") or passes_bytes


def real_pipeline(
    loader: Config | Callable[[str], Any] | None,
    transforms: list[dict[str, Any]],
    preprocessor: Config | None,
    is_bgr: bool,
    as_float: bool,
) -> Source | str:
    """Or why it can't be run. Without a preprocessor, the model gets the pixels as they are.

    `loader` is the options of LoadImageFromFile, or the user's own function.
    """

    def build(type: str, **options: Any) -> Any:
        library = TRANSFORMS[type].library if type in TRANSFORMS else "mmcv"
        return getattr(importlib.import_module(f"{library}.transforms"), type)(**options)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about compiled operators that preprocessing never uses
            built = [build(**transform) for transform in transforms]
            load = build("LoadImageFromFile", **loader) if isinstance(loader, Mapping) else None
            models = importlib.import_module("mmengine.model")
            finish = (
                models.BaseDataPreprocessor() if preprocessor is None else models.ImgDataPreprocessor(**preprocessor)
            )
    except (ImportError, AssertionError) as error:  # OpenMMLab asserts on versions that don't go together
        return f"it can't be run here ({first_line(error)})"

    def run(results: dict[str, Any], box: Sequence[float] | None = None) -> Any:
        import torch

        height, width = results["ori_shape"] = results["img"].shape[:2]
        results["bbox"] = np.array([box or (0, 0, width, height)], np.float32)  # for mmpose
        for transform in built:
            results = transform(results)
        return finish({"inputs": [torch.from_numpy(results["img"].transpose(2, 0, 1).copy())]})["inputs"][0]

    def on_pixels(pixels: np.ndarray, box: Sequence[float] | None = None) -> Any:
        ordered = pixels[..., ::-1] if is_bgr else pixels
        return run({"img": ordered.astype(np.float32 if as_float else np.uint8, order="C")}, box)

    on_box = on_pixels if any(transform["type"] == "TopdownAffine" for transform in transforms) else None
    if callable(loader):
        dtype = np.float32 if as_float else None
        return Source(on_pixels, lambda path: run({"img": np.array(loader(path), dtype)}), USERS_LOADER, on_box=on_box)
    if load is None:
        return Source(on_pixels, on_box=on_box)
    return Source(on_pixels, lambda path: run(load({"img_path": path})), "LoadImageFromFile", on_box=on_box)


@contextlib.contextmanager
def without_ipp(cv2: Any) -> Iterator[None]:
    """OpenCV 5 hands warps to Intel's closed IPP code, which has no rule that can be reproduced."""
    was_used = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(was_used)
