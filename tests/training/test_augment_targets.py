"""What lies beside an image in a sample moves with it, or is refused."""

import copy
import json
import pickle

import numpy as np
import pytest
import torch
from helpers import assert_identical
from PIL import Image, ImageOps
from torchvision import datasets, transforms, tv_tensors
from torchvision.models import detection
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional
from yolos import Scenes

import consistent_preproc as cp
from consistent_preproc.training import Augment, AugmentedDataset

SIZE, TARGET_SIZE = (60, 80), (48, 40)
PICTURE = Image.new("RGB", SIZE[::-1])
BOXES = torch.tensor([[10.0, 20, 35, 40], [50, 5, 78, 58]])


@pytest.fixture
def augment(pre):
    return lambda **options: Augment(pre, **{"seed": 0, "size": TARGET_SIZE, **options})


def sample_of(augment, sample, **options):
    return AugmentedDataset([sample], augment, ["a"], **options)[0]


@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("clamping_mode", ["soft", None])
def test_boxes_in_any_format_move_as_in_torchvision(format, clamping_mode, augment):
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIZE, clamping_mode=clamping_mode)
    boxes, ours = functional.convert_bounding_box_format(boxes, new_format=format), augment()
    for key in range(12):
        (left, top, right, bottom), flipped, _ = ours.draw(SIZE, key=key, epoch=0)
        expected = functional.resized_crop(boxes, top, left, bottom - top, right - left, TARGET_SIZE)
        expected = functional.horizontal_flip(expected) if flipped else expected
        moved = ours(PICTURE, key=key, epoch=0, boxes=boxes)["boxes"]
        assert (moved.format, moved.canvas_size, moved.clamping_mode) == (boxes.format, TARGET_SIZE, clamping_mode)
        torch.testing.assert_close(moved, expected)


def test_keypoints_stay_on_their_pixels_and_swap_sides(augment):
    mask, points = np.zeros(SIZE, np.uint8), np.array([[[20.5, 30.5, 2], [60.5, 10.5, 1], [0, 0, 0]]])
    mask[30, 20], mask[10, 60] = 1, 2
    ours, seen = augment(size=(240, 240), flip_pairs=[(0, 1)]), set()
    for key in range(30):
        moved, flipped = (
            ours(PICTURE, key=key, epoch=0, mask=mask, keypoints=points),
            ours.draw(SIZE, key=key, epoch=0)[1],
        )
        *labelled, absent = moved["keypoints"][0].tolist()
        assert absent == [0, 0, 0]
        for (x, y, visibility), value in zip(labelled, (2, 1) if flipped else (1, 2)):
            is_shown = bool((moved["mask"] == value).any())
            assert visibility == (3 - value if is_shown else 0)
            assert not is_shown or moved["mask"][int(y), int(x)] == value
            seen.add((flipped, is_shown))
    assert len(seen) == 4


def test_tv_tensors_move_wherever_they_lie_and_the_rest_stays(augment):
    ours = augment(flip=1, flip_pairs=[], scale=(1, 1), ratio=(4 / 3, 4 / 3))
    points, mask = tv_tensors.KeyPoints([[[20.0, 30]]], canvas_size=SIZE), tv_tensors.Mask(torch.eye(*SIZE))
    target = {"landmarks": points, "labels": torch.tensor([3]), "file": "a.jpg", "weight": 0.5}
    _, moved, moved_mask = sample_of(ours, (PICTURE, target, mask), unmoved=["weight"])
    assert moved["landmarks"].tolist() == [[[30, 24]]] and moved["landmarks"].canvas_size == TARGET_SIZE
    assert {**moved, "landmarks": points} == target and target["landmarks"].tolist() == [[[20, 30]]]
    assert isinstance(moved_mask, tv_tensors.Mask)
    assert torch.equal(moved_mask, ours(PICTURE, key="a", epoch=0, mask=torch.eye(*SIZE))["mask"])
    assert sample_of(ours, {"image": PICTURE, "boxes": BOXES[:1]})["boxes"].tolist() == [[22.5, 16, 35, 32]]
    for label in (7, "cat", [0, 1, 1, 0], []):
        assert sample_of(ours, (PICTURE, label))[1] == label


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([{"bbox": [1, 2, 3, 4], "category_id": 1}], "wrap_dataset_for_transforms_v2"),
        ({"annotation": {"object": [{"bndbox": {"xmin": "48"}}]}}, "wrap_dataset_for_transforms_v2"),
        ([10, 20, 35, 40], r"sample\[1\] would not be moved .* unmoved=\[1\]"),
        ({"bboxes": BOXES}, r"unmoved=\['bboxes'\]"),
        ({"objects": {"bbox": [[1, 2, 3, 4]]}}, "would not be moved"),
        ({"x": 3, "y": 4}, "would not be moved"),
        ({"label": PICTURE.convert("L")}, "would not be moved"),
        ({"area": torch.ones(2)}, r"unmoved=\['area'\]"),
        ({"mask": np.zeros(SIZE), "masks": np.zeros(SIZE)}, "stack them"),
        ({"boxes": [[50, 5, 28, 53]]}, 'format="XYWH"'),
        ({"boxes": BOXES / 80}, "give them in pixels"),
        ({"boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIZE[::-1])}, "for a canvas of"),
        ({"boxes": tv_tensors.BoundingBoxes(torch.ones(1, 5), format="XYWHR", canvas_size=SIZE)}, "rotated"),
        ({"keypoints": [5, 6, 2, 7, 8, 2]}, "flat lists"),
        ({"keypoints": [[5, 6, 0.3], [7, 8, 9]]}, "a visibility of 0, 1 or 2"),
        ({"keypoints": [[5, 6]]}, "an object has 1 keypoint,"),
    ],
)
def test_what_cannot_be_moved_is_refused(target, message, augment):
    with pytest.raises(cp.InputError, match=message):
        sample_of(augment(flip_pairs=[(0, 1)]), (PICTURE, target))


