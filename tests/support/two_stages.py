"""A small two-stage application on a video of coloured discs, written with Pillow, OpenCV and torchvision."""

import sys

import cv2
import numpy as np
import onnxruntime
import torch
import torchvision
import zoo
from conversions import at
from helpers import GOLDEN, MEAN, ROOT, STD
from PIL import Image
from videos import planes_of, write_video

import consistent_preproc as cp

sys.path.append(str(ROOT / "scripts"))
from make_golden import colored_disc

CLASSIFIER = GOLDEN / "tiny-classifier/model.onnx"
SIZE, THRESHOLD, CLASSES, MARGIN = (144, 190), 0.4, [0, 2], 0.25


def scene(random, colors):
    discs = [cv2.resize(colored_disc(color, random), (48, 48)) for color in colors]
    return np.vstack([np.hstack(discs[start : start + 4]) for start in (0, 4, 8)])[:, : SIZE[1]]


def scenes(count):
    random = np.random.default_rng(3)
    return [scene(random, (random.integers(3) for _ in range(12))) for _ in range(count)]


def record(folder):
    """Writes discs#1.mkv, and the bundles detector and classifier."""
    video = write_video(folder / "discs#1.mkv", [planes_of(scene) for scene in scenes(12)])
    pre = cp.preset("ultralytics", size=zoo.SIDE, auto=False)
    yolo, to_pixels = zoo.ZOO["ultralytics"], torch.tensor(at(7, range(4), zoo.SIDE / zoo.PIXELS, 1)).float()
    yolo = yolo._replace(head=lambda maps, head=yolo.head: head(maps) * to_pixels[:, None])
    model = zoo.written(yolo, folder / "detector.onnx", list(map(pre, cp.video_frames(video))))
    options = {"task": "ultralytics", "score_threshold": THRESHOLD}
    detector = cp.make_golden(pre, folder / "detector", images=video, frames=10, model=model, **options)
    crops = cp.Crops(detector, CLASSES, MARGIN)
    cp.make_golden(cp.preset("torchvision-imagenet", size=32), folder / "classifier", crops=crops, model=CLASSIFIER)


def fragile_classifier(path):
    """Its labels turn on fine detail."""
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 50))
    torch.onnx.export(net, torch.zeros(1, 3, 32, 32), path, input_names=["input"], dynamo=False)
    return path


class Application:
    """It takes BGR frames. A fault is a subclass with one step changed."""

    threshold, classes, resize = THRESHOLD, CLASSES, Image.BILINEAR

    def __init__(self, detector, classifier=CLASSIFIER):
        self.detector, self.classifier = (onnxruntime.InferenceSession(model) for model in (detector, classifier))

    def tensor(self, bgr):
        boxed = cv2.copyMakeBorder(cv2.resize(bgr, (64, 49)), 7, 8, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)
        return boxed[..., ::-1].transpose(2, 0, 1).astype(np.float32) / 255

    def boxes(self, tensor):
        head = torch.tensor(self.detector.run(None, {"input": tensor[None]})[0][0].T).double()
        boxes, (scores, classes) = torchvision.ops.box_convert(head[:, :4], "cxcywh", "xyxy"), head[:, 4:].max(1)
        kept = torchvision.ops.batched_nms(boxes, scores, classes, 0.7)
        kept = [int(row) for row in kept if scores[row] > self.threshold and classes[row] in self.classes]
        boxes = self.to_frame(boxes.numpy()[kept]).clip(0, [190, 144] * 2)
        growth = MARGIN * (boxes[:, 2:] - boxes[:, :2])
        boxes = (boxes + np.hstack([-growth, growth])).clip(0, [190, 144] * 2)
        return boxes[(boxes[:, 2:].round() > boxes[:, :2].round()).all(axis=1)]

    def to_frame(self, boxes):
        return (boxes - [0, 7] * 2) * ([190 / 64, 144 / 49] * 2)

    def crop(self, picture, box):
        steps = torchvision.transforms
        geometry = [steps.Resize(36, self.resize), steps.CenterCrop(32)]
        return steps.Compose([*geometry, steps.ToTensor(), steps.Normalize(MEAN, STD)])(picture.crop(box)).numpy()

    def labels(self, crops):
        return [self.classifier.run(None, {"input": crop[None]})[0].argmax() for crop in crops]

    def __call__(self, bgr):
        tensor = self.tensor(bgr)
        boxes = self.boxes(tensor)
        crops = [self.crop(Image.fromarray(bgr[..., ::-1]), tuple(box)) for box in boxes]
        return {"tensor": tensor, "boxes": boxes, "crops": crops, "labels": self.labels(crops)}
