"""Trained models from the hub on real photos: their exports, and onnxruntime's conversions of them.

`PYTHONPATH=tests/support python tests/checks/test_real_models.py FOLDER` prints the distances behind precisions.py.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conversions import EXACT_INT8, at, computing_in, converted, planted, quantized, swapped, tensors_of, with_weights
from helpers import assert_identical, copy_of_photos
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.runtimes import open_session

pytestmark = pytest.mark.thorough  # the guides export the same three models in every full run
AT_INT8 = {"precision": "int8", "runtime_options": EXACT_INT8}


def resnet18():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model)), cp.from_timm(model)


def from_transformers(kind, name, **options):
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(name, **options)
    return getattr(transformers, kind).from_pretrained(name).eval(), processor, cp.from_huggingface(processor)


def dinov2():
    return from_transformers("AutoModel", "facebook/dinov2-small")


def detr():
    size = {"shortest_edge": 256, "longest_edge": 427}
    return from_transformers("AutoModelForObjectDetection", "facebook/detr-resnet-50", size=size)


def pictures(folder):
    return [Image.open(path).convert("RGB") for path in sorted(folder.iterdir())]


def checked(bundle, precision, **options):
    file = converted(f"{bundle}/model.onnx", f"{bundle}.{precision}.onnx", precision, tensors_of(bundle))
    with computing_in("tf32" if precision == "tf32" else "fp32"):
        return cp.check_parity(bundle, model=file, precision=precision, runtime_options=EXACT_INT8, **options)


def test_resnet18(ten_photos, cli):
    model, transform, pre = resnet18()
    cp.export(model, pre, "out", images=ten_photos, join=True)
    joined = open_session("out/joined.onnx")
    for picture in pictures(ten_photos):
        expected = model(transform(picture)[None]).detach().numpy()
        actual = joined.run_one(np.asarray(picture))["output"]
        assert_identical(np.argsort(-actual)[0, :5], np.argsort(-expected)[0, :5])

    def one_weight(weights):
        weights = weights.copy()
        weights[5, 3, 1, 1] += 0.5
        return weights

    name = with_weights("out/model.onnx", one_weight, layer=10)
    assert "layer3.0/conv1" in name
    assert cp.check_parity("out", model="changed.onnx").first_layer == name

    assert checked("out", "fp16") and checked("out", "int8", max_changed=0.15)  # it changes about as many as int8 may
    assert cp.audit(pre, ten_photos, "out/model.onnx", against="out.int8.onnx", **AT_INT8).exit_status == 4
    halved = planted("out.int8.onnx", "halved.onnx", "output", gain=0.5)
    assert cp.check_parity("out", model=halved, trace=False, **AT_INT8).exit_status == 1

    # With one scale for all of a layer's weights, this checkpoint takes a rocket for a lighthouse.
    report = cp.check_parity("out", model=quantized("out/model.onnx", "coarse.onnx", tensors_of("out")), **AT_INT8)
    assert report.check("model").figures["changed"] >= 3 and "per channel" in report.differences[0].mend


def test_dinov2(ten_photos, cli):
    model, _, pre = dinov2()
    cp.export(model, pre, "out", images=ten_photos)
    record = Bundle("out").manifest.model
    assert (record.task, record.outputs) == ("embedding", ("last_hidden_state", "pooler_output"))
    report = checked("out", "fp16")
    assert report and report.check("model").figures["lowest_cosine"] > 0.9999


def test_detr(ten_photos, cli):
    model, processor, pre = detr()
    result = cp.export(model, pre, "out", images=ten_photos, join=True)
    assert Bundle("out").manifest.model.outputs == ("logits", "pred_boxes")
    assert "boxes changed" in result.parity.check("joined").summary

    joined, seen = open_session("out/joined.onnx"), set()
    for picture in pictures(ten_photos):
        with torch.no_grad():
            (theirs,) = processor.post_process_object_detection(model(**processor(picture, return_tensors="pt")), 0.9)
        size, outputs = pre.geometry(picture.size[::-1]).model_size, joined.run_one(np.asarray(picture))
        found = cp.detections(outputs, model="out/joined.onnx", input_size=size, score_threshold=0.9)
        order = theirs["scores"].argsort(descending=True)
        assert found.classes.tolist() == theirs["labels"][order].tolist()
        np.testing.assert_allclose(found.boxes / np.tile(size[::-1], 2), theirs["boxes"][order], atol=1e-4)
        seen.update(model.config.id2label[label] for label in found.classes)
    assert {"cat", "cup", "person"} <= seen
    assert checked("out", "fp16")


def show(label, report):
    figures = report.check("model").figures
    shown = {key: float(f"{value:.2g}") for key, value in figures.items() if "share" in key}
    print(label, f"exit {report.exit_status}: {report.check('model').summary}", shown, flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "photos").mkdir(parents=True)
    photos = copy_of_photos(folder / "photos", 10)
    faults = {
        resnet18: {
            "halved": ("output", {"gain": 0.5}),
            "one class lost": ("output", {"gain": at(1000, 285, 0, 1), "offset": at(1000, 285, -7, 0)}),
            "BGR": ("input", {"order": [2, 1, 0]}),
        },
        dinov2: {"BGR": ("input", {"order": [2, 1, 0]})},
        detr: {
            "shifted by 2%": ("pred_boxes", {"axis": 2, "offset": [0.02, 0.02, 0, 0]}),
            "two classes swapped": ("logits", {"axis": 2, "order": swapped(92, [1], [17])}),
        },
    }
    for load, kinds in faults.items():
        bundle, (model, _, pre) = folder / load.__name__, load()
        show(f"{bundle.name} fp32", cp.export(model, pre, bundle, images=photos, variations=0).parity)
        precisions = ["tf32", "fp16", *["int8"] * (load is resnet18)]
        for precision in precisions:
            show(f"{bundle.name} {precision}", checked(bundle, precision, variations=0))
        for fault, (port, change) in kinds.items():
            file = planted(f"{bundle}.{precisions[-1]}.onnx", folder / "broken.onnx", port, **change)
            options = {**AT_INT8, "precision": precisions[-1], "variations": 0}
            show(f"{bundle.name} {fault}", cp.check_parity(bundle, model=file, trace=False, **options))
        if load is resnet18:
            file = quantized(bundle / "model.onnx", folder / "broken.onnx", tensors_of(bundle))
            show("resnet18 per tensor", cp.check_parity(bundle, model=file, trace=False, variations=0, **AT_INT8))
