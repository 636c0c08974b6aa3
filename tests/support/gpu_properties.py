"""The cuda backend against the reference, on a real GPU or under scripts/emulate-gpu. It needs no pytest.

python tests/support/gpu_properties.py [CHECK ...]     the default is all that a real GPU can run
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import mmap
import multiprocessing
import pickle
import random
import struct
import sys
import types

import numpy as np
from helpers import assert_identical, image, random_cases
from native_properties import compare_kernels, compare_specs, compare_wild_warps, random_frame

import consistent_preproc as cp
from consistent_preproc._support.gpu import open_gpu

CUDA = {"backend": "cuda"}
NV12 = {"format": "nv12", "matrix": "bt709", "range": "limited"}
BOXES = [[3, 5, 60, 70], [-8, 20, 40, 52], [50, 1, 125, 99]]


class Driver:
    """What a user's program does beside ours, straight through the driver."""

    def __init__(self):
        open_gpu(0)
        self.library, self.context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert self.library.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0) == 0

    def call(self, name, *arguments):
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        result = getattr(self.library, name)(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments))
        assert self.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())) == 0
        assert result == 0, f"{name} gave {result}"

    def new(self, name, argument):
        made = ctypes.c_uint64()
        self.call(name, ctypes.byref(made), argument)
        return made.value

    def new_stream(self):
        return self.new("cuStreamCreate", 1)  # one that does not wait for the default stream

    def begin_upload(self, address, array, stream):
        self.call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, stream)

    def copy_of(self, array, stream=None):
        """The array with its strides, in a block that begins and ends exactly where it does."""
        reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides)]
        before, bytes = -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + array.itemsize
        address = self.new("cuMemAlloc_v2", bytes)
        self.call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data - before, bytes, 0)
        self.call("cuStreamSynchronize", 0)
        return cp.DeviceArray(address + before, array.shape, array.dtype, strides=array.strides, stream=stream)

    def read(self, array, stream):
        """What work on that stream sees, with no wait for any other."""
        copy = np.empty(array.shape, array.dtype)
        self.call("cuMemcpyDtoHAsync_v2", copy.ctypes.data, array.pointer, copy.nbytes, stream)
        self.call("cuStreamSynchronize", stream)
        return copy

    def counts(self):
        """Only the emulated driver has these."""
        names = "allocations", "launches", "uploads", "uploaded_bytes", "waits"
        return dict(zip(names, (ctypes.c_uint64 * len(names)).in_dll(self.library, "emulated_counts")))


driver = functools.lru_cache(maxsize=None)(Driver)


def on_gpu(frame, stream=None):
    return (
        tuple(on_gpu(plane, stream) for plane in frame) if isinstance(frame, tuple) else driver().copy_of(frame, stream)
    )


def both(pipeline):
    return pipeline.with_backend("cuda"), pipeline.with_backend("reference")


def small_classifier():
    return both(cp.preset("torchvision-imagenet", size=32))


@contextlib.contextmanager
def refused(words, kind=cp.InputError):
    try:
        yield
    except kind as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"nothing was refused with {words!r}")


def kernels():
    compare_kernels(CUDA, 9)
    compare_wild_warps(CUDA, 100)


def specs():
    """From host arrays, with crops and warps."""
    compare_specs(CUDA, 300)


def frames_on_the_gpu(count=100):
    for reference, size, rng in random_cases(count, seed=7):
        frame, options = random_frame(size, rng)
        cuda, expected, there = reference.with_backend("cuda"), reference(frame, **options), on_gpu(frame)
        out = on_gpu((~expected.view(np.uint8)).view(expected.dtype))
        assert cuda(there, out=out, **options) is out
        assert_identical(out.numpy(), expected, (reference, size, options))
        boxes = [(shift, -shift, size[1] + shift, size[0] - shift) for shift in (0, 3)]
        assert_identical(
            cuda.crops(there, boxes, **options).numpy(), reference.crops(frame, boxes, **options), reference
        )


def camera_sizes():
    frame = image(1620, 2048, 1)[:, :1920, 0]
    for name in ("torchvision-imagenet", "yolov5"):
        cuda, reference = both(cp.preset(name))
        assert_identical(cuda(on_gpu(frame), **NV12).numpy(), reference(frame, **NV12), name)


