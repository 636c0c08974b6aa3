"""On the device, without torch: python app.py VIDEO MATRIX RANGE [STEP]

Prints a line for each vehicle in every STEP-th frame: the frame's number, the box and its label.
"""

import sys

import numpy as np
import onnxruntime

import consistent_preproc as cp

VEHICLES, THRESHOLD = [2, 3, 4, 6, 8], 0.8

for_frames, for_crops = cp.load("detector"), cp.load("classifier")
detector = onnxruntime.InferenceSession("detector/model.onnx", providers=["CPUExecutionProvider"])
classifier = onnxruntime.InferenceSession("classifier/model.onnx", providers=["CPUExecutionProvider"])


def process(frame: cp.VideoFrame) -> cp.FrameResult:
    tensor = for_frames(frame)
    logits, shares = detector.run(["logits", "pred_boxes"], {"input": tensor[None]})
    outputs, geometry = {"logits": logits, "pred_boxes": shares}, for_frames.geometry(frame.size)
    found = cp.detections(outputs, task="detr-softmax", input_size=geometry.model_size, score_threshold=THRESHOLD)
    boxes = geometry.boxes_to_source(found.boxes)
    has_pixels = (boxes[:, 2:].round() > boxes[:, :2].round()).all(axis=1)
    boxes = boxes[np.isin(found.classes, VEHICLES) & has_pixels]

    crops = for_crops.crops(frame, boxes)
    labels = classifier.run(None, {"input": crops})[0].argmax(axis=1) if len(boxes) else []
    return cp.FrameResult(tensor, boxes, crops, labels)


if __name__ == "__main__":
    video, matrix, yuv_range = sys.argv[1:4]
    step = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    for frame in cp.video_frames(video, matrix=matrix, range=yuv_range):
        if frame.index % step == 0:
            result = process(frame)
            for box, label in zip(result.boxes, result.labels):
                print(frame.index, *box.round().astype(int), label)
