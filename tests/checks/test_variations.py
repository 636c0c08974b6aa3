"""A model on variations of the user's images, in batches, and the names of its faults."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conversions import at, computing_in, converted, planted, swapped, with_weights
from helpers import reseal
from PIL import Image
from small_models import Then
from torch import nn

import consistent_preproc as cp
from consistent_preproc.outputs.comparator import Comparator, Recorded
from consistent_preproc.outputs.excerpts import excerpt_of
from consistent_preproc.outputs.precisions import PRECISIONS
from consistent_preproc.outputs.tasks import chosen_layout
from consistent_preproc.outputs.verdict import OutputCheck

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_4k_probes")]
PRE = cp.preset("torchvision-imagenet", size=32)


class Net(nn.Module):
    """Twelve classes, with `before` and `after` around them."""

    def __init__(self, before=lambda batch: batch, after=lambda logits: logits):
        super().__init__()
        torch.manual_seed(0)
        self.before, self.after, self.conv, self.head = before, after, nn.Conv2d(3, 24, 4, 4), nn.Linear(24, 12)

    def forward(self, batch):
        return self.after(20 * self.head(self.conv(self.before(batch)).tanh().mean((2, 3))))


def file_of(model, batch=1, axes=("n",), names=("output",)):
    free = {"input": dict(zip((0, 2, 3), axes)), **{name: {0: "n"} for name in names}} if axes else None
    options = {"input_names": ["input"], "output_names": list(names), "dynamic_axes": free, "dynamo": False}
    torch.onnx.export(model.eval(), torch.zeros(batch, 3, 32, 32), "other.onnx", **options)
    return "other.onnx"


@pytest.fixture(scope="module")
def exported(tmp_path_factory, ten_photos):
    return cp.export(Net(), PRE, tmp_path_factory.mktemp("variations") / "bundle", images=ten_photos).folder


def test_clipped_peaks_fail_though_no_prediction_changes():
    """Of 1,000 classes only the best is clipped, so the errors stay within int8's tolerances."""
    rng = np.random.default_rng(0)
    recorded = [{"logits": np.float32(rng.normal(-8, 1.5, (1, 1000)))} for _ in range(100)]
    for number, outputs in enumerate(recorded):
        outputs["logits"][0, number] = 4
    layout = chosen_layout("classifier", None, recorded[0])
    comparator = Comparator(layout, Recorded.in_memory(recorded), Recorded([]), PRECISIONS["int8"])
    for end, causes in ((0, ["outputs-clipped"]), (3.5, [])):
        check = OutputCheck("model", comparator)
        for outputs in recorded:
            check.add("case", outputs, {"logits": np.minimum(outputs["logits"], end)})
        assert check.result().status == ("failed" if causes else "passed") and not check.judged.off
        assert not causes or [cause.code for cause in check.causes()] == causes


def at_int8(bundle, model, **options):
    with computing_in("int8"):
        return cp.check_parity(bundle, model=model, **options)


@pytest.mark.parametrize(
    ("after", "code", "words"),
    [
        (lambda y: y[:, swapped(12, [3], [7])], "classes-permuted", "classes 3 and 7 are swapped"),
        (lambda y: y.roll(1, 1), "classes-permuted", "every class has moved by +1"),
        (lambda y: y[:, [1, 2, 0, *range(3, 12)]], "classes-permuted", "1 is now 0, 2 is now 1, 0 is now 2"),
        (lambda y: y.softmax(1), "activation-added", "softmax"),
        (lambda y: y.sigmoid(), "activation-added", "sigmoid"),
        (lambda y: y.clamp(max=0), "outputs-clipped", "above 0"),
        (lambda y: y / 2, "outputs-scaled", "by 0.5"),
    ],
    ids=range(7),
)
def test_a_fault_is_named_from_the_outputs(after, code, words, exported, cli):
    report = at_int8(exported, file_of(Net(after=after)))
    assert (report.exit_status, report.differences[0].code) == (1, code) and words in report.differences[0].message
    assert not any("weights" in f"{each.message} {each.mend}" for each in report.differences)