def kinds_of_array():
    cuda, reference = small_classifier()
    pixels, stack = image(50, 70, 4), np.stack([image(40, 50, seed=seed) for seed in range(3)])
    for view in (pixels[..., :3], pixels[..., 2::-1], pixels[::-2, ::3, 1:], pixels.transpose(1, 0, 2)[..., :3]):
        assert_identical(cuda(on_gpu(view), format="rgb").numpy(), reference(view, format="rgb"), view.strides)
    planar = np.ascontiguousarray(stack[0].transpose(2, 0, 1)).transpose(1, 2, 0)
    assert_identical(cuda(on_gpu(planar), format="rgb").numpy(), reference(planar, format="rgb"))
    assert_identical(cuda.batch(on_gpu(stack), format="bgr").numpy(), reference.batch(stack, format="bgr"))
    assert cuda.batch(on_gpu(stack)[:0], format="bgr").shape == (0, 3, 32, 32)
    assert cuda.crops(on_gpu(stack[0]), np.zeros((0, 4)), format="bgr").shape == (0, 3, 32, 32)

    expected, there = reference(stack[0], format="rgb"), on_gpu(stack[0])
    foreign = types.SimpleNamespace(__cuda_array_interface__=there.__cuda_array_interface__)
    assert_identical(cuda(foreign, format="rgb").numpy(), expected)
    engine_input, on_host = on_gpu(np.zeros((1, 3, 32, 32), np.float32)), np.zeros((3, 32, 32), np.float32)
    assert_identical(cuda(stack[0], format="rgb", out=engine_input).numpy(), expected[None])
    assert_identical(cuda(there, format="rgb", out=on_host), expected)
    assert_identical(pickle.loads(pickle.dumps(cuda))(there, format="rgb").numpy(), expected)

    cuda, reference = both(
        reference.with_spec(reference.spec.replace(decode={"alpha": "composite", "background": [9, 80, 200]}))
    )
    for format in ("rgba", "bgra"):
        assert_identical(cuda(on_gpu(pixels), format=format).numpy(), reference(pixels, format=format), format)
    cuda, reference = both(reference.with_spec(reference.spec.replace(decode={"window": [9000, 40000]})))
    deep = image(50, 70, 2).view(np.uint16)[..., 0]
    assert_identical(cuda(on_gpu(deep), format="gray").numpy(), reference(deep, format="gray"))

    resize = {"op": "resize", "kernel": "opencv.linear", "to": {"rule": "short_side", "length": 20}}
    cuda, reference = both(cp.Pipeline(cp.Spec(steps=[resize, {**resize, "kernel": "pillow.box@13"}])))
    padded = cuda.crops(on_gpu(pixels), BOXES, format="rgba", pad=True)
    assert_identical(padded.numpy(), reference.crops(pixels, BOXES, format="rgba", pad=True))


def streams():
    """A camera writes on one stream and an engine reads on another, and neither waits for us."""
    cuda, reference = small_classifier()
    camera, engine = driver().new_stream(), driver().new_stream()
    frames = [image(90, 120, seed=seed) for seed in range(4)]
    frame, out = on_gpu(frames[0], camera), on_gpu(np.zeros((3, 32, 32), np.float32), engine)

    driver().begin_upload(frame.pointer, frames[3], camera)
    cuda(frame, format="rgb", out=out)
    assert_identical(driver().read(out, engine), reference(frames[3], format="rgb"), "after a late frame")

    driver().begin_upload(frame.pointer, frames[1], camera)
    cuda(frame, format="rgb", out=out)
    driver().begin_upload(frame.pointer, frames[2], camera)
    driver().call("cuStreamSynchronize", camera)
    assert_identical(driver().read(out, engine), reference(frames[1], format="rgb"), "before the next frame")

    # The plan is uploaded on the camera's stream, and then needed on the engine's.
    first = cuda(frame[:80], format="rgb")
    cuda(on_gpu(frames[3][:80], engine), format="rgb", out=out)
    assert_identical(driver().read(out, engine), reference(frames[3][:80], format="rgb"), "with a shared plan")
    assert first.__cuda_array_interface__["stream"] == camera
    assert_identical(driver().read(first, camera), reference(frames[2][:80], format="rgb"), "on the frame's stream")

    with_no_stream = on_gpu(np.zeros((3, 32, 32), np.float32))
    cuda(frame, format="rgb", out=with_no_stream)
    assert_identical(driver().read(with_no_stream, engine), reference(frames[2], format="rgb"), "with no stream")


