"""check-parity in depth: precisions, tasks, other runtimes and engines, and the first layer that diverges."""

import json

import numpy as np
import onnx
import pytest
import torch
from consistent_preproc.checks.outputs import OutputTally
from consistent_preproc.checks.predictions import compare_predictions, detections, ends_in_sigmoid
from support import assert_identical
from test_export import Then, classifier
from torch import nn

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle, Tolerance
from consistent_preproc.models.runtimes import open_session


def with_weights(path, change, layer=None, saved_as="changed.onnx"):
    """The model with the weights of one Conv, counted from 0, or of all, put through `change`. Returns its name."""
    model = onnx.load(path)
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    convs = convs if layer is None else [convs[layer]]
    for weights in model.graph.initializer:
        if weights.name in [node.input[1] for node in convs]:
            values = change(onnx.numpy_helper.to_array(weights)).astype(np.float32)
            weights.CopyFrom(onnx.numpy_helper.from_array(values, weights.name))
    onnx.save(model, saved_as)
    return convs[0].name


@pytest.mark.parametrize(("runtime", "shown"), [("openvino", "OpenVINO"), ("opencv", "dnn")])
def test_other_runtimes(runtime, shown, bundle, cli):
    assert shown in cli("check-parity", bundle, "--runtime", runtime)
    with_weights(bundle / "model.onnx", lambda weights: weights * 1.05, layer=1)
    cli("check-parity", bundle, "--runtime", runtime, "--model", "changed.onnx", status=1)
    cli("check-parity", bundle, "--runtime", runtime, "--provider", "npu", status=4)


@pytest.mark.parametrize(
    ("change", "passes_from"),
    [
        (lambda weights: weights.astype(np.float16), "tf32"),
        (lambda weights: weights * 1.005, "fp16"),
        (lambda weights: np.round(weights * 20) / 20, "int8"),
        (lambda weights: -weights, None),
    ],
)
def test_each_precision_has_its_tolerance(change, passes_from, bundle, cli):
    with_weights(bundle / "model.onnx", change)
    passes = False
    for precision in ("fp32", "tf32", "fp16", "int8"):
        passes = passes or precision == passes_from
        cli("check-parity", bundle, "--model", "changed.onnx", "--precision", precision, status=int(not passes))


@pytest.mark.parametrize(("budget", "status"), [(0, "failed"), (0.04, "failed"), (0.05, "passed")])
def test_the_budget_of_changed_predictions(budget, status):
    tally = OutputTally("model", "classifier", Tolerance(changed_predictions=budget))
    for index in range(20):
        tally.add(str(index), {"y": np.array([[1, 1.0001]])}, {"y": np.array([[1.0002 if index == 7 else 1, 1.0001]])})
    assert tally.result().status == status
    assert tally.result().findings[0].message.startswith("top-1 changed from 1 (margin 0.0001) to 0")


def test_classifiers_by_top_k():
    was, now = {"y": np.array([[9, 5, 4.9, 1]])}, {"y": np.array([[9, 4.9, 5, 1]])}
    assert [compare_predictions("classifier", was, now, k).changed for k in (1, 2, 3)] == [0, 1, 0]


def test_segmenters_by_pixel_agreement():
    was = np.zeros((1, 3, 10, 10))
    was[:, 1] = 1
    now = was.copy()
    now[:, 2, :2, :2] = 2
    assert compare_predictions("segmenter", {"y": was}, {"y": now}) == (4, 100, "pixel agreement is 96%")


@pytest.mark.parametrize(
    "form",
    [
        lambda logit: logit[None, None],
        lambda logit: 1 / (1 + np.exp(-logit[None])),
        lambda logit: np.dstack([logit, -logit])[None],
        lambda logit: 3 + (logit[None] > 0),
    ],
    ids=["logit", "sigmoid", "channels last", "argmax"],
)
def test_other_forms_of_segmenter(form):
    logits = np.linspace(-5, 5, 200).reshape(10, 20)
    was, now = {"y": form(logits)}, {"y": form(logits + 1)}
    sigmoid = ends_in_sigmoid("segmenter", [was])
    assert compare_predictions("segmenter", was, now, sigmoid=sigmoid)[:2] == (20, 200)


