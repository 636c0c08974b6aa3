"""A spec made callable."""

from __future__ import annotations

import contextlib
import io
import os
import threading
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np

from ._support.extras import require
from ._support.files import PathLike, write_bytes
from .backends import make_backend
from .backends.runner import Batch, Runner
from .errors import InputError
from .inputs import HOST, Frame, is_array, to_frame
from .inputs.video import VideoFrame
from .plan import Size
from .plan.extent import as_size, fixed_size, for_given_matrices
from .plan.geometry import Geometry, as_coordinates
from .plan.matrices import as_matrix
from .plan.wording import describe
from .spec import Spec
from .spec.storage import parse_spec, spec_text
from .torch_transform import TorchTransform

if TYPE_CHECKING:
    import onnx


class Pipeline:
    """Turns images into one model's input tensors. Immutable, picklable and safe to share between threads.

    An image is a path, a file or its bytes, a PIL image, a `VideoFrame`, or a uint8 array whose `format` is named:
    rgb, bgr, rgba, bgra, gray, nv12, nv21, i420, yuyv, uyvy, bayer_rggb, bayer_bggr, bayer_grbg or bayer_gbrg. YUV
    names its `matrix` (bt601 or bt709) and `range` (limited or full) too.
    Results are NumPy arrays. The torch backend answers tensors in kind, and the cuda backend arrays on the GPU.
    """

    def __init__(self, spec: Spec, *, backend: str | None = None, **backend_options: str) -> None:
        if not isinstance(spec, Spec):
            raise InputError(f"Pipeline takes a Spec, not {type(spec).__name__}", "for a file use load()")
        self._spec = spec
        self._request = backend, backend_options
        self._backend = make_backend(backend, backend_options)
        self._runner = Runner(spec, self._backend)
        self._for_matrices: Runner | None = None

    @property
    def spec(self) -> Spec:
        """The frozen data that defines it."""
        return self._spec

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of the spec, without its notes."""
        return self._spec.fingerprint

    @property
    def backend(self) -> str:
        """Its name, such as "native"."""
        return self._backend.name

    @property
    def backend_description(self) -> str:
        """The backend with its instruction set, device or provider."""
        return self._backend.description

    @property
    def output_shape(self) -> tuple[int, int, int] | None:
        """The tensor's shape, or None if it depends on the image."""
        size = fixed_size(self._spec)
        return self._spec.output.shape(size) if size else None

    def with_backend(self, backend: str | None, **options: str) -> Pipeline:
        """The same pipeline on another backend. One that can't run here is an error, never a fallback."""
        return Pipeline(self._spec, backend=backend, **options)

    def with_spec(self, spec: Spec) -> Pipeline:
        """Another spec on the same backend."""
        backend, options = self._request
        return Pipeline(spec, backend=backend, **options)

    def save(self, path: PathLike) -> None:
        """Writes the spec as JSON, for `load`."""
        write_bytes(path, spec_text(self._spec).encode())

    def __call__(
        self,
        image: Any,
        *,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
        out: Any = None,
    ) -> Any:
        """One image's tensor, with no batch axis."""
        return self._runner.run(self.frame_of(image, format, matrix, range), out)

    def frame_of(
        self, image: Any, format: str | None = None, matrix: str | None = None, range: str | None = None
    ) -> Frame:
        image = self._backend.adopt(image)
        return to_frame(image, self._spec.decode, format, matrix, range, self._backend.memory_of(image))

    def run_frame(self, frame: Frame, out: Any = None) -> np.ndarray:
        """The tensor of an input that has been decoded and checked already."""
        tensor: np.ndarray = self._runner.run(frame, out)
        return tensor

    def batch(
        self,
        images: Iterable[Any],
        *,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
        out: Any = None,
        threads: int | None = None,
        pad: bool = False,
    ) -> Any:
        """The images' tensors, stacked. `threads` defaults to the cores that this process may use.

        Tensors of unequal size are an error unless `pad` is set, which adds zeros below and to the right.
        """
        images = self._backend.adopt(images)
        check_is_a_list(images)
        items = [self._backend.adopt(image) for image in images]
        memories = {self._backend.memory_of(item) for item in items or [images]}
        memory = memories.pop() if len(memories) == 1 else HOST
        if not items and memory is not HOST:  # an empty stack still has a dtype and a size, as one image shows
            like = memory.stand_in(images)
            plan = self._runner.plan(self.frame_of(like, format, matrix, range).size)
            empty = self._backend.memory_for(out, memory).output(out, (0, *plan.shape), plan.dtype, like)
            return memory.handed_back(empty) if out is None else out
        has_arrays = any(map(is_array, items))
        # A PIL image or an open file may be in the list twice, and reading one moves its place in the file.
        locks = {id(item): threading.Lock() for item in items if hasattr(item, "seek")}

        def frame_at(index: int) -> Frame:
            item = items[index]
            with locks.get(id(item)) or contextlib.nullcontext():
                if has_arrays and not is_array(item):
                    return to_frame(item, self._spec.decode)
                return to_frame(item, self._spec.decode, format, matrix, range, memory)

        like = items[0] if items else None
        borrowed = [index for index, item in enumerate(items) if is_array(item) or isinstance(item, VideoFrame)]
        return self._runner.stack(Batch(frame_at, len(items), memory, "image", like, borrowed), out, threads, pad)

    def crops(
        self,
        frame: Any,
        boxes: Any,
        *,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
        out: Any = None,
        threads: int | None = None,
        pad: bool = False,
    ) -> Any:
        """One tensor per xyxy box, each equal to this pipeline on Pillow's crop of that box.

        Edges are rounded half to even, and what lies outside the frame is black. A spec that warps by the rule
        "box" takes each box as that says.
        """
        whole = self.frame_of(frame, format, matrix, range)
        return self._runner.stack(Batch.of_parts(whole, self.windows(whole, boxes), "box"), out, threads, pad)

    def windows(self, whole: Frame, boxes: Any) -> list[Frame]:
        edges = as_coordinates(boxes, 4, "boxes")
        if edges.ndim != 2:
            raise InputError(f"boxes must have shape (N, 4), not {edges.shape}")
        return [whole.at_box(self._spec, box, f"box {index}") for index, box in enumerate(edges.tolist())]

    def warps(
        self,
        frame: Any,
        matrices: Any,
        *,
        format: str | None = None,
        matrix: str | None = None,
        range: str | None = None,
        out: Any = None,
        threads: int | None = None,
    ) -> Any:
        """One tensor per matrix, which is 2 x 3 or 3 x 3 and leads from the frame to the result, as OpenCV takes it.

        The spec's warp step says with which kernel, and to which size.
        """
        if getattr(matrices, "ndim", None) in (0, 2) or not isinstance(matrices, Iterable):
            raise InputError("warps takes a list of matrices", "for one, pass [matrix]")
        given = [as_matrix(each, f"matrix {index}") for index, each in enumerate(matrices)]
        whole = self.frame_of(frame, format, matrix, range)
        frames = [whole._replace(matrix=each) for each in given]
        return self._warper().stack(Batch.of_parts(whole, frames, "matrix"), out, threads, pad=False)

    def _warper(self) -> Runner:
        if self._for_matrices is None:
            self._for_matrices = Runner(for_given_matrices(self._spec), self._backend)
        return self._for_matrices

    def geometry(self, source_size: Size, *, box: Any = None, matrix: Any = None) -> Geometry:
        """Maps boxes, points and masks for a source of this (height, width).

        With the `box` that `crops` was given, or the `matrix` that `warps` was, it is for that tensor and its frame.
        """
        size = as_size(source_size, "source_size")
        if box is not None and matrix is not None:
            raise InputError("give either a box or a matrix, not both")
        if matrix is not None:
            return Geometry(self._warper().plan(size, as_matrix(matrix, "the matrix")))
        if box is None:
            return Geometry(self._runner.plan(size))
        edges = as_coordinates(box, 4, "the box")
        if edges.ndim != 1:
            raise InputError(f"the box must be x1, y1, x2, y2, not of shape {edges.shape}")
        return self.geometry_of(Frame("rgb", (), size).at_box(self._spec, edges.tolist()), size)

    def geometry_of(self, window: Frame, frame_size: Size) -> Geometry:
        return Geometry(self._runner.plan(window.size, window.matrix), frame_size, window.origin)

    def to_torch(self, *, unmoved: Iterable[int | str] = ()) -> TorchTransform[Pipeline]:
        """This pipeline as a transform for a torch data set: picklable, and returning tensors.

        Called with an image and a target, it moves the target's boxes, masks and keypoints too. `unmoved` has the keys
        of any other parts of the target that are to stay as they are.
        """
        return TorchTransform(self, unmoved)

    def to_onnx(
        self,
        input_size: Size | None = None,
        *,
        format: str = "rgb",
        matrix: str | None = None,
        range: str | None = None,
        input_dtype: str = "uint8",
        model: PathLike | None = None,
    ) -> onnx.ModelProto:
        """The pipeline as an exact ONNX graph, from N x H x W x 3 pixels (N x 3H/2 x W for nv12) to N tensors.

        With `input_size` it keeps to what TensorRT 8.5 documents. Without, it takes any size, on onnxruntime.
        `model` is an ONNX file to join it to. The graph is run on probe images before it is returned.
        """
        require("onnx", "to_onnx()")
        from .backends.onnx.checking import checked_graph
        from .backends.onnx.graph import PixelInput

        size = None if input_size is None else as_size(input_size, "input_size")
        return checked_graph(self._spec, PixelInput(size, format, matrix, range, input_dtype), model)

    def __reduce__(self) -> tuple[Any, ...]:
        backend, options = self._request
        return _unpickle, (spec_text(self._spec), backend, options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and other.fingerprint == self.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Pipeline {self.fingerprint[:12]}: {describe(self._spec)}; backend {self.backend}>"


def _unpickle(text: str, backend: str | None, options: dict[str, str]) -> Pipeline:
    return Pipeline(parse_spec(text, "a pickled pipeline"), backend=backend, **options)


def check_is_a_list(images: object) -> None:
    is_one = isinstance(images, (str, bytes, os.PathLike, io.IOBase)) or getattr(images, "ndim", None) == 0
    if is_one or not isinstance(images, Iterable):
        raise InputError("batch takes a list of images", "for one image, call the pipeline itself")


def as_pipeline(value: object, what: str) -> Pipeline:
    if not isinstance(value, Pipeline):
        raise InputError(f"{what} must be a Pipeline, not {type(value).__name__}", "see preset(), load() and from_*()")
    return value
