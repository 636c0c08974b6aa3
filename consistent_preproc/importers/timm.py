"""timm's evaluation transform, which is built from torchvision's."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Mapping

import numpy as np

from .._support.extras import require
from ..errors import InputError, choice, first_line
from ..pipeline import Pipeline
from .draft import statistics
from .torchvision import Loader, source_of
from .torchvision_steps import read_transform

_CONFIG_KEYS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode", "crop_border_pixels")


def from_timm(
    model: Any,
    *,
    source: str = "pil",
    loader: Loader | None = None,
    exif: str | None = None,
    pillow: str | None = None,
    approximate: bool = False,
    use_test_size: bool = False,
    prefetcher: bool = False,
) -> Pipeline:
    """The pipeline equal to timm's `create_transform` for a model, a model's name or a data config.

    `prefetcher=True` normalises as timm's prefetching loader does, which its train.py and validate.py use.
    With `source="tensor"` timm resizes floats. `loader` is as in `from_torchvision`.
    """
    timm = require("timm", "from_timm")
    import torch
    from torchvision import transforms

    source = choice("source", source, ("pil", "tensor"))
    config = _data_config(timm, model, use_test_size)
    steps = [_create_transform(timm, {"use_prefetcher": prefetcher, **config})]
    if prefetcher and not config.get("use_prefetcher", True):
        raise InputError("prefetcher=True contradicts the config's use_prefetcher=False")
    if source == "tensor" and not prefetcher:
        steps.insert(0, transforms.ConvertImageDtype(torch.float32))
    if np.size(config["input_size"]) == 3 and config["input_size"][0] == 1:
        steps.insert(0, transforms.Grayscale())
    transform = transforms.Compose(steps)
    draft = read_transform(transform, source, f"timm {timm.__version__}")
    if config.get("use_prefetcher") and not prefetcher:
        draft.questions.append(
            "use_prefetcher leaves normalising to timm's loader; pass prefetcher=True to include it, or for a "
            "model that takes bytes, give the config normalize=False in place of use_prefetcher"
        )
    if prefetcher:
        mean, std = (torch.tensor([255 * value for value in config[key]]).view(-1, 1, 1) for key in ("mean", "std"))
        draft.normalize = statistics("standardize_bytes", mean, std)
        draft.output = draft.output.replace(dtype="float32")
        transform = transforms.Compose([transform, lambda tensor: tensor.float().sub_(mean).div_(std)])
    return draft.finish(source_of(transform, source, loader), exif=exif, pillow=pillow, approximate=approximate)


def _data_config(timm: Any, model: Any, use_test_size: bool) -> dict[str, Any]:
    if isinstance(model, str):
        model = _pretrained_config(timm, model)
    known = model if isinstance(model, Mapping) else getattr(getattr(model, "module", model), "pretrained_cfg", None)
    if not known or "input_size" not in known:
        raise InputError(
            f"from_timm takes a timm model, its name, or a data config with an input_size, not this "
            f"{type(model).__name__}",
            "for a transform, use from_torchvision",
        )
    config = dict(timm.data.resolve_data_config(pretrained_cfg=dict(known), use_test_size=use_test_size))
    if isinstance(model, Mapping) and "architecture" not in known and not use_test_size:
        # A data config goes to create_transform as it is, whose defaults are not resolve_data_config's.
        config = {"mean": config["mean"], "std": config["std"]}
        config.update((key, known[key]) for key in _CONFIG_KEYS if key in known)
    if isinstance(model, Mapping):
        if known.get("is_training"):
            raise InputError("this data config is for training, which is random", "import the evaluation config")
        config.update(_other_options(timm, known))
    return config


def _other_options(timm: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    """What else create_transform would take from a config. A key that timm does not know is a mistake."""
    options = inspect.signature(timm.data.create_transform).parameters
    describing = {field.name for field in dataclasses.fields(timm.models.PretrainedCfg)}
    if "architecture" not in known:
        for key in known:
            choice("key of a data config", key, [*options, *describing])
    return {key: known[key] for key in options if key in known and key not in _CONFIG_KEYS}


def _create_transform(timm: Any, config: Mapping[str, Any]) -> Any:
    try:
        return timm.data.create_transform(**config)
    except Exception as error:  # timm asserts, and imports TensorFlow for one option
        raise InputError(f"timm can't make a transform of this config ({first_line(error)})") from error


def _pretrained_config(timm: Any, name: str) -> Mapping[str, Any]:
    try:
        if "/" in name:
            hub_name = name.replace("hf-hub:", "").replace("hf_hub:", "")
            config: Mapping[str, Any] = timm.models.load_model_config_from_hf(hub_name)[0]
            return config
        return dict(timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict())
    except Exception as error:  # the hub's client has error types of its own
        raise InputError(f"timm has no configuration for {name!r} ({first_line(error)})", "check the name") from error
