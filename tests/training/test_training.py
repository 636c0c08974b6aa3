"""The training parts, within one process."""

import concurrent.futures
import copy
import json
import os
import pickle
import random

import numpy as np
import PIL
import pytest
import torch
from helpers import MEAN, STD, assert_identical, image, python, source_sizes
from PIL import Image
from scipy import stats
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import functional

import consistent_preproc as cp
from consistent_preproc import training
from consistent_preproc.training import Augment, ShardSampler, find_nondeterminism


@pytest.mark.slow
def test_seed_everything():
    script = """
import json, random, warnings, numpy, torch
from consistent_preproc.training import seed_everything
torch.backends.cudnn.benchmark, torch.backends.cuda.matmul.fp32_precision = True, "tf32"
loose = seed_everything(1, deterministic=False)
with warnings.catch_warnings(record=True) as caught:
    record = seed_everything(7)
numbers = random.random(), numpy.random.rand(), torch.rand(1).item()
print(json.dumps([loose, record, [str(w.message) for w in caught], *numbers]))
"""
    loose, record, warned, *numbers = json.loads(
        python("-c", script, env={"PYTHONHASHSEED": "random"}).splitlines()[-1]
    )
    generator = torch.Generator().manual_seed(7)
    assert numbers == [
        random.Random(7).random(),
        np.random.RandomState(7).rand(),
        torch.rand(1, generator=generator).item(),
    ]
    flags = "deterministic_algorithms", "cudnn_deterministic", "cudnn_benchmark", "tf32_matmul", "tf32_cudnn"
    assert [record["settings"][flag] for flag in flags] == [True, True, False, False, False]
    assert [loose["settings"][flag] for flag in flags] == [False, False, True, True, True]
    assert (record["settings"]["cublas_workspace"], record["environment"]["pillow"]) == (":4096:8", PIL.__version__)
    assert "PYTHONHASHSEED" in record["too_late"][0] and record["too_late"][0] in warned


def test_seeding_after_cuda_has_started_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    with pytest.raises(cp.InputError, match="CUBLAS_WORKSPACE_CONFIG=:4096:8"):
        training.seed_everything(0)
    assert "CUBLAS_WORKSPACE_CONFIG" not in os.environ


def test_ranks_without_a_process_group_do_not_agree_with_themselves(monkeypatch, tmp_path):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    model = nn.BatchNorm1d(1)
    for call in (
        lambda: training.check_ranks(model=model),
        lambda: training.sync_buffers(model),
        lambda: training.gather_results({0: 0}, [0]),
        lambda: training.RunTrace(tmp_path, model),
        lambda: ShardSampler([0]),
    ):
        with pytest.raises(cp.InputError, match="call init_process_group"):
            call()


def draws():
    return random.gauss(0, 1), np.random.randn(), torch.rand(1).item()


def test_generator_states_go_through_a_checkpoint(tmp_path):
    draws()
    torch.save(training.get_rng_state(), tmp_path / "state.pt")
    expected = draws()
    training.set_rng_state(torch.load(tmp_path / "state.pt", weights_only=True))
    assert draws() == expected
    with pytest.raises(cp.InputError, match="can't be restored"):
        training.set_rng_state({})


@pytest.mark.parametrize("extra", [None, lambda pixels: pixels])
def test_augment_equals_torchvision_on_the_same_crop(extra):
    pre = cp.preset("torchvision-imagenet", size=(24, 32), interpolation="bicubic", pillow=PIL.__version__)
    augment = Augment(pre, seed=3, extra=extra, extra_moves_pixels=False)
    for key, size in enumerate(source_sizes(200)):
        picture, mask = Image.fromarray(image(*size)), image(*size, 1)[..., 0]
        (left, top, right, bottom), flipped, _ = augment.draw(size, key=key, epoch=1)
        assert 0 <= left < right <= size[1] and 0 <= top < bottom <= size[0]

        def theirs(source, way):
            crop = functional.resized_crop(source, top, left, bottom - top, right - left, (24, 32), way)  # noqa: B023
            return functional.hflip(crop) if flipped else crop  # noqa: B023

        ours = augment(picture, key=key, epoch=1, mask=mask)
        assert_identical(
            ours["image"], functional.normalize(functional.to_tensor(theirs(picture, Image.BICUBIC)), MEAN, STD)
        )
        assert_identical(ours["mask"], theirs(Image.fromarray(mask), Image.NEAREST))


