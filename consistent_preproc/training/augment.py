"""Random resized crops and flips that are a function of the seed, the epoch and the sample's id."""

from __future__ import annotations

import contextlib
import math
import os
import random
import threading
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple

import numpy as np
import torch
from PIL import Image

from ..errors import InputError, choice, first_line
from ..inputs import Frame, to_frame
from ..pipeline import Pipeline, as_pipeline
from ..plan import Size
from ..plan.extent import as_size, fixed_size
from ..spec import Exact, Grayscale, Resize
from ..targets.moving import Move, box_areas, rows_of
from .hashing import plain_id, random_words, whole_number

_TRIES = 10
_LEAST_AREA = 0.01  # in pixels, which is more than the rounding of a box that is clipped to nothing
_LOCKS: dict[int, threading.RLock] = {}


class Draw(NamedTuple):
    """One sample's crop, as xyxy in whole pixels, its flip, and the seed of `extra`."""

    box: tuple[int, int, int, int]
    flipped: bool
    seed: int


class Augment:
    """torchvision's RandomResizedCrop and horizontal flip, with the pipeline's own decoding, kernel and table.

    `extra` is any further augmentation of the flipped crop. It takes and gives a uint8 3 x H x W RGB tensor, or with
    `extra_takes="pil"` a PIL image, as timm's RandAugment does. `after` takes and gives the normalised tensor, as
    RandomErasing does. Both run with the global generators seeded for this sample. Boxes, masks and keypoints can't
    follow them, so those need `extra_moves_pixels=False` and `after_moves_pixels=False`, as is true of ColorJitter.
    `flip_pairs` are the keypoints that a flip swaps, such as the left and the right eye.
    The crop is stretched to `size` with `kernel`, which default to the pipeline's. With `letterbox` it goes through all
    of the pipeline's steps instead, and so keeps its shape and gets the padding of inference.
    Unless `drop` is off, an object whose box the crop leaves out is dropped, with its labels.
    """

    # For pickles that were made without these.
    extra_takes: str = "tensor"
    after: Callable[[torch.Tensor], Any] | None = None
    extra_moves_pixels: bool = True
    after_moves_pixels: bool = True
    flip_pairs: list[tuple[int, int]] | None = None
    letterbox: bool = False
    drop: bool = False

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        seed: int,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        flip: float = 0.5,
        flip_pairs: Iterable[tuple[int, int]] | None = None,
        extra: Callable[[Any], Any] | None = None,
        extra_takes: str = "tensor",
        extra_moves_pixels: bool = True,
        after: Callable[[torch.Tensor], Any] | None = None,
        after_moves_pixels: bool = True,
        size: Size | None = None,
        kernel: str | None = None,
        letterbox: bool = False,
        drop: bool = True,
    ) -> None:
        spec = as_pipeline(pipeline, "the first argument of Augment").spec
        self.seed, self.extra = whole_number(seed, "seed"), extra
        self.scale, self.ratio, self.flip = _bounds(scale, "scale"), _bounds(ratio, "ratio"), flip
        self.extra_takes, self.after = choice("extra_takes", extra_takes, ("tensor", "pil")), after
        self.extra_moves_pixels, self.after_moves_pixels = extra_moves_pixels, after_moves_pixels
        self.flip_pairs = None if flip_pairs is None else _pairs(flip_pairs)
        for name, function in (("extra", extra), ("after", after)):
            if function is not None and not callable(function):
                raise InputError(
                    f"{name} must be one function, not a {type(function).__name__}", "see transforms.Compose"
                )
        if not (isinstance(flip, (int, float)) and 0 <= flip <= 1):
            raise InputError(f"flip is a probability from 0 to 1, not {flip!r}")
        self.letterbox, self.drop = letterbox, drop
        if letterbox:
            if size or kernel:
                raise InputError(
                    "with letterbox, the pipeline's own steps give the size and the kernel", "leave those out"
                )
            self._whole = pipeline
            return
        size = fixed_size(spec) if size is None else as_size(size, "size")
        own = next((step for step in spec.steps if isinstance(step, Resize)), None)
        if size is None or not (own or kernel):
            raise InputError(
                f"this pipeline has no {'kernel' if size else 'one size'} to crop with", "give size= and kernel="
            )
        resize = own.replace(to=Exact(size=size)) if own and not kernel else Resize(kernel=kernel, to=Exact(size=size))
        steps = [resize if step is own else step for step in spec.steps if step is own or isinstance(step, Grayscale)]
        self._whole = pipeline.with_spec(spec.replace(steps=steps if own else [resize, *steps]))
        self._to_pixels = pipeline.with_spec(self._whole.spec.geometry_only())
        # `extra` may have put colour back into a gray image.
        gray = [step for step in steps if isinstance(step, Grayscale) and spec.output.channels == "gray"]
        self._to_tensor = pipeline.with_spec(spec.replace(steps=[Grayscale(formula="pillow")] if gray else []))

    def draw(self, source_size: Size, *, key: Any, epoch: int) -> Draw:
        """The random choices for one sample."""
        height, width = source_size
        seed, *words = random_words(4 + 2 * _TRIES, "augment", self.seed, whole_number(epoch, "epoch"), plain_id(key))
        uniform = ((word >> 11) / 2**53 for word in words)  # as many bits as a float holds
        flip, down, across = next(uniform), next(uniform), next(uniform)
        for area_draw, ratio_draw in zip(uniform, uniform):  # the first try nearly always fits
            area = height * width * (self.scale[0] + area_draw * (self.scale[1] - self.scale[0]))
            ratio = self.ratio[0] * (self.ratio[1] / self.ratio[0]) ** ratio_draw
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
                break
        else:
            rows = min(height, max(round(width / self.ratio[0]), 1))
            columns = min(width, max(round(height * self.ratio[1]), 1))
            top, left = (height - rows) // 2, (width - columns) // 2
        return Draw((left, top, left + columns, top + rows), flip < self.flip, seed)

    def __call__(
        self,
        image: Any,
        *,
        key: Any,
        epoch: int,
        boxes: Any = None,
        mask: Any = None,
        keypoints: Any = None,
        labels: Any = None,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
    ) -> Any:
        """The image's tensor. Given `boxes`, a `mask` or `keypoints`, a dict of "image" and those, moved along.

        Boxes are xyxy in pixels, unless they are tv_tensors that name another format. A mask is ... x H x W, and
        keypoints are ... x K x 2, or ... x K x 3 with a visibility. A keypoint that the crop leaves out has the
        visibility 0. Objects are dropped only if you give their `labels` too. Otherwise a box that is left out
        has no area.
        """
        targets = {"boxes": boxes, "mask": mask, "keypoints": keypoints}
        targets = {kind: values for kind, values in targets.items() if values is not None}
        if labels is not None and (boxes is None or len(labels) != len(boxes)):
            raise InputError("labels go with boxes, one for each")
        options: Any = {"format": format, "matrix": matrix, "range": range}
        tensor, moved, kept = self.with_targets(image, targets, key=key, epoch=epoch, **options)
        if labels is not None:
            moved["labels"] = labels
        if labels is not None and kept is not None:
            is_one = {kind for kind in ("mask", "keypoints") if kind in moved and moved[kind].ndim == 2}
            moved = {kind: values if kind in is_one else rows_of(values, kept) for kind, values in moved.items()}
        return {"image": tensor, **moved} if targets else tensor

    def with_targets(
        self, image: Any, targets: Mapping[str, Any], *, key: Any, epoch: int, **options: Any
    ) -> tuple[torch.Tensor, dict[str, Any], np.ndarray | None]:
        """The tensor, the moved targets, and if some objects are to be dropped, the rows of the others."""
        if targets:
            self._check_that_labels_can_follow(has_keypoints="keypoints" in targets)
        frame = to_frame(image, self._whole.spec.decode, **options)
        draw = self.draw(frame.size, key=key, epoch=epoch)
        crop = frame.crop(draw.box)
        tensor = self._letterboxed(crop, draw) if self.letterbox else self._tensor(crop, draw)
        if self.after is not None:
            with _seeded(draw.seed ^ 1):  # other numbers than `extra` drew
                tensor = self.after(tensor)
            if not isinstance(tensor, torch.Tensor):
                raise InputError(f"after must return a tensor, not {type(tensor).__name__}")
        if not targets:
            return tensor, {}, None

        geometry = self._whole.geometry(crop.size)
        if self.extra is not None or self.after is not None:
            self._check_size(tensor, geometry.model_size)
        move = Move(
            frame.size, draw.box, geometry, ("crop" if self.letterbox else "tensor") if draw.flipped else "none"
        )
        moved = move.all(targets, self.flip_pairs or ())
        if not self.drop or "boxes" not in moved or moved["boxes"].ndim != 2:
            return tensor, moved, None
        is_shown = box_areas(moved["boxes"], geometry.image_box) > _LEAST_AREA
        return tensor, moved, None if is_shown.all() else np.flatnonzero(is_shown)

    def _check_that_labels_can_follow(self, *, has_keypoints: bool) -> None:
        for name, function, moves_pixels in (
            ("extra", self.extra, self.extra_moves_pixels),
            ("after", self.after, self.after_moves_pixels),
        ):
            if function is not None and moves_pixels:
                raise InputError(
                    f"boxes, masks and keypoints can't follow what {name} does to the image. If it moves no pixel, "
                    f"as ColorJitter and RandomErasing don't, pass {name}_moves_pixels=False to Augment. Otherwise "
                    "leave it out: RandAugment, for one, turns, shears and shifts"
                )
        if has_keypoints and self.flip and self.flip_pairs is None:
            raise InputError(
                "a flip turns a left eye into a right one, so name the keypoints that swap: pass flip_pairs=[(1, 2), "
                "...] to Augment, or flip_pairs=[] if none has a side, or flip=0"
            )

    def _check_size(self, tensor: torch.Tensor, size: Size) -> None:
        shape = tuple(tensor.shape)
        if size not in (shape[:2], shape[-2:]):
            raise InputError(
                f"extra or after made a tensor of shape {shape} from a crop of {size}, so it moves pixels, "
                "which boxes, masks and keypoints can't follow",
                "set the size with size=",
            )

    def _tensor(self, crop: Frame, draw: Draw) -> torch.Tensor:
        output = self._whole.spec.output
        if self.extra is None:
            tensor = torch.from_numpy(self._whole.run_frame(crop))
            if draw.flipped and output.layout == "hwc_as_chw":
                return torch.from_numpy(output.as_hwc(tensor.numpy())).flip(1).reshape(tensor.shape)
            return tensor.flip(1 if output.channel_axis else 2) if draw.flipped else tensor
        return torch.from_numpy(self._to_tensor(self._augmented(self._to_pixels.run_frame(crop), draw), format="rgb"))

    def _letterboxed(self, crop: Frame, draw: Draw) -> torch.Tensor:
        """The padding comes last, so that it is neither flipped nor tinted."""
        pixels = self._augmented(crop.rgb(), draw)
        if pixels.shape[:2] != crop.size:
            raise InputError(f"extra made an image of {pixels.shape[:2]} from a crop of {crop.size}", "keep its size")
        return torch.from_numpy(self._whole(pixels, format="rgb"))

    def _augmented(self, pixels: np.ndarray, draw: Draw) -> np.ndarray:
        pixels = pixels[:, ::-1] if draw.flipped else pixels
        if self.extra is None:
            return pixels
        with _seeded(draw.seed):
            return (_through_pil if self.extra_takes == "pil" else _through_tensor)(self.extra, pixels)


