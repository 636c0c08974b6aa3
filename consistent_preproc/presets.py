"""Each framework's usual recipe. A preset never looks at what is installed."""

from __future__ import annotations

import inspect
from typing import Any, Callable, NamedTuple, Sequence, Union

from .errors import InputError, choice, suggest
from .pipeline import Pipeline
from .spec import (
    CenterCrop,
    Decode,
    Detectron2ShortSide,
    Exact,
    Fit,
    FixedHeight,
    GivenMatrix,
    LimitSides,
    Normalize,
    Output,
    PadToMultiple,
    PadToSize,
    Resize,
    ShortSide,
    Snap,
    Spec,
    Warp,
)

Side = Union[int, Sequence[int]]
Values = Sequence[float]

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BYTE_MEAN, _BYTE_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_YOLO_GRAY = 114
WITH_INIT = "The init command takes each as --set KEY=VALUE"

ARCFACE_TEMPLATE = ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))
"""Where insightface puts the eyes, the nose and the corners of the mouth in 112 x 112 pixels, as (x, y)."""


class _Question(NamedTuple):
    """A choice to which a framework's users give more than one answer."""

    options: tuple[str, ...]  # all of them are required
    answers: str  # who uses which
    unless: str = ""  # a flag that settles it too


_QUESTIONS: dict[str, list[_Question]] = {
    "ultralytics": [
        _Question(
            ("auto",),
            "auto=False pads to the full size, as training and exported models do; auto=True pads only to the "
            "stride, as YOLO.predict does for a .pt model; RT-DETR takes stretch=True instead",
            unless="stretch",
        ),
    ],
    "yolov5-val": [
        _Question(("rounding",), 'rounding="floor" is every release up to v7.0; rounding="ceil" is the main branch'),
        _Question(
            ("batch_shape",),
            "batch_shape=None pads to a square, as val.py does for exported models; for a .pt model it pads each "
            "batch to a rectangle, such as batch_shape=(512,672) for 480x640 images",
        ),
    ],
    "keras": [
        _Question(
            ("mode",),
            'mode="tf" is for MobileNet and Inception, mode="caffe" for ResNet50 and VGG, mode="torch" for '
            'DenseNet, and mode="none" for EfficientNet and ConvNeXt',
        ),
        _Question(
            ("loader",),
            'loader="load_img" resizes as keras.utils.load_img does; loader="tensorflow" resizes as '
            "image_dataset_from_directory and tf.image.resize do",
        ),
    ],
    "insightface": [
        _Question(("opencv",), "opencv=4 aligns faces as published models were trained; opencv=5 is OpenCV 5's warp"),
        _Question(
            ("mean", "std"),
            "mean=127.5, std=127.5 is for models trained with torch; mean=0, std=1 is for models converted from "
            "MXNet, whose graph begins with a Sub and a Mul",
        ),
    ],
    "detectron2": [
        _Question(
            ("size_divisibility",), "size_divisibility=32 is for FPN models; size_divisibility=0 is for C4 and DC5"
        ),
    ],
    "paddleocr-det": [
        _Question(
            ("limit_type", "size"),
            'limit_type="min", size=64 is PaddleOCR() from version 3; limit_type="max", size=960 is PaddleOCR() '
            'before that, and the TextDetection module; limit_type="min", size=736 is the evaluation in training',
        ),
        _Question(
            ("normalize",),
            'normalize="paddlex" rounds as inference does from version 3; normalize="ppocr" rounds as training '
            "does, and inference before version 3",
        ),
    ],
}


def preset(
    name: str, *, pillow: str | None = None, exif: str | None = None, sixteen_bit: str = "high_byte", **options: Any
) -> Pipeline:
    """The pipeline of a named recipe; docs/frameworks.md lists each with its options.

    An option with more than one usual answer is required, and the error says who uses which.
    `pillow` is the version that the model was trained with, if that was 12.2 or later.
    `exif` overrides the policy of the framework's own loader. `sixteen_bit="clip_gray"` is what Pillow-based
    loaders do to 16-bit gray.
    """
    name = choice("preset", name, PRESETS)
    build = PRESETS[name]
    known = [*inspect.signature(build).parameters, "pillow", "exif", "sixteen_bit"]
    for option in options:
        if option not in known:
            raise InputError(f"preset {name!r} has no option {option!r}", suggest(option, known))
    _require_answers(name, options)
    spec = build(**options).for_pillow(pillow)
    decode = Decode(exif=exif or spec.decode.exif, sixteen_bit=sixteen_bit, note=f"preset {name}")
    return Pipeline(spec.replace(decode=decode))


