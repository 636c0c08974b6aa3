"""On the training machine: python export.py VIDEO MATRIX RANGE

Records a detector on frames of the video, and a classifier on the crops that it finds there.
"""

import sys

import timm
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import consistent_preproc as cp

VEHICLES = [2, 3, 4, 6, 8]  # COCO's bicycle, car, motorcycle, bus and truck

detector = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
size = {"shortest_edge": 224, "longest_edge": 448}  # small enough for a CPU
for_frames = cp.from_huggingface(AutoImageProcessor.from_pretrained("facebook/detr-resnet-50", size=size))
video, matrix, yuv_range = sys.argv[1:]
cp.export(
    detector, for_frames, "detector", images=video, frames=10, matrix=matrix, range=yuv_range, score_threshold=0.8
)

classifier = timm.create_model("resnet18.a1_in1k", pretrained=True)
cp.export(classifier, cp.from_timm(classifier), "classifier", crops=cp.Crops("detector", classes=VEHICLES))
