"""Applications as users write them, with OpenCV, torch and onnxruntime, and a mistake to plant in each step.

Nothing here comes from the package. Each takes a BGR frame, and `fault` names the one step that it gets wrong.
"""

import cv2
import numpy as np
import onnxruntime
import torch
import torchvision
from PIL import Image
from torch.nn import functional
from yolos import KEYPOINTS, NAMES, SIDE


class Application:
    def __init__(self, bundle, fault=""):
        self.session, self.fault = onnxruntime.InferenceSession(bundle / "model.onnx"), fault
        self.last = None

    def step(self, right, **wrong):
        return wrong.get(self.fault, right)

    def run(self, pixels):
        """From H x W x 3 RGB floats."""
        pixels = self.step(pixels, bgr=pixels[..., ::-1], unscaled=255 * pixels)
        chw = pixels.transpose(2, 0, 1)
        tensor = self.step(chw, not_contiguous=np.ascontiguousarray(pixels).reshape(chw.shape))
        return [torch.tensor(each[0]) for each in self.session.run(None, {"input": tensor[None].copy()})]

    def named(self, classes):
        names = self.step(
            list(NAMES.values()), sorted_names=sorted(NAMES.values()), background=["none", *NAMES.values()]
        )
        classes = self.step(classes, from_one=classes + 1, two_swapped=torch.tensor([0, 2, 1])[classes])
        return {"classes": classes, "labels": [[*names, "none"][number] for number in classes]}

    def __call__(self, bgr):
        before, self.last = self.last, self.predict(bgr)
        return self.step(
            self.last, stale=before or self.last, sticky=self.last if len(self.last["classes"]) else before
        )


class Classifier(Application):
    """The model gives probabilities."""

    def predict(self, bgr):
        steps = torchvision.transforms
        fit = self.step([steps.Resize(SIDE), steps.CenterCrop(SIDE)], stretched=[steps.Resize((SIDE, SIDE))])
        (scores,) = self.run(np.float32(steps.Compose(fit)(Image.fromarray(bgr[..., ::-1]))) / 255)
        scores = self.step(scores, softmax_again=scores.softmax(0), sigmoid=scores.sigmoid(), percent=100 * scores)
        order = scores.argsort(descending=self.fault != "ascending", stable=True)[:2]
        return {**self.named(order), "scores": scores[order]}


class Detector(Application):
    def letterbox(self, bgr):
        self.height, self.width = bgr.shape[:2]
        gain = SIDE / max(self.height, self.width)
        self.new = self.step((round(self.width * gain), round(self.height * gain)), stretched=(SIDE, SIDE))
        self.pad = left, top = [(SIDE - side) // 2 for side in self.new]
        small = cv2.resize(bgr, self.new, interpolation=self.step(cv2.INTER_LINEAR, area=cv2.INTER_AREA))
        edges = top, SIDE - top - self.new[1], left, SIDE - left - self.new[0]
        return np.float32(cv2.copyMakeBorder(small, *edges, cv2.BORDER_CONSTANT, value=[114] * 3)[..., ::-1]) / 255

    def to_frame(self, points):
        size, pad = torch.tensor([self.width, self.height]), torch.tensor(self.pad)
        gain = torch.tensor(self.new) / size
        return self.step(
            (points - pad) / gain,
            padding_kept=points / gain,
            plain_ratio=points * size / SIDE,
            not_mapped=points,
            padding_swapped=(points - pad.flip(0)) / gain,
            whole_padding=(points - 2 * pad) / gain,
            padding_last=points / gain - pad,
            shares=(points - pad) / gain / size,
            one_scale=(points - pad) / (SIDE / size.max()),
            one_pixel=(points - pad) / gain + 1.5,
        )

    def predict(self, bgr):
        head, *self.more = self.run(self.letterbox(bgr))
        rows = head.T
        scores, classes = self.step(rows[:, 4:7], sigmoid=rows[:, 4:7].sigmoid()).max(1)
        boxes = torchvision.ops.box_convert(rows[:, :4], self.step("cxcywh", center_as_corner="xywh"), "xyxy")
        over = torch.where(scores > self.step(0.25, high_threshold=0.5, low_threshold=0.1))[0]
        groups, iou = self.step(classes, agnostic=0 * classes), self.step(0.7, low_iou=0.45, no_nms=1)
        kept = over[torchvision.ops.batched_nms(boxes[over], scores[over], groups[over], iou)][: self.step(300, two=2)]

        boxes = self.to_frame(boxes[kept].reshape(-1, 2)).reshape(-1, 4)
        if self.fault != "unclipped":
            boxes = torchvision.ops.clip_boxes_to_image(boxes, (self.height, self.width))
        extras = self.extras(rows[kept, 7:], boxes)
        boxes = torchvision.ops.box_convert(boxes, "xyxy", self.step("xyxy", xywh="xywh", cxcywh="cxcywh"))
        boxes = self.step(boxes, yxyx=boxes[:, [1, 0, 3, 2]], whole_pixels=boxes.int())
        return {**self.named(classes[kept]), "scores": scores[kept], "boxes": boxes, **extras}

    def extras(self, values, boxes):
        return {}


class Pose(Detector):
    def extras(self, values, boxes):
        points = values.reshape(-1, KEYPOINTS, 3)[..., :2]
        right = self.to_frame(points)
        gain = self.new[0] / self.width, self.new[1] / self.height
        return {"keypoints": self.step(right, points_not_mapped=points, points_padded=points / torch.tensor(gain))}


class Segmenter(Detector):
    def extras(self, values, boxes):
        from ultralytics.utils import ops

        (prototypes,), size = self.more, (self.height, self.width)
        if not len(boxes) or self.fault not in ("nearest", "masks_padded", "small_masks", "uncut"):
            return {"masks": ops.process_mask_native(prototypes, values, boxes, size)}
        logits = torch.einsum("nc,chw->nhw", values, prototypes)[None]
        full = functional.interpolate(logits, (SIDE, SIDE), mode=self.step("bilinear", nearest="nearest"))
        (left, top), (width, height) = self.pad, self.new
        shown = self.step(full[..., top : top + height, left : left + width], masks_padded=full)
        masks = functional.interpolate(shown, size, mode=self.step("bilinear", nearest="nearest"))[0] > 0
        return {"masks": self.step(ops.crop_mask(masks.clone(), boxes), small_masks=full[0] > 0, uncut=masks)}