def test_weights_are_blamed_only_if_they_differ(exported, cli):
    with_weights(exported / "model.onnx", lambda weights: weights[::-1])
    assert "its weights differ" in cp.check_parity(exported, model="changed.onnx").differences[-1].message
    divided = cp.check_parity(exported, model=planted(exported / "model.onnx", "divided.onnx", "input", gain=0.3))
    assert "which the bundle's model lacks" in divided.differences[-1].message


def test_outputs_that_changed_places(ten_photos, cli):
    two = Net(after=lambda y: (y[:, :6], y[:, 6:]))
    cp.make_golden(PRE, "out", model=file_of(two, names=("age", "mood")), images=ten_photos, variations=30)
    (found,) = cp.check_parity("out", model=file_of(two, names=("mood", "age"))).differences
    assert found.code == "outputs-exchanged"


def test_a_file_of_another_checkpoint_fails_however_near_it_is(exported, cli):
    nearly = Net()
    nearly.head.bias.data[0] += 1e-3
    cp.export(nearly, PRE, "later")
    report = at_int8(exported, "later/model.onnx")
    assert (report.check("model").status, report.exit_status, report.differences[0].code) == ("passed", 1, "checkpoint")
    assert cp.check_parity(exported, model=converted(exported / "model.onnx", "half.onnx", "fp16"))


def test_a_blank_frame_shows_a_lost_guard(ten_photos, cli):
    def stretching(guard):
        return Net(lambda x: x / guard(x.amax((2, 3), keepdim=True) - x.amin((2, 3), keepdim=True)) * 0 + x)

    cp.export(stretching(lambda span: span.clamp(min=1e-3)), PRE, "out", images=ten_photos, variations=30)
    report = cp.check_parity("out", model=file_of(stretching(lambda span: span)), trace=False)
    assert report.exit_status == 1 and "NaN" in report.check("model").findings[0].message


@pytest.mark.parametrize(
    ("after", "options"),
    [
        (lambda y: y[torch.arange(y.shape[0]).clamp(max=11)], {}),
        (lambda y: torch.cat([y[:1], y[1:] * 0]), {"batch": 2, "axes": ()}),
    ],
    ids=["from the thirteenth row", "a constant batch"],
)
def test_every_row_of_a_batch_is_read(after, options, exported, cli):
    assert cp.check_parity(exported, model=file_of(Net(), **options))
    report = at_int8(exported, file_of(Net(after=after), **options))
    assert (report.check("model").status, report.check("batch").status) == ("passed", "failed")


def test_a_model_that_is_wrong_on_tall_inputs(ten_photos, cli):
    pre = PRE.with_spec(PRE.spec.replace(steps=PRE.spec.steps[:1]))
    wide = [Image.open(path).convert("RGB").resize((120, 90)) for path in sorted(ten_photos.iterdir())]
    cp.export(Net(), pre, "out", images=wide)
    model = file_of(Net(lambda x: x * torch.as_tensor(2 * (x.shape[3] - x.shape[2]) + 1).clamp(-1, 1)), axes="nhw")
    report = at_int8("out", model, trace=False)
    assert [each.condition for each in report.differences] == ["when the input is taller than wide"], report.checks[
        1
    ].summary


def test_frames_of_one_scene_do_not_fail_a_sound_model(ten_photos, cli):
    scene = cp.decode(ten_photos / "coffee.png")
    cp.export(Net(), PRE, "out", images=[scene[shift:, shift:] for shift in range(10)], format="rgb")
    noisy = planted("out/model.onnx", "noisy.onnx", "output", offset=np.random.default_rng(0).normal(size=12) / 8)
    assert at_int8("out", noisy)
    assert at_int8("out", planted("out/model.onnx", "lost.onnx", "output", gain=at(12, 4, 0, 1))).exit_status == 1


