"""timm's evaluation transform, which is built from torchvision's."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from ..errors import InputError, choice, first_line
from ..extras import require
from ..pipeline import Pipeline
from .draft import statistics
from .torchvision import read_transform, runner

_CONFIG_KEYS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode", "crop_border_pixels")


def from_timm(
    model: Any,
    *,
    source: str = "pil",
    exif: str = "ignore",
    pillow: str | None = None,
    approximate: bool = False,
    use_test_size: bool = False,
    prefetcher: bool = False,
) -> Pipeline:
    """The pipeline equal to timm's `create_transform` for a model, a model's name or a data config.

    `prefetcher=True` normalises as timm's prefetching loader does, which its train.py and validate.py use.
    With `source="tensor"` timm resizes floats, which needs `approximate=True`.
    """
    timm = require("timm", "from_timm")
    import torch
    from torchvision import transforms

    source = choice("source", source, ("pil", "tensor"))
    config = _data_config(timm, model, use_test_size)
    steps = [timm.data.create_transform(**config, use_prefetcher=prefetcher)]
    if source == "tensor" and not prefetcher:
        steps.insert(0, transforms.ConvertImageDtype(torch.float32))
    if np.size(config["input_size"]) == 3 and config["input_size"][0] == 1:
        steps.insert(0, transforms.Grayscale())
    transform = transforms.Compose(steps)
    draft = read_transform(transform, source, f"timm {timm.__version__}")
    if prefetcher:
        mean, std = (torch.tensor([255 * value for value in config[key]]).view(-1, 1, 1) for key in ("mean", "std"))
        draft.normalize = statistics("standardize_bytes", mean, std)
        draft.output = draft.output.replace(dtype="float32")
        transform = transforms.Compose([transform, lambda tensor: tensor.float().sub_(mean).div_(std)])
    return draft.finish(runner(transform, source), exif=exif, pillow=pillow, approximate=approximate)


def _data_config(timm: Any, model: Any, use_test_size: bool) -> dict[str, Any]:
    if isinstance(model, str):
        model = _pretrained_config(timm, model)
    known = model if isinstance(model, Mapping) else getattr(getattr(model, "module", model), "pretrained_cfg", None)
    if not known or "input_size" not in known:
        raise InputError(
            f"from_timm takes a timm model, its name, or a data config with an input_size, not this "
            f"{type(model).__name__}; for a transform, use from_torchvision"
        )
    config = dict(timm.data.resolve_data_config(pretrained_cfg=dict(known), use_test_size=use_test_size))
    if isinstance(model, Mapping) and "architecture" not in known and not use_test_size:
        # A data config goes to create_transform as it is, whose defaults are not resolve_data_config's.
        config = {"mean": config["mean"], "std": config["std"]}
        config.update((key, known[key]) for key in _CONFIG_KEYS if key in known)
        if known.get("is_training"):
            raise InputError("this data config is for training, which is random; import the evaluation config")
    return config


def _pretrained_config(timm: Any, name: str) -> Mapping[str, Any]:
    try:
        if "/" in name:
            hub_name = name.replace("hf-hub:", "").replace("hf_hub:", "")
            config: Mapping[str, Any] = timm.models.load_model_config_from_hf(hub_name)[0]
            return config
        return dict(timm.get_pretrained_cfg(name, allow_unregistered=False).to_dict())
    except Exception as error:  # the hub's client has error types of its own
        raise InputError(f"timm has no configuration for {name!r} ({first_line(error)}); check the name") from error