def test_a_classifier_with_one_probability(pre, tmp_path):
    cp.export(Then(lambda logits: (logits[:, :1] * 0).sigmoid() + 0.01), pre, tmp_path / "a", task="classifier")
    cp.export(Then(lambda logits: (logits[:, :1] * 0).sigmoid() - 0.01), pre, tmp_path / "b", task="classifier")
    figures = cp.check_parity(tmp_path / "a", model=tmp_path / "b/model.onnx").check("model").figures
    assert figures["changed"] == figures["predictions"] > 0


def test_a_list_of_boxes_may_change_its_order_and_its_faint_tail():
    def status(rows):
        tally, outputs = OutputTally("model", "detector", Tolerance()), []
        for table in (np.array([[0, 0.9], [20, 0.8], [40, 0.05]]), np.array(rows)):
            outputs.append({"boxes": table[:, :1] + [0, 0, 9, 9], "scores": table[:, 1], "labels": 0 * table[:, 0]})
        tally.add("case", *outputs)
        return tally.result().status

    assert status([[20, 0.8], [0, 0.9]]) == "passed"
    assert {status(rows) for rows in ([[20, 0.8], [0, 0.7]], [[0, 0.9], [40, 0.05]], [[0, np.nan]])} == {"failed"}


def test_a_detector_whose_outputs_have_no_batch_axis(pre, tmp_path):
    def listed(logits):
        scores = logits[0].sigmoid()
        kept = scores > scores.mean()
        return [{"boxes": (torch.arange(5.0)[:, None] * 10 + torch.tensor([0, 0, 9, 9]))[kept], "scores": scores[kept]}]

    with pytest.raises(cp.UnsupportedError, match="dynamic_batch=False"):
        cp.export(Then(lambda logits: listed(logits)[0]["scores"].sum()), pre, tmp_path / "out")
    parity = cp.export(Then(listed), pre, tmp_path / "out", dynamic_batch=False).parity
    assert parity.check("model").figures["predictions"] and parity.check("batch").status == "skipped"


@pytest.mark.parametrize("format", ["nv12", "bgr"])
def test_a_joined_model_of_a_size_that_no_case_has(format, bundle, cli):
    cli(
        "export-onnx",
        bundle,
        "-o",
        "camera.onnx",
        "--input-size=90x160",
        "--format",
        format,
        "--model",
        bundle / "model.onnx",
    )
    assert "on probes" in cli("check-parity", bundle, "--model", "camera.onnx")
    name = with_weights("camera.onnx", lambda weights: weights * 1.2, layer=1)
    assert name in cli("check-parity", bundle, "--model", "changed.onnx", status=1)


@pytest.mark.parametrize("task", ["detector", "yolov5", "ultralytics"])
def test_detectors_by_boxes_matched_on_class_and_iou(task):
    def outputs(*found):
        boxes = np.array([[x, 50, 20, 20] for x, _, _ in found], float)
        scores = np.array([np.eye(2)[label] * score for _, label, score in found])
        if task == "detector":
            corners = np.hstack([boxes[:, :2] - 10, boxes[:, :2] + 10])
            return {"boxes": corners[None], "scores": scores.max(1)[None], "labels": scores.argmax(1)[None]}
        head = np.hstack([boxes, *([np.ones((len(found), 1))] if task == "yolov5" else []), scores])
        return {"y": (head if task == "yolov5" else head.T)[None]}

    was = outputs((20, 0, 0.9), (70, 1, 0.51))
    for second, changed in [((71, 1, 0.49), 0), ((76, 1, 0.51), 1), ((70, 0, 0.51), 1), ((70, 1, 0.1), 1)]:
        assert compare_predictions(task, was, outputs(second, (20, 0, 0.9)))[:2] == (changed, 2)


@pytest.mark.parametrize("kind", ["trtexec", "raw", "npy"])
def test_another_engine_through_files(kind, bundle, cli, tmp_path):
    assert "Nothing was checked yet" in cli("check-parity", bundle, "--write-inputs", "inputs")
    session, written = open_session(bundle / "model.onnx"), tmp_path / "outputs"
    written.mkdir()

    def run_engine(case, offset=0.0):
        batch = np.fromfile(f"inputs/{case}.input.raw", "<f4").reshape(1, 3, 32, 32)
        values = session.run(batch)["output"] + np.float32(offset)
        if kind == "trtexec":
            numbers = ", ".join(f"{value:g}" for value in values.ravel())
            text = f'[\n  {{ "name" : "output"\n  , "dimensions" : "1x3"\n  , "values" : [ {numbers} ]\n  }}\n]\n'
            (written / f"{case}.json").write_text(text)
        elif kind == "raw":
            values.tofile(written / f"{case}.output.raw")
        else:
            np.save(written / f"{case}.npy", values[0])

    first, *others = (case.name for case in Bundle(bundle).cases)
    for case in others:
        run_engine(case)
    assert first in cli("check-parity", bundle, "--outputs", written, status=4)
    for offset, status in [(0, 0), (0.1, 1), (np.nan, 1)]:
        run_engine(first, offset)
        cli("check-parity", bundle, "--outputs", written, status=status)


