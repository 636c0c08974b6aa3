"""On the device, without torch: python app.py VIDEO MATRIX RANGE [STEP]

Prints a line for each vehicle in every STEP-th frame: the frame's number, the box and its label.
"""

import sys

import numpy as np

import consistent_preproc as cp

VEHICLES = ["bicycle", "car", "motorcycle", "bus", "truck"]

detector, classifier = cp.Predictor("detector"), cp.Predictor("classifier")


def process(frame: cp.VideoFrame) -> cp.FrameResult:
    found = detector(frame)
    boxes = found.boxes.clip(0, frame.size[::-1] * 2)  # DETR's may reach beyond the frame
    has_pixels = (boxes[:, 2:].round() > boxes[:, :2].round()).all(axis=1)
    boxes = boxes[np.isin(found.labels, VEHICLES) & has_pixels]
    crops = classifier.crops(frame, boxes)
    return cp.FrameResult(found.tensor, boxes, [crop.tensor for crop in crops], [crop.classes[0] for crop in crops])


if __name__ == "__main__":
    video, matrix, yuv_range = sys.argv[1:4]
    step = int(sys.argv[4]) if len(sys.argv) > 4 else 1
    for frame in cp.video_frames(video, matrix=matrix, range=yuv_range):
        if frame.index % step == 0:
            result = process(frame)
            for box, label in zip(result.boxes, result.labels):
                print(frame.index, *box.round().astype(int), label)
