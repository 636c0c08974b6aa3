"""The spec's file format, which is permanent."""

import copy
import hashlib
import json
import pickle
import random

import jsonschema
import numpy as np
import pytest
from helpers import GOLDEN, MEAN, ROOT, STD, assert_identical, random_spec

import consistent_preproc as cp
from consistent_preproc.presets import PRESETS
from consistent_preproc.spec import storage

EXAMPLE = {
    "format": 1,
    "decode": {"exif": "ignore", "alpha": "drop"},
    "steps": [
        {"op": "resize", "kernel": "pillow.bicubic", "to": {"rule": "short_side", "length": 256}},
        {"op": "center_crop", "size": [224, 224], "offset": "round_half_even"},
    ],
    "normalize": {"formula": "divide_then_standardize", "mean": list(MEAN), "std": list(STD)},
    "output": {"channels": "rgb", "layout": "chw", "dtype": "float32"},
}
CANONICAL = (
    '{"normalize":{"formula":"divide_then_standardize","mean":[0.485,0.456,0.406],"std":[0.229,0.224,0.225]},'
    '"steps":[{"kernel":"pillow.bicubic","op":"resize","to":{"length":256,"rule":"short_side"}},'
    '{"op":"center_crop","size":[224,224]}]}'
)
FINGERPRINT = hashlib.sha256(CANONICAL.encode()).hexdigest()
TEXT = json.dumps(EXAMPLE, indent=2)


def load(tmp_path, content):
    (tmp_path / "spec.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return cp.load(tmp_path / "spec.json")


def test_fingerprints_never_change():
    assert cp.Spec(**EXAMPLE).fingerprint == FINGERPRINT
    answers = {
        "ultralytics": {"auto": False},
        "yolov5-val": {"rounding": "ceil", "batch_shape": None},
        "detectron2": {"size_divisibility": 0},
        "keras": {"mode": "tf", "loader": "load_img"},
        "paddleocr-det": {"limit_type": "max", "size": 960, "normalize": "paddlex"},
        "insightface": {"opencv": 4, "mean": 127.5, "std": 127.5},
    }
    assert {name: cp.preset(name, **answers.get(name, {})).fingerprint[:16] for name in PRESETS} == {
        "torchvision-imagenet": "7ed64222f8a16e87",
        "yolov5": "9b5f4e3df50fbfec",
        "ultralytics": "9b5f4e3df50fbfec",
        "yolov5-val": "3fe28629f0c653de",
        "mmdet": "d7a5d1a87c78b5c2",
        "mmpretrain": "3ab25079558705c9",
        "detectron2": "06594f608e1cd894",
        "keras": "6ca42518eb2b5276",
        "paddleocr-det": "3898a774fb4c915e",
        "paddleocr-rec": "7e18cb54ce0478ea",
        "insightface": "1741fbfe45d72f37",
        "insightface-det": "fddd679cb89e7d08",
    }


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.replace("\n", "\r\n"),
        json.dumps(EXAMPLE, sort_keys=True),
        TEXT.replace(" 224,", " 224.0,").replace('"format": 1', '"format": 1.0'),
        TEXT.upper(),
        TEXT.replace('"exif": "ignore"', '"note": "Tuned in Z\u00fcrich"'),
    ],
    ids=range(9),
)
def test_a_spec_as_people_save_it(content, tmp_path):
    assert load(tmp_path, content).fingerprint == FINGERPRINT


@pytest.mark.parametrize("key", ["guessed", "unmatched"])
def test_what_is_known_of_the_loader_is_stored_outside_the_fingerprint(key, tmp_path):
    listed, empty = (cp.Spec(**changed(f"decode.{key}", kinds)) for kinds in (["exif", "16-bit"], []))
    assert (listed.format, listed.fingerprint) == (3, FINGERPRINT)
    assert load(tmp_path, storage.spec_text(listed)).spec == listed
    assert pickle.loads(pickle.dumps(cp.Pipeline(listed))).spec == listed
    assert storage.spec_text(empty) == storage.spec_text(cp.Spec(**EXAMPLE))


def test_every_shipped_spec_is_written_as_it_was_stored():
    paths = [*GOLDEN.glob("*/spec.json"), ROOT / "tests/frozen/bundle/spec.json"]
    assert len(paths) > 50
    assert [path for path in paths if storage.spec_text(storage.read_spec(path)) != path.read_text()] == []


def test_equal_meanings_have_equal_fingerprints():
    def fingerprint(mean, fill):
        normalize = {"formula": "divide_then_standardize", "mean": mean}
        return cp.Spec(steps=[{"op": "pad", "top": 1, "fill": fill}], normalize=normalize).fingerprint

    assert fingerprint(0.5, 7) == fingerprint([0.5] * 3, [7] * 3) != fingerprint(0.5, 8)
    assert fingerprint(-0.0, 0) == fingerprint([0, 0, 0], 0) != fingerprint(1e-9, 0)


def test_only_means_and_stds_are_shortened_for_the_fingerprint():
    class Scaled(cp.Spec):
        factors: tuple[float, ...] = ()

    assert Scaled(factors=(2.0, 2.0)).fingerprint != Scaled(factors=(2.0,)).fingerprint


def test_free_text_keeps_its_letter_case(monkeypatch):
    class Named(cp.spec.Output):
        name: str = ""

    class WithName(cp.Spec):
        output: Named

    monkeypatch.setattr(storage, "Spec", WithName)
    monkeypatch.setattr(storage, "_free_text_keys", storage._free_text_keys.__wrapped__)
    text = json.dumps(changed("output", {"NAME": "Pixel_Values", "Note": " For TensorRT", "layout": " HWC"}))
    output = storage.parse_spec(text, "spec.json").output
    assert (output.name, output.note, output.layout) == ("Pixel_Values", " For TensorRT", "hwc")


