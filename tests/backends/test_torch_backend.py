"""The torch backend: batches that stay on their device, with the reference's bytes."""

import itertools
import random

import pytest
import torch
from helpers import as_opencv, assert_identical, image, random_cases, size_pairs

import consistent_preproc as cp
from consistent_preproc.backends.torch.backend import TorchBackend

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"))
on_each_device = pytest.mark.parametrize("device", ["cpu", CUDA])
SHAPES = {
    **{name: lambda h, w, name=name: (h, w, len(name)) for name in ("rgb", "bgr", "rgba", "bgra")},
    **{name: lambda h, w: (h * 3 // 2, w) for name in ("nv12", "i420")},
    **{name: lambda h, w: (h, w, 2) for name in ("yuyv", "uyvy")},
    "gray": lambda h, w: (h, w),
}


def frames(*shape):
    return torch.stack([torch.from_numpy(image(*(*shape, 1)[:3], seed=seed).reshape(shape)) for seed in range(2)])


@on_each_device
@pytest.mark.parametrize("kernel", cp.KERNELS)
@pytest.mark.slow
def test_every_kernel_under_autocast_and_tf32(kernel, device):
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        for source, target in size_pairs(40, seed=kernel):
            spec = cp.Spec(steps=[{"op": "resize", "kernel": kernel, "to": {"rule": "exact", "size": target}}])
            batch = frames(*source, 3)
            with torch.autocast(device, torch.bfloat16):
                actual = cp.Pipeline(spec, backend="torch").batch(batch.to(device), format="rgb")
            assert actual.device.type == device
            assert_identical(actual.cpu(), cp.Pipeline(spec, backend="reference").batch(batch.numpy(), format="rgb"))
    finally:
        torch.set_float32_matmul_precision(precision)


@on_each_device
def test_any_spec_and_format(device):
    for (reference, size, rng), format in zip(random_cases(360, seed=8), itertools.cycle(SHAPES)):
        reference = reference.with_spec(reference.spec.replace(decode={"alpha": rng.choice(["drop", "composite"])}))
        batch = frames(*SHAPES[format](*(side + side % 2 for side in size)))
        options = {"format": format, **as_opencv(format)}
        actual = reference.with_backend("torch").batch(batch.to(device), **options)
        assert_identical(actual.cpu(), reference.batch(batch.numpy(), **options), (reference.spec, format))


@on_each_device
def test_single_images_lists_crops_and_out(device, pre):
    ours, frame = pre.with_backend("torch"), frames(60, 80, 3)[0]
    assert_identical(ours(frame.to(device), format="bgr").cpu(), pre(frame, format="bgr"))
    boxes = [[-5.5, 3, 40, 70], [10, 10, 30.5, 20], [90, 70, 99, 80]]
    out = torch.empty(3, 3, 32, 32, device=device)
    assert ours.crops(frame.to(device), boxes, format="bgr", out=out) is out
    assert_identical(out.cpu(), pre.crops(frame, boxes, format="bgr"))
    assert ours.crops(frame.to(device), [], format="bgr").shape == (0, 3, 32, 32)

    auto, images = cp.preset("yolov5", size=64, auto=True, stride=8), [frame, frame[:20]]
    actual = auto.with_backend("torch").batch([item.to(device) for item in images], format="rgb", pad=True)
    assert_identical(actual.cpu(), auto.batch(images, format="rgb", pad=True))


@on_each_device
@pytest.mark.parametrize("format", SHAPES)
def test_crops_of_every_format(format, device, pre):
    frame, rng = frames(*SHAPES[format](30, 44))[0], random.Random(format)
    corners = [(rng.randint(-9, 46), rng.randint(-9, 32)) for _ in range(60)]
    sizes = [(7, 5)] * 20 + [(rng.randint(1, 50), rng.randint(1, 40)) for _ in range(40)]
    boxes = [(0, 0, 44, 30), (1, 1, 45, 31), *((x, y, x + w, y + h) for (x, y), (w, h) in zip(corners, sizes))]
    options = {"format": format, **as_opencv(format)}
    actual = pre.with_backend("torch").crops(frame.to(device), boxes, **options)
    assert_identical(actual.cpu(), pre.with_backend("reference").crops(frame.numpy(), boxes, **options))


def test_a_plan_is_prepared_once_and_a_batch_runs_as_one(pre, monkeypatch):
    calls, prepare = [], TorchBackend.prepare

    def counting(backend, plan, memory):
        calls.append(plan.source_size)
        run = prepare(backend, plan, memory)
        return lambda frames, out: calls.append(len(frames)) or run(frames, out)

    monkeypatch.setattr(TorchBackend, "prepare", counting)
    ours = pre.with_backend("torch")
    with torch.inference_mode():  # whose constants must serve outside it too
        ours.batch(frames(40, 50, 3), format="rgb")
    images = [*frames(40, 50, 3), *frames(9, 9, 3), frames(40, 50, 3)[0]]
    assert_identical(ours.batch(images, format="rgb"), pre.batch(images, format="rgb"))
    assert calls == [(40, 50), 2, 2, (9, 9), 2, 1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transformed",
    [
        lambda module, batch: torch.export.export(module, (batch,)).module(),
        torch.jit.trace,
        lambda module, batch: lambda images: torch.vmap(module)(images[None])[0],
        lambda module, batch: torch.vmap(lambda frame: module.ours(frame, format="rgb")),
    ],
    ids=["export", "trace", "vmap of batches", "vmap"],
)
def test_a_traced_pipeline_is_right_and_stays_so(transformed, pre):
    class Module(torch.nn.Module):
        ours = pre.with_backend("torch")

        def forward(self, images):
            return self.ours.batch(images, format="rgb")

    module, batch = Module(), frames(40, 50, 3)
    for _ in range(2):
        assert_identical(transformed(module, batch)(255 - batch), pre.batch(255 - batch.numpy(), format="rgb"))
        assert_identical(module(batch), pre.batch(batch.numpy(), format="rgb"))


def test_out_may_lie_where_the_frame_does(pre):
    pixels, frame = pre.with_spec(pre.spec.geometry_only()), frames(64, 32, 3)[0]
    boxes = [(0, 32, 32, 60), (0, 0, 30, 20)]
    expected = pixels.crops(frame.numpy(), boxes, format="rgb")
    out = pixels.with_backend("torch").crops(frame, boxes, format="rgb", out=frame.view(2, 32, 32, 3))
    assert_identical(out, expected)


def test_an_empty_stack_keeps_its_size():
    ours = cp.preset("yolov5", size=64, auto=True, stride=8).with_backend("torch")
    assert ours.batch(frames(20, 40, 3)[:0], format="rgb").shape == (0, 3, 32, 64)
    with pytest.raises(cp.InputError, match="must be uint8"):
        ours.batch(torch.zeros(0, 9, 9, 3), format="rgb")
    with pytest.raises(cp.InputError, match="takes a list"):
        ours.batch(torch.tensor(1), format="rgb")


def test_nothing_leaves_the_device():
    """A meta tensor has no data, so any copy to the host would raise."""
    for reference, size, _ in random_cases(60, seed=9):
        batch = torch.empty(2, *size, 3, dtype=torch.uint8, device="meta")
        assert reference.with_backend("torch").batch(batch, format="bgr").device.type == "meta"


@on_each_device
def test_the_shipped_bundles(device, cli):
    assert f", {device}" in cli("verify-golden", "--backend", "torch", "--device", device)


def test_bad_tensors_and_devices(pre, cli, bundle):
    ours = pre.with_backend("torch")
    with pytest.raises(cp.InputError, match="must be uint8"):
        ours.batch(torch.zeros(1, 9, 9, 3), format="rgb")
    with pytest.raises(cp.InputError, match="channels-first"):
        ours.batch(torch.zeros(1, 3, 9, 9, dtype=torch.uint8), format="rgb")
    with pytest.raises(cp.InputError, match="must name its format"):
        ours.batch(frames(9, 9, 3))
    assert "can't use the device" in cli("verify-golden", bundle, "--backend=torch", "--device=cuda:99", status=4)
