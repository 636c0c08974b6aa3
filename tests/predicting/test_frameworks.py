"""The predictor against each framework's own prediction, from the file on."""

import numpy as np
import pytest
import torch
from conversions import at, planted
from helpers import copy_of_photos
from PIL import Image
from yolos import SIDE, Scenes

import consistent_preproc as cp
from consistent_preproc.bundle import Bundle

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_4k_probes")]
QUICKLY = {"variations": 0, "progress": False}


def assert_close(ours, theirs, room):
    assert np.shape(ours) == np.shape(theirs) and np.abs(ours - np.asarray(theirs)).max(initial=0) <= room


def assert_same_pixels(ours, theirs):
    """But for those whose score lies on the threshold."""
    assert ours.shape == tuple(theirs.shape) and np.mean(ours != np.asarray(theirs)) <= 2e-5


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb", "classify"])
def test_ultralytics(task, yolo, ten_photos):
    from ultralytics import YOLO

    folder, objects = yolo(task), 0
    model, predictor = YOLO(folder / f"{task}.pt"), cp.Predictor(folder / "bundle")
    paths = [*sorted((folder / "scenes").iterdir()), *sorted(ten_photos.iterdir())]
    for path, ours in zip(paths, predictor.batch(paths)):
        theirs = model.predict(path, rect=False, retina_masks=True, verbose=False)[0].numpy()
        if task == "classify":
            assert ours.labels[0] == theirs.names[theirs.probs.top1]
            assert_close(ours.scores, theirs.probs.data[ours.classes], 1e-5)
            objects += 1
            continue
        found = theirs.obb if task == "obb" else theirs.boxes
        assert ours.labels == [theirs.names[number] for number in found.cls]
        assert_close(ours.scores, found.conf, 1e-5)
        assert_close(*((ours.corners, found.xyxyxyxy) if task == "obb" else (ours.boxes, found.xyxy)), 2e-3)
        if task == "pose":
            assert_close(ours.keypoints, theirs.keypoints.data, 2e-3)
        if task == "segment" and len(found):
            assert_same_pixels(ours.masks, theirs.masks.data)
        objects += len(found)
    assert objects > 15