def test_operators_that_tensorrt_lacks_are_named(pre, tmp_path):
    with pytest.warns(cp.Caveat, match="TensorRT 8.5 .* lacks .*: LayerNormalization"):
        cp.export(nn.Sequential(classifier(), nn.LayerNorm(5)), pre, tmp_path / "out", opset=17)


@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("options", [[], ["--runtime", "openvino"]])
def test_a_changed_weight_is_traced_to_its_node(layer, options, bundle, cli, tmp_path):
    name = with_weights(bundle / "model.onnx", lambda weights: weights * 1.01, layer)
    printed = cli("check-parity", bundle, "--model", "changed.onnx", *options, "--json", "out.json", status=1)
    assert f"diverges is the node {name}," in printed
    assert json.loads((tmp_path / "out.json").read_text())["first_layer"] == name


class DiffersWhenTraced(nn.Module):
    def forward(self, batch):
        return batch * (1.5 if torch.jit.is_tracing() else 1.25)


def test_at_export_the_module_that_diverges_is_named(pre, tmp_path):
    model = Then(lambda logits: logits)
    model.net.insert(5, DiffersWhenTraced())
    with pytest.raises(cp.MismatchError, match=r"output of the module net\.5; the nearest node is /model/net/net\.5/"):
        cp.export(model, pre, tmp_path / "out")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "format"), [(None, "rgb"), ((48, 64), "bgr"), ((48, 64), "nv12")])
def test_export_can_join(size, format, pre, tmp_path, cli):
    cp.export(classifier(), pre, "out", join=True, input_size=size, input_format=format)
    assert "joined   pass" in cli("verify-golden", "out")
    name = with_weights("out/joined.onnx", lambda weights: weights * 1.2, layer=1)
    assert cp.check_parity("out", model="changed.onnx").first_layer == name


@pytest.mark.slow
def test_resnet18_from_photos_in_one_file(real_photos, cli):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    cp.export(model, cp.from_timm(model), "out", images=real_photos, join=True)
    joined = open_session("out/joined.onnx")
    for picture in pictures(real_photos):
        expected = model(transform(picture)[None]).detach().numpy()
        actual = joined.run(np.asarray(picture)[None])["output"]
        assert_identical(np.argsort(-actual)[0, :5], np.argsort(-expected)[0, :5])

    def one_weight(weights):
        weights = weights.copy()
        weights[5, 3, 1, 1] += 0.5
        return weights

    name = with_weights("out/model.onnx", one_weight, layer=10)
    assert "layer3.0/conv1" in name
    assert cp.check_parity("out", model="changed.onnx").first_layer == name


@pytest.mark.slow
def test_detr_from_photos_in_one_file(real_photos, cli):
    import transformers

    name, size = "facebook/detr-resnet-50", {"shortest_edge": 256, "longest_edge": 427}
    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name, size=size)
    pre = cp.from_huggingface(processor)
    result = cp.export(model, pre, "out", images=real_photos, outputs=["logits", "pred_boxes"], join=True)
    assert "boxes changed" in result.parity.check("joined").summary

    joined, seen = open_session("out/joined.onnx"), set()
    for picture in pictures(real_photos):
        with torch.no_grad():
            theirs = model(**processor(picture, return_tensors="pt"))
        expected = {key: theirs[key].numpy() for key in ("logits", "pred_boxes")}
        actual = joined.run(np.asarray(picture)[None])
        assert compare_predictions("detector", expected, actual).changed == 0
        seen.update(model.config.id2label[label] for label in detections("detector", actual).above(0.9).classes)
    assert {"cat", "cup", "person"} <= seen


def pictures(folder):
    from PIL import Image

    return [Image.open(path).convert("RGB") for path in sorted(folder.iterdir())]