def test_crops_are_distributed_as_torchvisions(pre):
    torch.manual_seed(0)
    augment, picture = Augment(pre, seed=0), torch.zeros(1, 375, 500)
    ours = [augment.draw((375, 500), key=key, epoch=0) for key in range(3000)]
    theirs = np.array([transforms.RandomResizedCrop.get_params(picture, (0.08, 1), (3 / 4, 4 / 3)) for _ in ours])
    boxes = np.array([(top, left, bottom - top, right - left) for (left, top, right, bottom), _, _ in ours])
    assert min(stats.ks_2samp(boxes, theirs).pvalue) > 0.01
    assert 0.47 < np.mean([draw.flipped for draw in ours]) < 0.53


def test_boxes_move_with_the_mask(pre):
    augment, mask = Augment(pre, seed=0, size=(200, 200)), np.zeros((60, 80), bool)
    mask[20:40, 10:35] = True
    for key in range(40):
        moved = augment(image(60, 80), key=key, epoch=0, format="rgb", boxes=[[10, 20, 35, 40]], mask=mask)
        (box,), (rows, columns) = moved["boxes"].tolist(), np.nonzero(moved["mask"].numpy())
        if len(rows):
            assert box == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=0.51)
        else:
            assert box[0] == box[2] or box[1] == box[3]


def test_the_result_depends_on_seed_epoch_and_key_alone(pre):
    def noisy(pixels):
        return transforms.RandAugment()(pixels) ^ random.randrange(4) ^ np.random.randint(4)

    def result(seed=0, epoch=0, key=5):
        return Augment(pre, seed=seed, extra=noisy)(image(50, 60), key=key, epoch=epoch, format="rgb").numpy().tobytes()

    first, state = result(), training.get_rng_state()
    expected = draws()
    training.set_rng_state(state)
    assert result(key=np.int32(5)) == result(key=torch.tensor(5)) == first and draws() == expected
    assert len({first, result(seed=1), result(epoch=1), result(key="5"), result(key=(5,))}) == 5
    assert pickle.loads(pickle.dumps(Augment(pre, seed=0))).draw((375, 500), key="a.jpg", epoch=2) == (
        (140, 30, 430, 296),
        False,
        3656090477823197828,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pre: Augment(cp.preset("mmdet"), seed=0), "give size="),
        (lambda pre: Augment(pre, seed=None), "seed must be a whole number"),
        (lambda pre: Augment(pre, seed=0, scale=(1, 0.5)), "scale must be"),
        (lambda pre: Augment(pre, seed=0)(image(9, 9), key=0, epoch=0), "must name its format"),
        (lambda pre: Augment(pre, seed=0)(image(9, 9), key=0.5, epoch=0, format="rgb"), "not float"),
        (
            lambda pre: Augment(pre, seed=0, extra=torch.Tensor.float)(image(9, 9), key=0, epoch=0, format="rgb"),
            "uint8",
        ),
        (lambda pre: training.AugmentedDataset([1, 2], None, [1]), "1 ids for 2 samples"),
        (lambda pre: ShardSampler(["a", "b", "a"]), "the id 'a' is at both 0 and 2"),
        (lambda pre: ShardSampler(10), r"range\(n\)"),
        (lambda pre: ShardSampler([1], rank=2, world_size=2), "outside a world of 2"),
        (lambda pre: ShardSampler([1]).load_state_dict(ShardSampler([2]).state_dict()), "other ids"),
        (lambda pre: training.check_ranks(), "nothing to compare"),
    ],
)
def test_bad_arguments(call, message, pre):
    with pytest.raises(cp.InputError, match=message):
        call(pre)


def test_the_epoch_reaches_spawned_persistent_workers(pre):
    dataset = training.AugmentedDataset(
        [{"image": image(40, 40), "label": 7}], Augment(pre, seed=0), ["a"], format="rgb"
    )
    dataset = copy.deepcopy(dataset)
    loader = DataLoader(dataset, num_workers=1, persistent_workers=True, multiprocessing_context="spawn")
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        (batch,) = loader
        assert_identical(batch["image"][0], dataset.augment(image(40, 40), key="a", epoch=epoch, format="rgb"))