def test_saved_specs_round_trip_and_fit_the_schema(tmp_path):
    rng, validator = random.Random(0), jsonschema.Draft202012Validator(cp.spec.json_schema())
    for _ in range(100):
        spec = random_spec(rng)
        cp.Pipeline(spec).save(tmp_path / "spec.json")
        saved = json.loads((tmp_path / "spec.json").read_text())
        assert list(saved) == list(EXAMPLE)
        assert cp.load(tmp_path / "spec.json").spec == spec
        validator.validate(saved)
    for path, value in [("steps.0.kernel", "x"), ("steps.1.size", [0, 1]), ("output.colour", 1), ("output", None)]:
        assert not validator.is_valid(changed(path, value))


def changed(path, value):
    spec = parent = copy.deepcopy(EXAMPLE)
    *parents, last = (int(part) if part.isdigit() else part for part in path.split("."))
    for part in parents:
        parent = parent[part]
    if value is None:
        del parent[last]
    else:
        parent[last] = value
    return spec


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", 4, "format: this release reads formats up to 3, not 4; upgrade"),
        ("format", True, "format: this release reads formats up to 3"),
        ("normalise", {}, "normalise: unknown key; did you mean 'normalize'"),
        ("normalize", None, "normalize: this key is required"),
        ("steps", "resize", "steps: should be a list"),
        ("steps.0.op", "resise", "steps[0].op: unknown value 'resise'; did you mean 'resize'"),
        ("steps.0.op", None, "steps[0].op: this key is required"),
        ("steps.0.kernel", "pillow.cubic", "steps[0].kernel: unknown kernel 'pillow.cubic'; did you mean"),
        ("steps.0.to.lenght", 3, "steps[0].to.lenght: unknown key; did you mean 'length'"),
        ("steps.0.to.length", 25.5, "steps[0].to.length: should be a valid integer"),
        ("steps.0.to.length", True, "steps[0].to.length: expected a number"),
        ("steps.1.size", 224, "steps[1].size: expected [height, width]"),
        ("steps.1.size", [224, 0], "steps[1].size[1]: should be greater than or equal to 1"),
        ("steps.1.fill", 256, "steps[1].fill[0]: should be less than or equal to 255"),
        (
            "steps.0",
            {"op": "pad", "tensor_fill": 0},
            "steps[0].tensor_fill: padding after normalising must be the last",
        ),
        ("normalize.std", [0.2, 0, 0.2], "normalize.std: can't divide by zero"),
        ("normalize.std", [0.2, float("nan"), 0.2], "normalize.std[1]: should be a finite number"),
        ("normalize.std", [0.2, 0.2], "normalize.std: has 2 values"),
        ("normalize.mean", [123, 116, 103], "normalize.mean: [123.0, 116.0, 103.0] looks like the 0-255 scale"),
        ("normalize.formula", "standardize_bytes", "normalize.mean: [0.485, 0.456, 0.406] looks like the 0-1 scale"),
        ("normalize.formula", "none", 'normalize.mean: formula "none" would ignore it'),
        ("output.dtype", "uint8", "output.dtype: uint8 can't hold normalised values"),
        ("output.layout", "nchw", "output.layout: unknown value 'nchw'; did you mean 'chw'"),
    ],
)
def test_a_bad_spec_gets_one_line_with_file_field_and_mend(path, value, message, cli, tmp_path, photos):
    (tmp_path / "bad.json").write_text(json.dumps(changed(path, value)))
    printed = cli("apply", "bad.json", photos, "-o", "out", status=2)
    assert printed.startswith(f"error: bad.json: {message}")
    assert printed.count("\n") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace('"alpha"', '"EXIF"'), "EXIF: this key appears twice"),
        (TEXT.replace('"drop"', '"drop",'), "line [56], column .* trailing commas"),
        (b"\xff\xd8\xff\xe0", "not utf-8 text"),
        ("[]", "a spec is a JSON object"),
        ("", "not valid JSON"),
    ],
)
def test_text_that_is_no_spec(content, message, tmp_path):
    with pytest.raises(cp.InputError, match=f"spec.json: .*{message}"):
        load(tmp_path, content)


def test_specs_built_by_hand_raise_our_errors():
    with pytest.raises(cp.SpecError, match=r"output\.channels: gray output needs"):
        cp.Spec(output={"channels": "gray"})
    with pytest.raises(cp.SpecError, match="overflow float16"):
        cp.Spec(
            normalize={"formula": "standardize_bytes", "std": 1e-3, "allow_unusual_scale": True},
            output={"dtype": "float16"},
        )
    with pytest.raises(cp.InputError, match="takes a Spec"):
        cp.Pipeline(EXAMPLE)


@pytest.mark.parametrize(
    ("formula", "scale", "expression"),
    [
        ("divide_and_standardize_in_float64", 1, lambda v, mean, std: (v / 255 - mean) / std),
        ("divide_then_standardize_in_float64", 1, lambda v, mean, std: (v.astype("f4") / 255 - mean) / std),
        ("standardize_bytes_by_float64_reciprocal", 255, lambda v, mean, std: (v - mean.astype("f4")) * (1 / std)),
    ],
)
def test_formulas_that_numpy_code_uses(formula, scale, expression):
    """The others are compared with their libraries by the importers' tests."""
    levels = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, axis=2)
    mean, std = np.array(MEAN) * scale, np.array(STD) * scale
    spec = cp.Spec(normalize={"formula": formula, "mean": mean, "std": std}, output={"layout": "hwc"})
    assert_identical(cp.Pipeline(spec)(levels, format="rgb"), expression(levels, mean, std).astype("f4"))
