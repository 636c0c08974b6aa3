"""Feeds damaged files to every reader. Each must give a result or a cp.Error, and anything else ends the run.

python tests/support/fuzz_readers.py ROUNDS SEED
"""

import collections
import copy
import io
import json
import random
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from helpers import GOLDEN, image, random_spec, reseal
from PIL import Image

import consistent_preproc as cp
from consistent_preproc._support.tensorfiles import npy_bytes
from consistent_preproc.checks.audit.labels import read_labels
from consistent_preproc.checks.parity.external import read_outputs
from consistent_preproc.inputs.candidate import FolderCandidate
from consistent_preproc.spec.storage import spec_text

WILD = [
    *(None, True, 0, 1, -1, 2, 3, 255, 2**24, 2**31, 10**30, 10**400, 0.5, -0.0, 1e-320, 1e39, 1e308, float("nan")),
    *("", "x", "1", "\ud800", "\0", "..", "/", "a" * 300, "nv12", "gray", "float16", "values", "detector", "yolov5"),
    *([], [[]], [1], [1, 1], [2, 3, 4], [0, 0, 5, 5], [-9, -9, 1e7, 1e7], {}, {"op": "pad"}, {"self": 1}),
]


def mutate_bytes(content, rng, reach=None):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(min(len(content), reach or len(content)) + 1)
        span = rng.choice([0, 1, 1, 1, 4, len(content) * (rng.random() < 0.2)])
        content[at : at + span] = rng.choice(
            [b"", rng.randbytes(1), rng.randbytes(span % 5), b"9" * rng.randint(1, 20)]
        )
    return bytes(content)


def mutate_data(data, rng):
    data = copy.deepcopy(data)
    for _ in range(rng.choice([1, 1, 2])):
        places, waiting = [], [data]
        for parent in waiting:
            for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
                places.append((parent, key))
                waiting += [parent[key]] if isinstance(parent[key], (dict, list)) else []
        if not places:
            break
        (parent, key), (other, other_key) = rng.choices(places, k=2)
        if rng.random() < 0.15:
            del parent[key]
        else:
            alike = [place[name] for place, name in places if name == key]
            parent[key] = copy.deepcopy(rng.choice([rng.choice(WILD), rng.choice(alike), other[other_key]]))
    return data


def mutate_json(data, rng):
    return (
        mutate_bytes(json.dumps(data).encode(), rng)
        if rng.random() < 0.2
        else json.dumps(mutate_data(data, rng)).encode()
    )


class Readers:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "file"
        self.bundle = shutil.copytree(GOLDEN / "tiny-classifier", folder / "bundle")
        self.fields = json.loads((self.bundle / "manifest.json").read_text())
        kept = ("small", "jpeg-420", "frame-bgr", "crop-nv12")
        self.fields["cases"] = [case for case in self.fields["cases"] if case["name"] in kept]
        self.fields["files"] = {
            name: digest
            for name, digest in self.fields["files"].items()
            if "/" not in name or name in str(self.fields["cases"])
        }

    def spec(self, rng):
        self.file.write_bytes(mutate_json(json.loads(spec_text(random_spec(rng))), rng))
        cp.load(self.file)(image(rng.randint(1, 30), rng.randint(1, 30)), format="rgb")

    def manifest(self, rng):
        reseal(self.bundle, mutate_json(self.fields, rng))
        self._use_bundle(rng)

    def bundle_file(self, rng):
        """With its checksum made to fit."""
        name = rng.choice(list(self.fields["files"]))
        original = (self.bundle / name).read_bytes()
        try:
            (self.bundle / name).write_bytes(mutate_bytes(original, rng, rng.choice([130, None])))
            reseal(self.bundle, self.fields)
            self._use_bundle(rng)
        finally:
            (self.bundle / name).write_bytes(original)

    def _use_bundle(self, rng):
        rng.choice(
            [
                lambda: cp.verify(self.bundle),
                lambda: cp.verify(self.bundle, candidate=lambda _: np.ones((3, 32, 32), "f4"), candidate_format="bgr"),
                lambda: cp.check_parity(self.bundle),
                lambda: cp.export_c(self.bundle, self.folder / "kit", overwrite=True),
            ]
        )()

    def tensor(self, rng):
        reseal(self.bundle, self.fields)
        shape = rng.choice(
            [(3, 32, 32), (3, 32, 32), (1, 3, 32, 32), (32, 32, 3), (3, 1, 1), (0, 3, 3), (3, 9), (7,), ()]
        )
        dtype = np.dtype(rng.choice(["<f4", "<f4", ">f4", "f2", "f8", "u1", "i8", "?", "c8", "U1", "g"]))
        values = np.frombuffer(rng.randbytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
        values = image(*shape).astype(dtype) if len(shape) == 3 and rng.random() < 0.5 else values
        content, suffix = rng.choice([(npy_bytes(values), "npy"), (values.tobytes(), "raw")])
        with tempfile.TemporaryDirectory() as tensors:
            Path(tensors, f"small.{suffix}").write_bytes(rng.choice([content, mutate_bytes(content, rng, 128)]))
            assert not cp.verify(self.bundle, tensors=tensors).ok

    def trtexec(self, rng):
        (self.folder / "a.json").write_bytes(mutate_json([{"name": "y", "dimensions": "1x2", "values": [1, 2]}], rng))
        read_outputs(FolderCandidate(self.folder), "a", {})

    def labels(self, rng):
        self.file.write_bytes(mutate_bytes(b'File;Label\r\n"a\\x.png";1\r\nb/y.png;2\r\n', rng))
        read_labels(self.file, ["a/x.png", "b/y.png"], 3, None)

    def picture(self, rng):
        stream = io.BytesIO()
        Image.fromarray(image(9, 12)).save(stream, rng.choice(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM"]))
        cp.decode(mutate_bytes(stream.getvalue(), rng), exif="apply", alpha="composite")


SHARES = {"spec": 10, "manifest": 4, "bundle_file": 2, "tensor": 2, "trtexec": 1, "labels": 2, "picture": 3}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cp.limits.source_pixels = cp.limits.step_pixels = 1_000_000
    counts = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        readers = Readers(Path(scratch))
        for number in range(int(sys.argv[1])):
            generator = random.Random(f"{sys.argv[2]} {number}")
            (reader,) = generator.choices(list(SHARES), list(SHARES.values()))
            try:
                getattr(readers, reader)(generator)
                counts[f"{reader} read"] += 1
            except cp.Error:
                counts[f"{reader} refused"] += 1
            except Exception:
                print(f"round {number}: {reader}")
                raise
    print(json.dumps(counts, sort_keys=True))