@pytest.mark.parametrize("count", [0, 1, 2, 10, 12])
@pytest.mark.parametrize("world_size", [1, 3, 5])
def test_shards(count, world_size):
    def shards(**options):
        listings = [random.Random(rank).sample(range(count), count) for rank in range(world_size)]
        samplers = [ShardSampler(ids, rank=rank, world_size=world_size, **options) for rank, ids in enumerate(listings)]
        assert [len(sampler) for sampler in samplers] == [len(list(sampler)) for sampler in samplers]
        return [[ids[index] for index in sampler] for ids, sampler in zip(listings, samplers)]

    assert shards(shuffle=False) == [list(range(rank, count, world_size)) for rank in range(world_size)]
    order = list(ShardSampler(range(count), seed=1))
    for drop_last, steps in ((False, -(-count // world_size)), (True, count // world_size)):
        padded = (order * 5)[: steps * world_size]
        assert shards(seed=1, drop_last=drop_last) == [padded[rank::world_size] for rank in range(world_size)]


def test_the_shuffle_is_uniform_and_never_changes():
    sampler, places = ShardSampler(range(6), seed=0), np.zeros((6, 6))
    assert list(sampler) == [2, 5, 4, 3, 1, 0]
    for epoch in range(3000):
        sampler.set_epoch(epoch)
        places[range(6), list(sampler)] += 1
    assert stats.chisquare(places.ravel()).pvalue > 0.001


def test_a_sampler_resumes_in_mid_epoch():
    def sampler(state=None, **world):
        made = ShardSampler(range(20), seed=1, **world)
        if state:
            made.load_state_dict(json.loads(json.dumps(state)))
        made.set_epoch(3)
        return made

    order, first = list(sampler()), sampler(rank=1, world_size=2)
    assert [index for _, index in zip(range(3), first)] == order[1:6:2]
    resumed = sampler(first.state_dict())
    assert [index for _, index in zip(range(4), resumed)] == order[6:10]
    again = sampler(resumed.state_dict())
    assert next(iter(again)) == order[10]
    assert list(again) == order[10:] and list(again) == order

    loader = iter(DataLoader(range(20), 2, sampler=(ahead := sampler()), num_workers=1))
    assert next(loader).tolist() == order[:2]
    with pytest.raises(cp.InputError, match="read ahead"):
        ahead.state_dict()
    assert list(sampler(ahead.state_dict(consumed=2))) == order[2:]


def jitter(tensor):
    return tensor * (1 + 1e-5 * int.from_bytes(os.urandom(2), "little"))


class Planted(nn.Module):
    def __init__(self, phase):
        super().__init__()
        self.phase, self.inner = phase, nn.Identity()

    def forward(self, batch):
        if self.phase == "forward":
            return self.inner(jitter(batch))
        return Backward.apply(batch, {"backward": jitter, "flagged": put_back}[self.phase])


class Backward(torch.autograd.Function):
    @staticmethod
    def forward(context, batch, function):
        context.function = function
        return batch.clone()

    @staticmethod
    def backward(context, gradient):
        return context.function(gradient), None


def put_back(tensor):
    return tensor.clone().put_(torch.tensor([0], device=tensor.device), tensor.flatten()[:1])


def network(middle):
    front = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Dropout()
    return nn.Sequential(*front, nn.Sequential(middle, nn.ReLU()), nn.Flatten(), nn.Linear(144, 3), nn.Softmax(1))


@pytest.mark.parametrize("phase", [None, "forward", "backward"])
def test_a_planted_layer_is_found_and_nothing_is_disturbed(phase):
    model, batch = network(Planted(phase) if phase else nn.Identity()), torch.rand(4, 3, 8, 8)
    before, generators = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    found = find_nondeterminism(model, batch)
    assert (found.module, found.phase, found.flagged) == (phase and "4.0", phase, [])
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert model.training and all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(generators, torch.get_rng_state()) and not torch.are_deterministic_algorithms_enabled()


def test_operations_that_torch_flags_are_named_with_their_module():
    class Unpool(nn.Module):
        def forward(self, batch):
            return nn.functional.max_unpool2d(*nn.functional.max_pool2d(batch, 2, return_indices=True), 2)

    found = find_nondeterminism(network(nn.Sequential(Unpool(), Planted("flagged"))), (torch.rand(4, 3, 8, 8),))
    assert found.flagged == [("aten.max_unpool2d", "4.0.0"), ("aten.put_", "4.0.1")] and not found.ok


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_on_cuda():
    model = network(nn.Sequential(nn.Upsample(12), nn.AdaptiveAvgPool2d(6))).cuda()
    found = find_nondeterminism(model, torch.rand(4, 3, 8, 8, device="cuda"))
    assert "4.0.1" in [flag.module for flag in found.flagged]


def traced(folder, seed=0, odd_data=None, odd_rate=None, steps=6):
    torch.manual_seed(seed)
    model = nn.Linear(3, 1)
    trace = training.RunTrace(folder, model)
    for step in range(steps):
        batch = {"x": torch.full((2, 3), step + (step == odd_data) / 1000), "names": ["a", "b"]}
        loss = model(batch["x"]).square().mean()
        loss.backward()
        torch.optim.SGD(model.parameters(), 0.01 + (step == odd_rate) / 1000).step()
        trace.step(batch, loss)


@pytest.mark.parametrize(
    ("change", "status", "cause", "step"),
    [
        ({}, 0, None, None),
        ({"seed": 1, "odd_data": 0}, 1, "initial weights", None),
        ({"odd_data": 2, "odd_rate": 2}, 1, "data", 2),
        ({"odd_data": 4, "odd_rate": 3}, 1, "arithmetic", 3),
        ({"steps": 5}, 4, None, None),
        ({"steps": 0}, 4, None, None),
    ],
)
def test_compare_runs(change, status, cause, step, cli, tmp_path):
    traced("a"), traced("b", **change)
    assert (cause or "agree") in cli("compare-runs", "a", "b/rank-0.jsonl", "--json", "out.json", status=status)
    assert [json.loads((tmp_path / "out.json").read_text())[key] for key in ("cause", "step")] == [cause, step]


def test_traces_that_are_cut_short_damaged_or_in_the_way(cli, tmp_path):
    traced("a")
    with pytest.raises(cp.InputError, match="another run's trace"):
        traced("a")
    assert "the same trace" in cli("compare-runs", "a", "./a", status=4)
    text = (tmp_path / "a/rank-0.jsonl").read_text()
    for content, status, words in [
        (text[:-20], 4, "agree over 5 steps"),
        (text.replace('"threads":"', '"threads":"9'), 0, "threads: "),
        (text.replace('"format":1', '"format":2'), 2, "upgrade"),
        (text.replace('"loss":', '"lost":'), 2, "line 2"),
        ("[]\n", 2, "line 1"),
        ("", 2, "no trace"),
    ]:
        (tmp_path / "b.jsonl").write_text(content)
        assert words in cli("compare-runs", "a", "b.jsonl", status=status)


class Noisy(nn.Module):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def forward(self, batch):
        return batch * (1 + self.source.random())


class Checkpointed(nn.Sequential):
    def forward(self, batch):
        return checkpoint(super().forward, batch, use_reentrant=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "module", "has_hidden_state"),
    [
        (lambda: torch.jit.script(network(nn.Identity())), None, False),
        (lambda: network(Checkpointed(nn.Conv2d(4, 4, 1), nn.Dropout())), None, False),
        (lambda: network(torch.ao.quantization.default_per_channel_weight_fake_quant()), None, False),
        (lambda: network(Noisy(random)), None, False),
        (lambda: network(Noisy(random.SystemRandom())), "4.0", False),
        (lambda: network(Noisy(np.random.default_rng())), "4.0", True),
    ],
    ids=range(6),
)
def test_other_kinds_of_model(make, module, has_hidden_state):
    found = find_nondeterminism(model := make(), torch.rand(4, 3, 8, 8))
    assert all(parameter.grad is None for parameter in model.parameters())
    assert (found.module, found.has_hidden_state) == (module, has_hidden_state)


def test_in_deterministic_mode_an_operation_is_flagged_and_not_raised():
    torch.use_deterministic_algorithms(True)
    try:
        found = find_nondeterminism(nn.MaxUnpool1d(2), (torch.ones(1, 1, 2), torch.tensor([[[0, 2]]])))
        assert found.flagged and not torch.is_deterministic_algorithms_warn_only_enabled()
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_model_or_loss_that_cannot_be_repeated():
    for model, loss, message in [
        (nn.LazyLinear(2), None, "lazy"),
        (nn.Linear(2, 2), nn.MSELoss(), "returns one number"),
    ]:
        with pytest.raises(cp.InputError, match=message):
            find_nondeterminism(model, torch.ones(1, 2), loss=loss)
    unseen = type("Unseen", (nn.Module,), {"forward": lambda self, batch: jitter(batch).tolist()})
    with pytest.raises(cp.InputError, match="no tensor to compare"):
        find_nondeterminism(unseen(), torch.ones(1, 2))


def test_extra_is_seeded_per_sample_on_threads_too(pre):
    augment, pixels = Augment(pre, seed=0, extra=transforms.ColorJitter(0.4, 0.4, 0.4)), image(50, 60)

    def sample(key):
        return augment(pixels, key=key, epoch=0, format="rgb")

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_identical(torch.stack(list(pool.map(sample, range(400)))), torch.stack(list(map(sample, range(400)))))


def test_a_data_sets_targets_are_moved_or_refused(pre):
    augment, picture = Augment(pre, seed=0), Image.fromarray(image(60, 80))
    boxes, masks = torch.tensor([[5.0, 5, 50, 50]]), torch.from_numpy(image(60, 80)).permute(2, 0, 1)
    samples = [(picture, {"boxes": boxes, "masks": masks, "labels": [3]}), (picture, picture.convert("L"))]
    dataset, moved = (
        training.AugmentedDataset(samples, augment, ["a", "b"]),
        augment(picture, key="a", epoch=0, boxes=boxes, mask=masks),
    )
    tensor, target = dataset[0]
    assert torch.equal(tensor, moved["image"]) and target["labels"] == [3]
    assert torch.equal(target["boxes"], moved["boxes"]) and torch.equal(target["masks"], moved["mask"])
    with pytest.raises(cp.InputError, match="would not be moved"):
        dataset[1]


def test_weights_that_were_not_hashed_are_no_pass(tmp_path):
    traces = [training.RunTrace(tmp_path / name, model := nn.BatchNorm1d(1), weights_every=9) for name in "ab"]
    for trace in traces:
        trace.step(0, 0.0)
    assert cp.compare_runs(tmp_path / "a", tmp_path / "b").exit_status == 4
    model.weight.data += 1
    for trace in traces:
        trace.finish()
    assert cp.compare_runs(tmp_path / "a", tmp_path / "b").cause == "arithmetic"
    with pytest.raises(cp.InputError, match="can't go on after 50"):
        training.RunTrace(tmp_path / "a", model, resume_at=50)


def test_timms_recipe_equals_timms_own_steps_on_the_same_crop():
    from timm.data import rand_augment_transform
    from timm.data.random_erasing import RandomErasing

    pre = cp.preset("torchvision-imagenet", size=32, pillow=PIL.__version__)
    rand_augment, erasing = (
        rand_augment_transform("rand-m9-mstd0.5", {}),
        RandomErasing(0.7, mode="pixel", device="cpu"),
    )
    augment = Augment(pre, seed=1, extra=rand_augment, extra_takes="pil", after=erasing)
    picture = Image.fromarray(image(50, 60))

    def seeded(function, seed, value):
        random.seed(seed), np.random.seed(seed % 2**32), torch.manual_seed(seed)
        return function(value)

    for key in range(12):
        draw = augment.draw((50, 60), key=key, epoch=0)
        crop = picture.crop(draw.box).resize((32, 32), Image.BILINEAR)
        crop = seeded(rand_augment, draw.seed, functional.hflip(crop) if draw.flipped else crop)
        expected = seeded(erasing, draw.seed ^ 1, functional.normalize(functional.to_tensor(crop), MEAN, STD))
        assert_identical(augment(picture, key=key, epoch=0), expected)

    for options, advice in [
        ({"extra": rand_augment}, 'extra_takes="pil"'),
        ({"extra": erasing}, "after="),
        ({"extra": functional.to_tensor, "extra_takes": "pil"}, "must return an RGB image"),
        ({"after": print}, "after must return a tensor"),
        ({"after": [erasing]}, "after must be one function"),
        ({"extra_takes": "pillow"}, "unknown extra_takes"),
    ]:
        with pytest.raises(cp.InputError, match=advice):
            [Augment(pre, seed=1, **options)(picture, key=key, epoch=0) for key in range(12)]


@pytest.mark.slow
def test_tf32_is_off_however_it_was_turned_on():
    script = """
import os, torch
from torch import backends
from consistent_preproc.training import seed_everything
seed_everything(0, deterministic=False)
for switch in [
    "backends.fp32_precision = 'tf32'",
    "backends.cudnn.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = 'tf32'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = True",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
]:
    if not os.fork():
        exec(switch)
        seed_everything(0)
        for operation in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            assert operation.fp32_precision in ("none", "ieee")
        assert not backends.cudnn.allow_tf32 and not backends.cuda.matmul.allow_tf32
        assert torch.get_float32_matmul_precision() == "highest"
        os._exit(0)
    assert os.wait()[1] == 0, switch
"""
    python("-c", script)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gathered_tensors_are_plain_copies_on_the_cpu_wherever_they_lay(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    batch = torch.arange(4000.0, device=device, requires_grad=True).reshape(1000, 4) * 2
    results = training.gather_results({0: batch[0], 1: {"boxes": [(batch[1], "cat")]}}, [0, 1]).results
    for row, tensor in enumerate([results[0], results[1]["boxes"][0][0]]):
        assert tensor.tolist() == batch[row].tolist() and tensor.untyped_storage().nbytes() == 16
        assert tensor.device.type == "cpu" and not tensor.requires_grad