def test_a_flip_of_keypoints_needs_their_pairs(augment):
    sample = PICTURE, {"keypoints": [[5, 6]]}
    with pytest.raises(cp.InputError, match=r"flip_pairs=\[\]"):
        sample_of(augment(flip=1e-9), sample)
    assert sample_of(augment(flip=0), sample)[1]["keypoints"].shape == (1, 2)
    with pytest.raises(cp.InputError, match="no index twice"):
        augment(flip_pairs=[(0, 1), (1, 2)])


@pytest.mark.parametrize("name", ["extra", "after"])
def test_labels_go_with_the_users_own_steps_only_if_those_move_no_pixel(name, augment):
    sample, promise = (PICTURE, {"boxes": BOXES}), {f"{name}_moves_pixels": False}
    stored = copy.copy(augment(**{name: torch.clone}))
    del vars(stored)[f"{name}_moves_pixels"]  # as in the pickle of an earlier release
    for unsure in (augment(**{name: torch.clone}), stored):
        with pytest.raises(cp.InputError, match=f"{name}_moves_pixels=False"):
            sample_of(unsure, sample)
    moved = sample_of(augment(**{name: torch.clone}, **promise), sample)
    assert torch.equal(moved[1]["boxes"], sample_of(augment(), sample)[1]["boxes"])
    with pytest.raises(cp.InputError, match="so it moves pixels"):
        sample_of(augment(**{name: transforms.CenterCrop(9)}, **promise), sample)


LETTERBOX = cp.preset("ultralytics", size=64, auto=False)


def test_the_shared_transform_moves_a_target_as_torchvision_does():
    mask = torch.zeros(2, *SIZE, dtype=torch.uint8)
    mask[0, 20:40, 10:35], mask[1, 5:55, 50:75] = 1, 1
    target = {
        "boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIZE),
        "masks": tv_tensors.Mask(mask),
        "points": tv_tensors.KeyPoints([[[20.0, 30]], [[60, 10]]], canvas_size=SIZE),
        "labels": torch.tensor([3, 4]),
    }
    transform = pickle.loads(pickle.dumps(LETTERBOX.to_torch(unmoved=["weight"])))
    tensor, moved = transform(PICTURE, {**target, "area": torch.tensor([500, 100]), "weight": [0.5]})
    assert torch.equal(tensor, transform(PICTURE)) and moved.pop("weight") == [0.5]
    torch.testing.assert_close(moved.pop("area"), torch.tensor([500.0, 100]) * 0.8**2)
    _, expected = v2.Compose([v2.Resize((48, 64)), v2.Pad([0, 8])])(PICTURE, target)
    torch.testing.assert_close(moved, expected)
    assert moved["boxes"].canvas_size == (64, 64) and isinstance(moved["masks"], tv_tensors.Mask)
    with pytest.raises(cp.InputError, match=r"unmoved=\['weight'\] to to_torch"):
        LETTERBOX.to_torch()(PICTURE, {**target, "weight": [0.5]})