def _through_pil(extra: Callable[[Any], Any], pixels: np.ndarray) -> np.ndarray:
    image = extra(Image.fromarray(pixels))
    if not isinstance(image, Image.Image) or image.mode not in ("RGB", "L"):
        raise InputError('with extra_takes="pil", extra must return an RGB image; the pipeline normalises after it')
    return np.asarray(image.convert("RGB"))


def _through_tensor(extra: Callable[[Any], Any], pixels: np.ndarray) -> np.ndarray:
    try:
        tensor = extra(torch.from_numpy(pixels.transpose(2, 0, 1).copy()))
    except Exception as error:  # PIL's functions fail on a tensor in half a dozen ways
        if type(error).__module__ != "builtins":  # the caller's own, which they may be catching
            raise
        raise InputError(
            f"extra failed on a uint8 tensor ({first_line(error)})",
            'if it takes a PIL image, pass extra_takes="pil", and if it takes the normalised tensor, pass it as after=',
        ) from error
    if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.uint8 or tensor.shape[:-2] != (3,):
        raise InputError("extra must return a uint8 3 x H x W tensor; the pipeline normalises after it")
    return tensor.permute(1, 2, 0).contiguous().numpy()


def _bounds(pair: Any, what: str) -> tuple[float, float]:
    with contextlib.suppress(TypeError, ValueError):
        low, high = map(float, pair)
        if 0 < low <= high < math.inf:
            return low, high
    raise InputError(f"{what} must be (low, high), both above 0, not {pair!r:.60}")


def _pairs(given: Any) -> list[tuple[int, int]]:
    with contextlib.suppress(TypeError, ValueError):
        pairs = [(whole_number(one, "an index"), whole_number(other, "an index")) for one, other in given]
        if len({index for pair in pairs for index in pair}) == 2 * len(pairs):
            return pairs
    raise InputError(f"flip_pairs must be pairs of keypoints' indices, with no index twice, not {given!r:.60}")


def _lock_of(process: int) -> threading.RLock:
    """Threads share the global generators. A fork gets a lock of its own, since it may inherit one that is held."""
    return _LOCKS.setdefault(process, threading.RLock())


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The CPU's generators only: a loader's worker must not touch CUDA."""
    with _lock_of(os.getpid()):
        python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            torch.set_rng_state(cpu)
