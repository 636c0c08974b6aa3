"""The predictor's own interface, and the predict command."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import zoo
from conversions import at, planted
from helpers import GOLDEN, image, python
from videos import planes_of, write_video

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle
from consistent_preproc.exporting.prediction_recording import PredictionOptions
from consistent_preproc.predicting.maps import Enlarger
from consistent_preproc.predicting.postprocessing import PostProcessor

pytestmark = pytest.mark.usefixtures("without_4k_probes", "few_variations")
MODEL = GOLDEN / "tiny-classifier/model.onnx"


def same(first, second):
    return first.labels == second.labels and np.allclose(first.scores, second.scores, rtol=1e-4)


def test_every_kind_of_input_and_backend(bundle, photos):
    predictor, path = cp.Predictor(bundle), photos / "dog.png"
    found, rgb = predictor(path), cp.decode(path)
    assert found.labels == [str(number) for number in found.classes] and found.scores.sum() == pytest.approx(1)
    assert found.boxes is None and len(found[:2].labels) == 2 and found.classes[0] == np.argmax(*found.outputs.values())
    assert same(found, predictor(rgb[..., ::-1], format="bgr")) and same(found, predictor(path.read_bytes()))
    assert same(found, cp.Predictor(bundle, backend="torch")(torch.tensor(rgb), format="rgb"))
    assert same(found, cp.Predictor(bundle, model=lambda batch: found.outputs)(path))
    assert same(predictor.crops(path, [[0, 10, 30, 60]])[0], predictor(rgb[10:60, :30], format="rgb"))

    frames, buffer = [image(40, 50, seed=seed) for seed in range(11)], np.zeros((40, 50, 3), np.uint8)
    alone = list(ThreadPoolExecutor(4).map(lambda frame: predictor(frame, format="rgb"), frames))
    refilled = (np.add(frame, 0, out=buffer) for frame in frames)
    for batch in (predictor.batch(frames, format="rgb"), predictor.batch(refilled, format="rgb")):
        assert len(batch) == 11 and all(map(same, alone, batch)) and not same(batch[0], batch[1])
    assert predictor.batch([]) == []


def test_it_needs_no_torch_and_no_opencv(bundle, photos):
    program = "import sys, consistent_preproc as cp; cp.Predictor(sys.argv[1])(sys.argv[2]); print(*sys.modules)"
    assert not {"torch", "cv2", "onnx"} & set(python("-c", program, bundle, photos / "cat.jpg").split())


def test_what_it_refuses(bundle, photos, recorded, tmp_path):
    nan = planted(
        MODEL, tmp_path / "nan.onnx", next(iter(cp.Predictor(bundle)(photos / "cat.jpg").outputs)), offset=np.nan
    )
    for options, words in [
        ({"tiles": (32, 32)}, "this model gives none"),
        ({"overlap": 0.1}, "overlap goes with tiles"),
        ({"score_threshold": 50}, "from 0 to 1"),
        ({"iou_threshold": 2}, "iou_threshold"),
        ({"model": nan}, "not finite"),
    ]:
        with pytest.raises(cp.Error, match=words):
            cp.Predictor(bundle, **options)(photos / "cat.jpg")
    with pytest.raises(cp.UnavailableError, match="no recorded model"):
        cp.Predictor(recorded)


def test_class_names(pre, photos, cli):
    Path("names.txt").write_text("0 red\n1 gr\u00fcn\n2 blue\n", "utf-8")
    names = ("red", "gr\u00fcn", "blue")
    for classes in (names, {"blue": 2, "red": 0, "gr\u00fcn": 1}, dict(zip("012", names)), "names.txt"):
        options = PredictionOptions(classes)
        assert options.class_names(*task_and_outputs()) == names
    for classes, words in ((["a", "b"], "2 names, and the model has 3"), (set("abc"), "in the model's order")):
        with pytest.raises(cp.InputError, match=words):
            options._replace(classes=classes).class_names(*task_and_outputs())

    pre.save("spec.json")
    cli("make-golden", "spec.json", "b", "--model", MODEL, "--classes", "names.txt", "--task", "classifier-sigmoid")
    found = cp.Predictor("b")(photos / "cat.jpg")
    (logits,) = found.outputs.values()
    assert found.labels == [names[number] for number in found.classes]
    assert found.scores == pytest.approx(torch.tensor(logits)[0, found.classes].sigmoid().numpy(), abs=1e-6)
    assert "class names changed" in cli("compare-bundles", GOLDEN / "tiny-classifier", "b", status=1)


def task_and_outputs():
    bundle = Bundle(GOLDEN / "tiny-classifier")
    return PostProcessor.of(bundle).task, bundle.outputs(bundle.model_cases[0])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(37, 91), (5, 4), (300, 200)])
def test_maps_are_enlarged_as_torch_does(mode, size):
    stretch = cp.Pipeline(
        cp.Spec(steps=[{"op": "resize", "kernel": "pillow.box", "to": {"rule": "exact", "size": [32, 48]}}])
    )
    scores = torch.randn(4, 8, 12, generator=torch.Generator().manual_seed(0))
    theirs = torch.nn.functional.interpolate(scores[None], size, mode=mode)[0].numpy()
    ours = Enlarger(stretch.geometry(size), (8, 12), mode)
    assert np.abs(ours.values(scores[0].numpy()) - theirs[0]).max() < 1e-4
    assert np.mean(ours.best_classes(scores.numpy()) != theirs.argmax(0)) < 1e-4
    assert np.mean(ours.masks(scores.numpy(), 0.5) != (theirs > 0.5)) < 1e-4


def scaled(outputs, scale):
    return (outputs[0] * scale, outputs[1]) if isinstance(outputs, tuple) else outputs * scale


@pytest.mark.parametrize("name", zoo.ZOO)
@pytest.mark.slow
def test_every_task_is_printed_and_drawn(name, real_photos, cli, tmp_path):
    animal, photo = zoo.ZOO[name], real_photos / "chelsea.png"
    to_input = {"segment": 11, "obb": 8}.get(name)  # the zoo's boxes lie far outside its small input
    if to_input:
        scale = torch.tensor(at(to_input, range(4), zoo.SIDE / zoo.PIXELS, 1)).float()[:, None]
        animal = animal._replace(head=lambda maps, head=animal.head: scaled(head(maps), scale))
    model = zoo.written(animal, tmp_path / "model.onnx", list(map(zoo.PRE, sorted(real_photos.iterdir()))))
    bundle = zoo.record(model, animal.task, "fp32", photo, tmp_path)
    printed = cli("predict", bundle, photo, "--draw", "drawn", "--json", "found.json")
    (written,) = json.loads(Path("found.json").read_text())
    assert written == {"name": "chelsea.png", "size": [300, 451], **cp.Predictor(bundle)(photo).as_json()}
    drawn = cp.decode("drawn/chelsea.png")
    assert printed.startswith("chelsea.png\n  ") and drawn.shape == (300, 451, 3) and (drawn != cp.decode(photo)).any()
    assert cp.verify(bundle, application=cp.Predictor(bundle), cases=3).check("prediction").status != "failed"


def test_the_command_on_a_video_and_beside_a_bad_file(bundle, photos, cli):
    write_video("clip.mkv", [planes_of(image(36, 50, seed=seed)) for seed in range(20)])
    assert cli("predict", bundle, "clip.mkv", "--draw", "drawn").count("clip.mkv#") == 20
    assert len(list(Path("drawn").iterdir())) == 20
    assert "--overwrite" in cli("predict", bundle, "clip.mkv", "--draw", "drawn", status=2)
    assert "is an input" in cli("predict", bundle, photos, "--draw", photos, "--overwrite", status=2)
    (photos / "broken.png").write_bytes(b"\x89PNG")
    printed = cli("predict", bundle, photos, status=2)
    assert "broken.png" in printed and "dog.png\n" in printed