def _require_answers(name: str, options: dict[str, Any]) -> None:
    needs = [
        f"{' and '.join(question.options)}: {question.answers}"
        for question in _QUESTIONS.get(name, ())
        if not (options.keys() >= set(question.options) or options.get(question.unless))
    ]
    if needs:
        raise InputError(f"preset {name!r} needs {'. It also needs '.join(needs)}. {WITH_INIT}")


def _pair(size: Side) -> Any:
    return (size, size) if not isinstance(size, (tuple, list)) else size


def _torchvision_imagenet(
    size: Side = 224,
    resize: int | None = None,
    interpolation: str = "bilinear",
    mean: Values = IMAGENET_MEAN,
    std: Values = IMAGENET_STD,
) -> Spec:
    crop = CenterCrop(size=_pair(size))
    return Spec(
        steps=[Resize(kernel=f"pillow.{interpolation}", to=_short_side_for(crop, resize)), crop],
        normalize=Normalize(formula="divide_then_standardize", mean=mean, std=std),
    )


def _short_side_for(crop: CenterCrop, resize: int | None) -> ShortSide:
    """256 for a crop of 224, and in that proportion for others."""
    return ShortSide(length=max(crop.size) * 256 // 224 if resize is None else resize)


def _yolov5(size: Side = 640, stride: int = 32, auto: bool = False, scaleup: bool = True) -> Spec:
    return ultralytics_spec(size, stride, auto, scaleup)


def ultralytics_spec(
    size: Side = 640,
    stride: int = 32,
    auto: bool = False,
    scaleup: bool = True,
    center: bool = True,
    stretch: bool = False,
) -> Spec:
    for option, value in (("auto", auto), ("center", center), ("stretch", stretch)):
        if not isinstance(value, bool):
            raise InputError(f"{option} must be true or false, not {value!r}")
    if stretch and (auto or not scaleup or not center):
        raise InputError("stretch pads nothing and resizes every image, so it can't go with auto, center or scaleup")
    position = "center" if center else "top_left"
    letterbox = [
        Resize(kernel="opencv.linear", to=Fit(size=_pair(size), enlarge=scaleup)),
        PadToSize(size=_pair(size), position=position, stride=stride if auto else None, fill=_YOLO_GRAY),
    ]
    return Spec(
        decode=Decode(exif="apply"),
        steps=[Resize(kernel="opencv.linear", to=Exact(size=_pair(size)))] if stretch else letterbox,
        normalize=Normalize(formula="divide_then_standardize"),
    )


def _yolov5_val(batch_shape: Side | None, rounding: str, size: Side = 640) -> Spec:
    box = _pair(max(Exact(size=_pair(size)).size))  # the loader knows only a long side
    load = Resize(
        kernel="opencv.area",
        enlarge_kernel="opencv.linear",
        to=Fit(size=box, rounding=choice("rounding", rounding, ("ceil", "floor"))),
    )
    # The loader's ceil can overshoot by one pixel, which the letterbox then resizes away.
    letterbox = ultralytics_spec(size if batch_shape is None else batch_shape, scaleup=False)
    return letterbox.replace(steps=[load, *letterbox.steps])


def _mmdet(
    scale: Side = (1333, 800), pad_size_divisor: int = 32, mean: Values = _BYTE_MEAN, std: Values = _BYTE_STD
) -> Spec:
    rule = Fit(size=_pair(scale), rounding="round_half_up", either_orientation=True)
    return Spec(
        decode=Decode(exif="apply"),
        steps=[
            Resize(kernel="opencv.linear", to=rule.replace(size=sorted(rule.size))),
            PadToMultiple(multiple=pad_size_divisor, tensor_fill=0),
        ],
        normalize=Normalize(formula="standardize_bytes", mean=mean, std=std),
    )


def _mmpretrain(
    size: Side = 224,
    resize: int | None = None,
    kernel: str = "opencv.linear",
    mean: Values = _BYTE_MEAN,
    std: Values = _BYTE_STD,
) -> Spec:
    crop = CenterCrop(size=_pair(size), if_smaller="keep")
    return Spec(
        decode=Decode(exif="apply"),
        steps=[Resize(kernel=kernel, to=_short_side_for(crop, resize)), crop],
        normalize=Normalize(formula="standardize_bytes", mean=mean, std=std),
    )


def _detectron2(
    size_divisibility: int,
    size: int = 800,
    max_size: int = 1333,
    channels: str = "bgr",
    mean: Values = _BYTE_MEAN[::-1],
    std: Values = (1.0,),
) -> Spec:
    resize = Resize(kernel="pillow.bilinear", to=Detectron2ShortSide(length=size, max_long_side=max_size))
    padding = [PadToMultiple(multiple=size_divisibility, tensor_fill=0)] if size_divisibility else []
    return Spec(
        decode=Decode(exif="apply"),
        steps=[resize, *padding],
        normalize=Normalize(formula="standardize_bytes", mean=mean, std=std),
        output=Output(channels=channels),
    )


def _keras(mode: str, loader: str, size: Side = 224) -> Spec:
    normalizes = {
        "tf": Normalize(formula="divide_then_standardize", mean=0.5, std=0.5),  # the same bits as x / 127.5 - 1
        "caffe": Normalize(formula="standardize_bytes", mean=(103.939, 116.779, 123.68)),
        "torch": Normalize(formula="divide_then_standardize", mean=IMAGENET_MEAN, std=IMAGENET_STD),
        "none": Normalize(formula="none"),
    }
    resizes = {
        "load_img": Resize(kernel="pillow.nearest", to=Exact(size=_pair(size))),
        "tensorflow": Resize(kernel="tensorflow.bilinear", to=Exact(size=_pair(size)), floats="unscaled"),
    }
    mode = choice("mode", mode, normalizes)
    return Spec(
        steps=[resizes[choice("loader", loader, resizes)]],
        normalize=normalizes[mode],
        output=Output(channels="bgr" if mode == "caffe" else "rgb", layout="hwc"),
    )


def _paddleocr_det(
    limit_type: str,
    size: int,
    normalize: str,
    max_size: int | None = 4000,
    enlarge: bool = False,
    mean: Values = IMAGENET_MEAN,
    std: Values = IMAGENET_STD,
) -> Spec:
    limit: Fit | LimitSides
    if choice("limit_type", limit_type, ("max", "min")) == "max":
        limit = Fit(size=(size, size), rounding="floor", enlarge=enlarge)
    elif enlarge:
        raise InputError('enlarge goes with limit_type="max"', '"min" enlarges small images already')
    else:
        limit = LimitSides(min_short_side=size, max_long_side=max_size)
    values = Normalize(formula="multiply_then_standardize", mean=mean, std=std)
    if choice("normalize", normalize, ("paddlex", "ppocr")) == "paddlex":
        means, stds = (given * (3 // len(given)) for given in (values.mean, values.std))
        values = Normalize(
            formula="scale_and_offset",
            scale=[1 / 255 / each for each in stds],
            offset=[-center / each for center, each in zip(means, stds)],
        )
    return Spec(
        decode=Decode(exif="apply"),
        steps=[Resize(kernel="opencv.linear", to=Snap(first=limit, multiple=32))],
        normalize=values,
        output=Output(channels="bgr"),
    )


def _paddleocr_rec(size: Side = (48, 320), max_width: int = 3200) -> Spec:
    height, width = Exact(size=_pair(size)).size
    rule = FixedHeight(height=height, max_width=max_width, floor_above=width if width < max_width else None)
    return Spec(
        decode=Decode(exif="apply"),
        steps=[
            Resize(kernel="opencv.linear", to=rule),
            PadToSize(size=(height, width), position="top_left", tensor_fill=0),
        ],
        normalize=Normalize(formula="divide_then_standardize", mean=0.5, std=0.5),
        output=Output(channels="bgr"),
    )


def _insightface(opencv: int, mean: float | Values, std: float | Values, size: Side = 112) -> Spec:
    kernel = f"opencv.linear@{choice('OpenCV version', str(opencv), ('4', '5'))}"
    return Spec(
        decode=Decode(exif="apply"),
        steps=[
            Warp(kernel=kernel, size=_pair(size), by=GivenMatrix()),
            Resize(kernel="opencv.linear", to=Exact(size=_pair(size))),  # for a face that is aligned already
        ],
        normalize=Normalize(formula="standardize_bytes_by_reciprocal", mean=mean, std=std),
    )


def _insightface_det(size: Side = 640) -> Spec:
    return Spec(
        decode=Decode(exif="apply"),
        steps=[
            Resize(kernel="opencv.linear", to=Fit(size=_pair(size), rounding="floor", ratio="aspect")),
            PadToSize(size=_pair(size), position="top_left"),
        ],
        normalize=Normalize(formula="standardize_bytes_by_reciprocal", mean=127.5, std=128),
    )


PRESETS: dict[str, Callable[..., Spec]] = {
    "torchvision-imagenet": _torchvision_imagenet,
    "yolov5": _yolov5,
    "ultralytics": ultralytics_spec,
    "yolov5-val": _yolov5_val,
    "mmdet": _mmdet,
    "mmpretrain": _mmpretrain,
    "detectron2": _detectron2,
    "keras": _keras,
    "paddleocr-det": _paddleocr_det,
    "paddleocr-rec": _paddleocr_rec,
    "insightface": _insightface,
    "insightface-det": _insightface_det,
}
