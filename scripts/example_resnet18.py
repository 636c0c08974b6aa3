"""A real checkpoint and real photos, from timm to a bundle for the device.

python scripts/example_resnet18.py bundle     on the training machine; needs timm and scikit-image
verify-golden bundle                          on the device; needs onnxruntime only
"""

import sys
from pathlib import Path

import skimage.data
import timm

import consistent_preproc as cp

PHOTOS = [
    Path(skimage.data.data_dir, name)
    for name in ("chelsea.png", "coffee.png", "rocket.jpg", "astronaut.png", "camera.png")
]


def main(folder: str) -> None:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pre = cp.from_timm(model)
    print(pre)

    labels, transform = timm.data.ImageNetInfo(), pre.to_torch()
    for photo in PHOTOS:
        print(f"{photo.name}: {labels.index_to_description(int(model(transform(photo)[None]).argmax()))}")

    result = cp.export(model, pre, folder, images=PHOTOS)
    print(f"{folder}: opset {result.opset}, {result.parity.check('model').summary}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "bundle")
