"""What lies beside an image in a sample moves with it, or is refused."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms.v2 import functional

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
        ({"boxes": BOXES, "area": torch.ones(2)}, r"unmoved=\['area'\]"),
        ({"mask": np.zeros(SIZE), "masks": np.zeros(SIZE)}, "stack them"),
        ({"boxes": [[50, 5, 28, 53]]}, 'format="XYWH"'),
        ({"boxes": BOXES / 80}, "give them in pixels"),
        ({"boxes": tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIZE[::-1])}, "for a canvas of"),
        ({"boxes": tv_tensors.BoundingBoxes(torch.ones(1, 5), format="XYWHR", canvas_size=SIZE)}, "rotated"),
        ({"keypoints": [5, 6, 2, 7, 8, 2]}, "flat lists"),
        ({"keypoints": [[5, 6, 0.3], [7, 8, 9]]}, "a visibility of 0, 1 or 2"),
        ({"keypoints": [[5, 6]]}, "an object has 1 keypoints"),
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