def many_plans():
    """More than the store on the GPU holds, with launches still waiting; and then one that is larger than the store."""
    resize = {"op": "resize", "kernel": "pillow.lanczos@13", "to": {"rule": "exact", "size": [1, 2]}}
    cuda, reference = both(cp.Pipeline(cp.Spec(steps=[resize])))
    line = image(1, 500_000)
    there = on_gpu(line, driver().new_stream())
    widths = [*range(60_000, 60_005), 500_000, 60_000]
    tensors = [cuda(there[:, :width], format="rgb") for width in widths]
    for width, tensor in zip(widths, tensors):
        assert_identical(tensor.numpy(), reference(line[:, :width], format="rgb"), width)


def threads_and_forks():
    cuda, reference = small_classifier()
    frames = [image(40 + index, 60) for index in range(24)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        tensors = list(pool.map(functools.partial(cuda, format="rgb"), frames))
    assert_identical(np.stack(tensors), reference.batch(frames, format="rgb"))

    def child():
        with refused("spawn it", cp.UnavailableError):
            cuda(frames[0], format="rgb")

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def bad_input():
    cuda, reference = small_classifier()
    pixels = image(200, 70)
    there = on_gpu(pixels)
    for words, frame, out in [
        ("not in GPU memory", cp.DeviceArray(pixels.ctypes.data, pixels.shape), None),
        ("not in GPU memory", there, cp.DeviceArray(pixels.ctypes.data, (3, 32, 32), "float32")),
        ("must be uint8", on_gpu(pixels.astype(np.float32)), None),
        ("channels-first", on_gpu(pixels.transpose(2, 0, 1)), None),
        ("out must be float32 of shape", there, on_gpu(np.zeros((3, 32, 31), np.float32))),
        ("C-contiguous", there, on_gpu(np.zeros((3, 32, 64), np.float32))[..., ::2]),
        ("overlaps", there, cp.DeviceArray(there.pointer + 64, (3, 32, 32), "float32")),
        ("multiple of", pixels, cp.DeviceArray(there.pointer + 1, (3, 32, 32), "float32")),
    ]:
        with refused(words):
            cuda(frame, format="rgb", out=out)
    with refused("too large for an address"):
        cp.DeviceArray(there.pointer, (9, 9, 3), strides=(2**70, 3, 1))
    with refused("must all lie on the GPU"):
        cuda((there[..., 0], pixels[:100, :, 0]), **NV12)
    with refused("with_backend('cuda')"):
        reference(there, format="rgb")
    with refused("no GPU of that number", cp.UnavailableError):
        cuda.with_backend("cuda", device="cuda:99")
    assert_identical(cuda(there, format="rgb").numpy(), reference(pixels, format="rgb"), "after all those")


def graph_capture():
    """It is refused before anything has touched the stream, so the user's capture ends well."""
    cuda, reference = small_classifier()
    pixels, blocking, other = image(90, 120), driver().new("cuStreamCreate", 0), driver().new_stream()
    frame, out = on_gpu(pixels, blocking), on_gpu(np.zeros((3, 32, 32), np.float32), blocking)
    cuda(frame, format="rgb", out=out)
    for frame_stream, out_stream in [(blocking, blocking), (other, blocking), (blocking, other), (None, None)]:
        driver().call("cuStreamBeginCapture_v2", blocking, 0)
        with refused("a CUDA graph is being captured"):
            cuda(frame.view(stream=frame_stream), format="rgb", out=out.view(stream=out_stream))
        with refused("a CUDA graph is being captured"):
            out.numpy()
        driver().call("cuStreamEndCapture", blocking, ctypes.byref(ctypes.c_void_p()))
    assert_identical(cuda(frame[1:], format="rgb", out=out).numpy(), reference(pixels[1:], format="rgb"))


def mapped_host_memory():
    cuda, reference = small_classifier()
    pixels = image(90, 120)
    expected, pinned = reference(pixels, format="rgb"), driver().new("cuMemAllocHost_v2", pixels.nbytes)
    ctypes.memmove(pinned, pixels.tobytes(), pixels.nbytes)
    assert_identical(cuda(cp.DeviceArray(pinned, pixels.shape), format="rgb").numpy(), expected, "pinned")

    pages, there = mmap.mmap(-1, pixels.nbytes), ctypes.c_uint64()
    pages.write(pixels.tobytes())
    here = np.frombuffer(pages, np.uint8).ctypes.data
    driver().call("cuMemHostRegister_v2", here, pixels.nbytes, 2)  # CU_MEMHOSTREGISTER_DEVICEMAP
    driver().call("cuMemHostGetDevicePointer_v2", ctypes.byref(there), here, 0)
    # The two are equal on most desktop GPUs, and never on the emulated one.
    with contextlib.nullcontext() if there.value == here else refused("cudaHostGetDevicePointer"):
        assert_identical(cuda(cp.DeviceArray(here, pixels.shape), format="rgb").numpy(), expected, "registered")
    assert_identical(cuda(cp.DeviceArray(there.value, pixels.shape), format="rgb").numpy(), expected, "mapped")
    driver().call("cuMemHostUnregister", here)


def dlpack():
    """Only the order of the streams and the capsule's fields. `torch_tensors` has a real consumer."""
    cuda, reference = small_classifier()
    camera, consumer, pixels = driver().new_stream(), driver().new_stream(), image(90, 120)
    frame, out = on_gpu(image(90, 120, seed=1), camera), on_gpu(np.zeros((3, 32, 32), np.float32), camera)
    driver().begin_upload(frame.pointer, pixels, camera)
    part = cuda(frame, format="rgb", out=out)[1:, ::2]
    capsule = part.__dlpack__(stream=consumer, max_version=(1, 0))
    assert_identical(driver().read(out, consumer), reference(pixels, format="rgb"), "on the consumer's stream")

    content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = content(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    *fields, shape, strides, offset = struct.unpack("PiiiBBHPPQ", ctypes.string_at(tensor, 48))
    assert (*fields, offset) == (part.pointer, 2, 0, 3, 2, 32, 1, 0)
    assert [struct.unpack("3q", ctypes.string_at(each, 24)) for each in (shape, strides)] == [
        (2, 16, 32),
        (1024, 64, 1),
    ]
    assert frame.__dlpack_device__() == (2, 0)
    for words, array, options in [
        ("not negative", out[::-1], {}),
        ("no dtype >f4", out.view(dtype=np.dtype(">f4")), {}),
        (".numpy() copies", out, {"copy": True}),
        (".numpy() copies", out, {"dl_device": (1, 0)}),
    ]:
        with refused(words, BufferError):
            array.__dlpack__(**options)


def steady_loop():
    cuda, _ = small_classifier()
    pixels, stream, rng = image(150, 128, 1)[..., 0], driver().new_stream(), random.Random(0)
    frame, out = on_gpu(pixels, stream), on_gpu(np.zeros((3, 3, 32, 32), np.float32), stream)

    def cost_of_five(work):
        work(), work()
        before = driver().counts()
        for _ in range(5):
            work()
        return {name: count - before[name] for name, count in driver().counts().items() if count != before[name]}

    def new_boxes():
        return [[0, 0, rng.randint(30, 128), rng.randint(30, 100)] for _ in range(3)]

    assert cost_of_five(lambda: cuda(frame, out=out[0], **NV12)) == {"launches": 5}
    assert cost_of_five(lambda: cuda(frame, **NV12)) == {"launches": 5}
    assert cost_of_five(lambda: cuda.crops(frame, BOXES, out=out, **NV12)) == {"launches": 5}
    cost = cost_of_five(lambda: cuda.crops(frame, new_boxes(), out=out, **NV12))
    assert cost.pop("uploaded_bytes") < 5 * 3 * 5000 and cost == {"launches": 5, "uploads": 5}
    cost = cost_of_five(lambda: cuda(pixels, **NV12))
    assert (cost["launches"], cost["uploaded_bytes"]) == (5, 5 * pixels.nbytes) and "allocations" not in cost


def arrays_that_are_too_long():
    """On a real GPU, another allocation may lie behind these."""
    cuda, _ = small_classifier()
    frame, nv12 = on_gpu(image(90, 120)), on_gpu(image(134, 120, 1)[..., 0])
    with refused("the image's end is not in GPU memory"):
        cuda(cp.DeviceArray(frame.pointer, (91, 120, 3)), format="rgb")
    with refused("the image's end is not in GPU memory"):
        cuda(cp.DeviceArray(nv12.pointer, (135, 120)), **NV12)
    short = on_gpu(np.zeros(3 * 32 * 32 - 1, np.float32))
    with refused("the tensor's end is not in GPU memory"):
        cuda(frame, format="rgb", out=cp.DeviceArray(short.pointer, (3, 32, 32), "float32"))


def torch_stand_in():
    """The emulated GPU can't serve torch, so this has what the backend uses of it. See `torch_tensors`."""
    stream = driver().new_stream()

    class Tensor:
        device = "cuda:0"

        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, {**array.__cuda_array_interface__, "version": 2}
            del self.__cuda_array_interface__["stream"]

        def new_empty(self, shape, dtype):
            return Tensor(on_gpu(np.zeros(shape, dtype)))

    current = types.SimpleNamespace(current_stream=lambda device: types.SimpleNamespace(cuda_stream=stream))
    sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=current, float32=np.float32)
    cuda, reference = small_classifier()
    pixels, frame = image(100, 130), Tensor(on_gpu(image(100, 130, seed=1)))
    driver().begin_upload(frame.array.pointer, pixels, stream)
    assert_identical(driver().read(cuda(frame, format="rgb").array, stream), reference(pixels, format="rgb"))
    crops = cuda.crops(frame, BOXES, format="rgb")
    assert_identical(driver().read(crops.array, stream), reference.crops(pixels, BOXES, format="rgb"))
    with refused("torch.from_dlpack"):
        cuda.to_torch()(frame.array, format="rgb")
    del sys.modules["torch"]


def torch_tensors():
    import torch

    cuda, reference = small_classifier()
    pixels, busy = image(100, 130), torch.ones(4096, 4096, device="cuda")
    frame, pinned = torch.zeros(100, 130, 3, dtype=torch.uint8, device="cuda"), torch.tensor(pixels).pin_memory()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):  # so that the frame arrives long after the calls below have returned
            busy = busy @ busy
        frame.copy_(pinned, non_blocking=True)
        tensor, crops = cuda(frame, format="rgb"), cuda.crops(frame, BOXES, format="rgb")
        assert_identical(tensor.cpu(), reference(pixels, format="rgb"))
        assert_identical(crops.cpu(), reference.crops(pixels, BOXES, format="rgb"))
    ours = cuda(on_gpu(pixels), format="rgb")
    assert_identical(torch.as_tensor(ours, device="cuda").cpu(), reference(pixels, format="rgb"))
    shared = torch.from_dlpack(on_gpu(pixels, driver().new_stream()))
    assert_identical(cuda.to_torch()(shared, format="rgb").cpu(), reference(pixels, format="rgb"))


ON_ANY_GPU = [
    kernels,
    specs,
    frames_on_the_gpu,
    camera_sizes,
    kinds_of_array,
    streams,
    many_plans,
    threads_and_forks,
    bad_input,
    graph_capture,
    mapped_host_memory,
    dlpack,
]
ONLY_EMULATED, ONLY_REAL = [steady_loop, arrays_that_are_too_long, torch_stand_in], [torch_tensors]

if __name__ == "__main__":
    checks = {check.__name__: check for check in ON_ANY_GPU + ONLY_EMULATED + ONLY_REAL}
    for check in [checks[name] for name in sys.argv[1:]] or ON_ANY_GPU + ONLY_REAL:
        check()
        print(f"{check.__name__} passed on {open_gpu(0).name}", flush=True)