def test_too_few_variations_can_not_decide_and_an_older_bundle_gets_them_from_its_model(exported, cli, tmp_path):
    half = converted(exported / "model.onnx", "half.onnx", "fp16")
    assert "INCONCLUSIVE" in cli("check-parity", exported, "--model", half, "--variations=50", status=4)
    older = shutil.copytree(exported, tmp_path / "older")
    manifest = json.loads((older / "manifest.json").read_text())
    del manifest["variations"]
    reseal(older, {**manifest, "format": 2})
    report = cp.check_parity(older, model=half)
    assert report.ok and report.check("model").figures["variations"] == 396


def test_variations_are_small_and_their_damage_is_found(exported, tmp_path):
    assert (exported / "expected/variations.npz").stat().st_size < 200_000
    copy = shutil.copytree(exported, tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["variations"]["cases"][9]["mirrored"] ^= True
    reseal(copy, manifest)
    assert cp.check_parity(copy).exit_status == 4
    (copy / "expected/variations.npz").write_bytes(b"PK")
    reseal(copy, manifest)
    with pytest.raises(cp.BundleError):
        cp.check_parity(copy)


def test_bfloat16_is_a_precision_of_its_own(ten_photos, cli):
    model = Then(lambda logits: logits).eval()
    cp.export(model, PRE, "out", images=ten_photos, precision="bf16")
    cli("check-parity", "out", "--write-inputs", "io")
    for path in list(Path("io").iterdir()):
        batch = torch.from_numpy(np.fromfile(path, np.float32).reshape(1, 3, 32, 32))
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            np.save(str(path).replace(".input.raw", ".npy"), model(batch).float().numpy())
    assert cp.check_parity("out", outputs_from="io").precision == "bf16"
    cli("check-parity", "out", "--outputs=io")
    cli("check-parity", "out", "--outputs=io", "--precision=fp32", status=1)


def head(seed, objects):
    """A YOLO's raw head with 2,000 anchors, of which these have a score."""
    rows = np.random.default_rng(seed).random((1, 14, 2000)) * np.array([640, 640, 20, 20, *[0.02] * 10])[:, None]
    for anchor, score in objects.items():
        rows[0, 4, anchor] = score
    return {"y": rows}


@pytest.mark.parametrize(
    ("objects", "changed"),
    [({5: 0.9, 70: 0.3}, 0), ({5: 0.9, 70: 0.24}, 0), ({5: 0.9}, 1), ({5: 0.9, 70: 0.3, 1500: 0.8}, 1)],
    ids=["the same", "a near tie", "lost", "gained in a row that was not kept"],
)
def test_an_excerpt_of_a_detector_counts_what_the_whole_would(objects, changed):
    was, now = head(0, {5: 0.9, 70: 0.3}), head(0, objects)
    recorded = Recorded.in_memory([was, head(1, {9: 0.8})])
    comparator = Comparator(chosen_layout("ultralytics", None, was), recorded, Recorded([]), PRECISIONS["int8"])
    excerpt, check = excerpt_of(comparator.task, was, comparator.rules), OutputCheck("model", comparator)
    check.add_variation("v", excerpt, now, False, "", lambda: np.zeros((1, 1, 3), np.uint8))
    assert excerpt.values["y"].size < 200
    assert check.judged.changed == comparator.compare("v", was, now).counts.changed == changed


def test_pixel_agreement_counts_near_ties_too():
    was = {"y": np.stack([np.zeros((10, 10)), np.repeat([-9, -9, -9, -0.01, 9.0], 20).reshape(10, 10)])[None]}
    now = {"y": np.stack([np.zeros((10, 10)), np.repeat([-9, -9, -9, 0.01, -9.0], 20).reshape(10, 10)])[None]}
    comparator = Comparator(
        chosen_layout("segmenter", None, was), Recorded.in_memory([was, now]), Recorded([]), PRECISIONS["int8"]
    )
    agreement = comparator.compare("", was, now).agreement
    assert (agreement.changed, agreement.near_ties, agreement.message) == (20, 20, "pixel agreement is 60%")