@pytest.mark.parametrize("position", ["center", "top_left"])
def test_a_letterbox_keeps_its_padding_and_its_boxes(position):
    resize, pad = LETTERBOX.spec.steps
    pre = LETTERBOX.with_spec(LETTERBOX.spec.replace(steps=[resize, pad.replace(position=position)]))
    pixels = np.zeros((*SIZE, 3), np.uint8)
    pixels[20:40, 10:35] = 255
    ours = Augment(pre, seed=0, scale=(0.7, 1), letterbox=True, extra=lambda image: image, extra_moves_pixels=False)
    for key in range(8):
        moved = ours(Image.fromarray(pixels), key=key, epoch=0, boxes=BOXES[:1], mask=pixels[..., 0])
        box, flipped, _ = ours.draw(SIZE, key=key, epoch=0)
        crop = Image.fromarray(pixels).crop(box)
        assert_identical(moved["image"], pre(ImageOps.mirror(crop) if flipped else crop))
        for shown in (moved["image"][0] > 0.5, moved["mask"] > 0):
            assert (masks_to_boxes(shown[None]) + torch.tensor([0, 0, 1, 1]) - moved["boxes"]).abs().max() <= 1


def test_an_object_that_the_crop_leaves_out_goes_with_its_labels(augment):
    options = {"scale": (0.1, 0.2), "flip_pairs": []}
    masks = torch.ones(2, *SIZE)
    target = {"boxes": BOXES, "labels": torch.tensor([3, 4]), "masks": masks, "iscrowd": [0, 1], "names": ["a", "b"]}
    counts = set()
    for seed in range(20):
        everything = sample_of(augment(seed=seed, drop=False, **options), (PICTURE, target))[1]
        rows = [row for row, (x1, y1, x2, y2) in enumerate(everything["boxes"]) if x2 > x1 and y2 > y1]
        _, kept = sample_of(augment(seed=seed, **options), (PICTURE, target), per_object=["names"])
        assert torch.equal(kept["boxes"], everything["boxes"][rows]) and len(kept["masks"]) == len(rows)
        assert (kept["labels"].tolist(), kept["iscrowd"]) == ([3 + row for row in rows], rows)
        assert kept["names"] == ["ab"[row] for row in rows]
        direct = augment(seed=seed, **options)(PICTURE, key="a", epoch=0, boxes=BOXES, labels=[3, 4])
        assert direct["labels"] == kept["labels"].tolist() and torch.equal(direct["boxes"], kept["boxes"])
        if len(rows) < 2:
            with pytest.raises(cp.InputError, match=r"per_object=\['names'\]"):
                sample_of(augment(seed=seed, **options), (PICTURE, target))
        counts.add(len(rows))
    assert counts >= {1, 2}


@pytest.mark.slow
def test_a_torchvision_detector_trains_on_coco_through_the_shared_transform(tmp_path):
    scenes, coco = Scenes(2), {"images": [], "annotations": [], "categories": [{"id": number} for number in (1, 2, 3)]}
    for number, size in enumerate([(90, 160), (150, 100), (120, 120), (80, 140)]):
        picture, objects = scenes.draw(*size, 2)
        picture.save(tmp_path / f"{number}.jpg")
        coco["images"].append({"id": number, "file_name": f"{number}.jpg"})
        for label, x, y, width, height, *_ in objects:
            box = [x - width / 2, y - height / 2, width, height]
            fields = {"image_id": number, "category_id": label + 1, "bbox": box, "area": width * height, "iscrowd": 0}
            coco["annotations"].append({"id": len(coco["annotations"]), **fields})
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    dataset = datasets.CocoDetection(tmp_path, tmp_path / "coco.json", transforms=LETTERBOX.to_torch())
    keys = ["boxes", "labels", "area", "iscrowd", "image_id"]
    dataset = datasets.wrap_dataset_for_transforms_v2(dataset, keys)
    images, targets = zip(*(dataset[row] for row in range(4)))

    torch.manual_seed(0)
    backbone = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 8, 8), torch.nn.ReLU())
    backbone.out_channels = 32
    anchors = detection.anchor_utils.AnchorGenerator([[8]], [[1.0]])
    model = detection.FCOS(backbone, 4, min_size=64, max_size=64, anchor_generator=anchors)
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.003), []
    for _ in range(15):
        optimizer.zero_grad()
        loss = sum(model(list(images), list(targets)).values())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0]