def lively(model, photos, pre):
    """An untrained network whose outputs depend on the image, since its batch norms have seen some."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        model.train()(torch.tensor(pre.batch(sorted(photos.iterdir()))))
    return model.eval()


@pytest.mark.parametrize("name", ["yolo26n-sem", "yolo26n-depth"])
def test_ultralytics_maps(name, real_photos, tmp_path):
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO(f"{name}.yaml")
    pre = cp.from_ultralytics(model, size=SIDE)
    lively(model.model, real_photos, pre)
    cp.export(model, pre, tmp_path / "bundle", images=real_photos, **QUICKLY)
    for path in real_photos.iterdir():
        theirs = model.predict(path, rect=False, imgsz=SIDE, verbose=False)[0].numpy()
        ours = cp.Predictor(tmp_path / "bundle")(path).map
        if name.endswith("sem"):
            assert np.mean(ours != theirs.semantic_mask.data) < 1e-3 and len(np.unique(ours)) > 1
        else:
            assert_close(ours, theirs.depth.data, 1e-3 * np.ptp(ours))


def test_timm(real_photos, tmp_path):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    cp.export(model, cp.from_timm(model), tmp_path / "bundle", images=real_photos, **QUICKLY)
    predictor = cp.Predictor(tmp_path / "bundle")
    for path in real_photos.iterdir():
        theirs, ours = model(transform(Image.open(path).convert("RGB"))[None])[0].softmax(0).topk(5), predictor(path)
        assert ours.classes[:5].tolist() == theirs.indices.tolist()
        assert_close(ours.scores[:5], theirs.values.detach(), 1e-5)
    assert predictor(real_photos / "coffee.png").labels[0] == "espresso"


def test_detr(tmp_path):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    model, photos = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50"), copy_of_photos(tmp_path, 3)
    size = {"shortest_edge": 128, "longest_edge": 256}
    processor = AutoImageProcessor.from_pretrained("facebook/detr-resnet-50", size=size)
    paths = sorted(photos.iterdir())
    cp.export(model, cp.from_huggingface(processor), tmp_path / "bundle", images=paths, **QUICKLY)
    predictor, labels = cp.Predictor(tmp_path / "bundle"), set()
    for path in paths:
        picture = Image.open(path).convert("RGB")
        with torch.no_grad():
            outputs = model(**processor(picture, return_tensors="pt"))
        (theirs,) = processor.post_process_object_detection(outputs, target_sizes=[picture.size[::-1]])
        order, ours = theirs["scores"].argsort(descending=True), predictor(path)
        assert ours.labels == [model.config.id2label[number] for number in theirs["labels"][order].tolist()]
        assert_close(ours.boxes, theirs["boxes"][order], 0.01)
        assert_close(ours.scores, theirs["scores"][order], 1e-4)
        labels.update(ours.labels)
    assert {"cat", "cup"} <= labels


def segformer():
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    torch.manual_seed(0)
    small = {"depths": [1] * 4, "hidden_sizes": [8, 16, 40, 32], "decoder_hidden_size": 16, "initializer_range": 0.2}
    return SegformerForSemanticSegmentation(SegformerConfig(id2label=dict(enumerate("abcde")), **small)).eval()


def test_a_segmenter_and_its_refusal(real_photos, tmp_path):
    from transformers import SegformerImageProcessor

    model, processor = segformer(), SegformerImageProcessor(size={"height": 64, "width": 96})
    cp.export(model, cp.from_huggingface(processor), tmp_path / "bundle", images=real_photos, **QUICKLY)
    predictor = cp.Predictor(tmp_path / "bundle")
    for path in real_photos.iterdir():
        picture = Image.open(path).convert("RGB")
        outputs = model(**processor(picture, return_tensors="pt"))
        (theirs,) = processor.post_process_semantic_segmentation(outputs, [picture.size[::-1]])
        assert_same_pixels(predictor(path).map, theirs)
        assert len(theirs.unique()) > 2 and predictor.class_names == tuple("abcde")

    cropping = cp.preset("torchvision-imagenet", size=64)
    with pytest.raises(
        cp.MismatchError, match=r"post_process_semantic_segmentation gives .* compare_predictions=False"
    ):
        cp.export(model, cropping, tmp_path / "cropped", images=real_photos, **QUICKLY)
    assert not (tmp_path / "cropped").exists()
    cp.export(model, cropping, tmp_path / "cropped", images=real_photos, compare_predictions=False, **QUICKLY)
    found = cp.Predictor(tmp_path / "cropped")(real_photos / "coffee.png").map
    assert (found[:, :120] == -1).all() and (found[30:-30, 130:-130] >= 0).all()


def test_a_depth_model(real_photos, tmp_path):
    from transformers import GLPNConfig, GLPNForDepthEstimation, GLPNImageProcessor

    torch.manual_seed(0)
    small = {"depths": [1] * 4, "hidden_sizes": [8, 16, 40, 32], "decoder_hidden_size": 8, "initializer_range": 0.1}
    model, pre = GLPNForDepthEstimation(GLPNConfig(**small)).eval(), cp.preset("ultralytics", size=64, auto=False)
    pre = pre.with_spec(pre.spec.replace(steps=[pre.spec.steps[0].replace(to={"rule": "exact", "size": [64, 64]})]))
    cp.export(model, pre, tmp_path / "bundle", images=real_photos, **QUICKLY)
    path = real_photos / "coffee.png"
    (theirs,) = GLPNImageProcessor().post_process_depth_estimation(model(pre.to_torch()(path)[None]), [(400, 600)])
    ours = cp.Predictor(tmp_path / "bundle")(path).map
    assert_close(ours, theirs["predicted_depth"].detach(), 1e-4 * np.ptp(ours))


def test_a_torchvision_detector(tmp_path, capsys):
    from torchvision.models import detection

    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 8, 8), torch.nn.ReLU())
    backbone.out_channels = 8
    anchors = detection.anchor_utils.AnchorGenerator([[24]], [[1.0]])
    few = {"rpn_post_nms_top_n_test": 6, "box_detections_per_img": 4}
    model = detection.MaskRCNN(backbone, 3, min_size=64, max_size=64, rpn_anchor_generator=anchors, **few).eval()
    torch.nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=1)
    pre, images = cp.preset("ultralytics", size=64, auto=False), [Scenes(n).draw(64, 64, 2)[0] for n in range(3)]
    cp.export(model, pre, tmp_path / "bundle", images=images, dynamic_batch=False, score_threshold=0.2, variations=0)
    assert "equal those of torchvision's detector on 3 images" in capsys.readouterr().err
    (theirs,) = model([pre.to_torch()(images[0])])
    ours = cp.Predictor(tmp_path / "bundle")(images[0])
    assert len(ours.boxes) == (theirs["scores"] > 0.2).sum() > 0
    assert_close(ours.boxes, theirs["boxes"][: len(ours.boxes)].detach(), 1e-3)
    assert np.mean(ours.masks != (theirs["masks"][: len(ours.boxes), 0] > 0.5).numpy()) < 1e-3


@pytest.mark.parametrize(("size", "tile", "overlap"), [((500, 700), (160, 160), 0.2), ((150, 611), (200, 128), 0.35)])
def test_tiles_equal_sahis(size, tile, overlap, yolo):
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    folder, model = yolo("detect"), YOLO(yolo("detect") / "detect.pt")
    model.predict = lambda *images, predict=model.predict, **options: predict(*images, **options, rect=False)
    frame, _ = Scenes(3).draw(*size, 14, sides=(0.06, 0.09))
    sahis = AutoDetectionModel.from_pretrained("ultralytics", model=model, confidence_threshold=0.25, device="cpu")
    theirs = get_sliced_prediction(frame, sahis, *tile, overlap, overlap, verbose=0).object_prediction_list
    theirs.sort(key=lambda each: -each.score.value)
    ours = cp.Predictor(folder / "bundle", tiles=tile, overlap=overlap)(frame)
    assert ours.labels == [each.category.name for each in theirs] and len(theirs) > 8
    assert_close(ours.boxes, [each.bbox.to_xyxy() for each in theirs], 2e-3)
    assert_close(ours.scores, [each.score.value for each in theirs], 1e-5)


def test_a_run_with_tiles_is_recorded_and_checked(yolo, cli):
    from ultralytics import YOLO

    model, scenes = YOLO(yolo("detect") / "detect.pt"), Scenes(4)
    frames = [scenes.draw(540, 960, 6, sides=(0.04, 0.05))[0] for _ in range(2)]
    cp.export(model, cp.from_ultralytics(model), "bundle", images=frames, tiles=(160, 160), **QUICKLY)
    tiled, whole = cp.Predictor("bundle"), cp.Predictor(yolo("detect") / "bundle")
    assert len(tiled(frames[0]).boxes) >= 6 > len(whole(frames[0]).boxes)
    assert cp.verify("bundle").check("tiles").compared >= 12
    planted("bundle/model.onnx", "shifted.onnx", "output0", offset=at(7, 0, 2, 0))
    assert cp.verify("bundle", model="shifted.onnx").check("tiles").status == "failed"
    assert cp.verify("bundle", application=tiled, cases=2)
    assert cp.verify("bundle", application=whole, cases=0).differences[0].code == "no-tiles"
    report = cp.verify("bundle", application=cp.Predictor("bundle", overlap=0.3), cases=0)
    assert report.exit_status == 1 and Bundle("bundle").manifest.format == 3
