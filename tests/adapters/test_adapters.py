"""Files as converters leave them: each sound one passes, and no adaptation hides a fault."""

import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from helpers import MEAN, STD, assert_identical, image, onnxruntime_root, random_cases, run
from marks import runs_host_programs
from onnx import TensorProto, helper, numpy_helper

import consistent_preproc as cp
from consistent_preproc.adapters import AdaptedModel, ImageInput, Reading
from consistent_preproc.outputs.tasks import Layout
from consistent_preproc.runtimes import Port, Runtime, open_session

PRE = cp.preset("torchvision-imagenet", size=16)
RNG = np.random.default_rng(0)
WEIGHTS = {name: RNG.normal(size=(5, 3, 4, 4)).astype(np.float32) for name in ("age", "mood")}
CONSTANTS = {**WEIGHTS, "mean": 255 * np.reshape(MEAN, (3, 1, 1)), "std": 255 * np.reshape(STD, (3, 1, 1))}
CONSTANTS = {name: values.astype(np.float32) for name, values in CONSTANTS.items()}
CONSTANTS.update(bgr=np.array([2, 1, 0]), first=np.array([0]))
PLANES, TO_FLOAT = ("Transpose", [], {"perm": [0, 3, 1, 2]}), ("Cast", [], {"to": TensorProto.FLOAT})
NORMALIZE, FROM_BGR = [("Sub", ["mean"], {}), ("Div", ["std"], {})], ("Gather", ["bgr"], {"axis": 1})
CHANNELS_LAST = ("Transpose", [], {"perm": [0, 2, 3, 1]})


def chain(start, steps, end):
    names = [start, *(f"{end}{number}" for number in range(len(steps) - 1)), end]
    return [helper.make_node(op, [a, *more], [b], **rest) for (op, more, rest), a, b in zip(steps, names, names[1:])]


def model(path, front=(), back=(), shape=("n", 3, 16, 16), kind=TensorProto.FLOAT, heads=None):
    """`heads` has the weights of each output, by its name."""
    heads, nodes = heads or {"age": "age", "mood": "mood"}, chain("image", [*front, ("Identity", [], {})], "x")
    for name, weights in heads.items():
        nodes += chain("x", [("Conv", [f"{weights}."], {"strides": [4, 8]}), *back], name)
    constants = [numpy_helper.from_array(v, f"{k}." if k in WEIGHTS else k) for k, v in CONSTANTS.items()]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in heads]
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info("image", kind, shape)], outputs, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), path)
    return path


@pytest.fixture(scope="session")
def two_heads(tmp_path_factory, real_photos):
    folder = tmp_path_factory.mktemp("two-heads")
    options = {"images": real_photos, "task": "values", "variations": 24}
    return cp.make_golden(PRE, folder / "bundle", model=model(folder / "plain.onnx"), **options)


NPU = {"shape": ("n", 16, 16, 3), "kind": TensorProto.UINT8}
SOUND = {
    "HWC": ({"front": [PLANES], "shape": (1, 16, 16, 3)}, "(HWC, RGB, the spec's values)"),
    "pixels": ({"front": [TO_FLOAT, PLANES, *NORMALIZE], **NPU}, "uint8 ?x16x16x3 (HWC, RGB, pixels from 0 to 255)"),
    "no batch axis": (
        {"front": [("Unsqueeze", ["first"], {})], "back": [("Squeeze", ["first"], {})], "shape": (3, 16, 16)},
        "with no batch axis",
    ),
    "transposed": ({"back": [CHANNELS_LAST]}, "age (transposed), mood (transposed)"),
    "renamed": ({"heads": {"Identity": "age", "Identity_1": "mood"}}, "age as Identity, mood as Identity_1"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_file_passes_with_its_contract(name, two_heads, tmp_path):
    options, words = SOUND[name]
    report = cp.verify(two_heads, model=model(tmp_path / "m.onnx", **options))
    assert report.ok and words in report.models[0].contract and words in str(report), report
    wrong = {"heads": dict.fromkeys(options.get("heads", WEIGHTS), "age")}
    assert cp.check_parity(two_heads, model=model(tmp_path / "m.onnx", **{**options, **wrong})).exit_status == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [({"front": NORMALIZE}, "pixels,rgb"), ({"front": [TO_FLOAT, PLANES, FROM_BGR, *NORMALIZE], **NPU}, "pixels,bgr")],
)
def test_another_reading_is_named_and_not_taken(options, words, two_heads, tmp_path):
    file = model(tmp_path / "m.onnx", **options)
    report = cp.check_parity(two_heads, model=file)
    assert (report.exit_status, report.differences[0].code) == (1, "model-reading")
    assert f"--model-input {words}" in report.differences[0].mend
    assert cp.verify(two_heads, model=file, model_input=words).ok
    expected = PRE.with_spec(PRE.spec.geometry_only())(image(30, 40), format="rgb")
    tensor = cp.load(two_heads, model=file, model_input=words)(image(30, 40), format="rgb")
    assert_identical(tensor, expected[..., ::-1] if "bgr" in words else expected.transpose(2, 0, 1).astype(np.float32))


def test_outputs_of_one_shape_are_not_sorted_by_their_values(two_heads, tmp_path, cli):
    file = model(tmp_path / "m.onnx", heads={"out0": "mood", "out1": "age"})
    options = "--model-output age=out1 --model-output mood=out0"
    assert options in cli("check-parity", two_heads, "--model", file, status=2)
    cli("check-parity", two_heads, "--model", file, *options.split())
    assert cp.check_parity(two_heads, model=file, model_outputs={"age": "out0", "mood": "out1"}).exit_status == 1
    exchanged = cp.check_parity(two_heads, model=model(file, heads={"age": "mood", "mood": "age"}))
    assert [difference.code for difference in exchanged.differences] == ["outputs-exchanged"]


def test_code_and_written_inputs_follow_the_file(two_heads, tmp_path, cli):
    file = model(tmp_path / "m.onnx", **SOUND["pixels"][0])
    pixels = PRE.with_spec(PRE.spec.geometry_only())
    assert cp.verify(two_heads, model=file, candidate=pixels).ok
    assert cp.verify(two_heads, model=file, candidate=PRE).exit_status == 1
    assert "uint8 1x16x16x3" in cli("check-parity", two_heads, "--model", file, "--write-inputs", "in")
    written = (tmp_path / "in/image-coffee.input.raw").read_bytes()
    assert written == pixels(two_heads / "inputs/image-coffee.png").tobytes()


@pytest.mark.slow
@runs_host_programs
def test_the_kit_follows_the_file(two_heads, tmp_path):
    file = model(tmp_path / "m.onnx", **SOUND["pixels"][0])
    kit = cp.export_c(two_heads, tmp_path / "kit", model=file)
    assert cp.load(kit / "spec.json") == cp.load(two_heads, model=file) != PRE
    run("cmake", "-S", kit, "-B", kit / "build", f"-DONNXRUNTIME_ROOT={onnxruntime_root()}")
    run("cmake", "--build", kit / "build", "--target", "verify_golden")
    assert "cases in the tolerance of fp32" in run(kit / "build/verify_golden")
    wrong = model(tmp_path / "m.onnx", **{**SOUND["pixels"][0], "front": [TO_FLOAT, PLANES]})
    run(kit / "build/verify_golden", "--model", wrong, status=1)


@pytest.mark.slow
def test_each_of_two_stages_may_be_a_function(two_stages):
    def function_of(stage, change=lambda values: values):
        session = open_session(two_stages / stage / "model.onnx")
        return lambda batch: [change(values) for values in session.run_batch(batch).values()]

    bundles, detector = (two_stages / "detector", two_stages / "classifier"), function_of("detector")
    assert cp.verify_stages(*bundles, detector_model=detector, classifier_model=function_of("classifier")).ok
    assert cp.verify_stages(*bundles, classifier_model=function_of("classifier", np.negative)).stage == "classifier"


def test_a_recording_guesses_no_normalisation(tmp_path, real_photos, without_4k_probes):
    options = {"model": model(tmp_path / "m.onnx", **SOUND["pixels"][0]), "images": real_photos, "variations": 0}
    with pytest.raises(cp.InputError, match="--model-input pixels"):
        cp.make_golden(PRE, tmp_path / "bundle", **options)
    bundle = cp.make_golden(PRE, tmp_path / "bundle", model_input="pixels", **options)
    assert cp.verify(bundle).ok and cp.check_parity(bundle, model=model(tmp_path / "plain.onnx")).ok


@pytest.mark.parametrize(
    "port", [Port("", "uint8", None, (1.0, 0)), Port("", "int8", None, (1e-4, 0)), Port("", "int8", None)], ids=str
)
def test_a_quantised_input_with_two_readings_is_refused(port):
    with pytest.raises(cp.InputError, match="--model-input pixels"):
        ImageInput(port, PRE.spec, Reading(), "m")


def test_a_converted_tensor_equals_the_adapted_specs():
    compared = 0
    for pipeline, size, rng in random_cases(150, seed=26):
        port = Port("", rng.choice(["int8", "uint8", "float32", "float16"]), None, rng.choice([None, (1 / 64, 3)]))
        words = [rng.choice(["pixels,bgr", "pixels", "tensor"]), rng.choice(["chw", "hwc"])]
        try:
            taken = ImageInput(port, pipeline.spec, Reading.of(",".join(words)), "m")
        except cp.InputError:
            continue
        frame, compared = image(*size), compared + taken.is_adapted
        expected = pipeline.with_spec(taken.taken)(frame, format="rgb")
        assert_identical(taken.converted(pipeline(frame, format="rgb")), expected, f"{pipeline} {port} {words}")
    assert compared > 50


def head_of(batch):
    """A YOLO head of one class, for an input of 16 by 16."""
    cells = batch[0].reshape(3, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(3, 16)
    places = np.indices((4, 4)).reshape(2, 16)[::-1] * 4 + 2
    return np.concatenate([places + cells[:2], 3 + np.tanh(cells[:2]), 1 / (1 + np.exp(-cells[2:]))])[None].astype("f4")


def test_a_function_and_boxes_as_shares(tmp_path, real_photos, without_4k_probes, cli):
    bundle = cp.make_golden(PRE, "bundle", model=head_of, images=real_photos, task="ultralytics", variations=24)
    assert "--model" in cli("verify-golden", bundle, status=4)
    assert cp.verify(bundle, model=head_of).ok
    (tmp_path / "mine.py").write_text("import sys\nrun = lambda batch: sys.exit(0)\n")
    assert "raised SystemExit" in cli("check-parity", bundle, "--model", "mine:run", status=4)

    def in_shares(batch):
        return {"Identity": (head_of(batch) / np.float32([16, 16, 16, 16, 1])[:, None]).transpose(0, 2, 1)}

    report = cp.check_parity(bundle, model=in_shares)
    assert report.exit_status == 1 and "--model-boxes shares" in report.differences[0].mend
    assert cp.check_parity(bundle, model=in_shares, model_boxes="shares").ok
    assert cp.check_parity(bundle, model=head_of, model_boxes="shares").exit_status == 1

    for function, are_shares in ((in_shares, True), (head_of, False)):
        session, tensor = Runtime().open(function), PRE(image(20, 30), format="rgb")
        session.info.may_give_shares = True
        adapted, recorded = AdaptedModel(session, PRE.spec), {"output": head_of(tensor[None])}
        adapted.fit_outputs(tensor, (20, 30), recorded, Layout("ultralytics"))
        assert adapted.gives_shares == are_shares
        assert_identical(adapted.run_one(tensor, (20, 30))["output"], recorded["output"])


def test_ultralytics_metadata_is_read_from_a_tflite_file_and_its_folders_stay_out_of_a_bundle(tmp_path):
    stream = io.BytesIO(b"\0\0\0\0TFL3 the model")
    with zipfile.ZipFile(stream, "a") as archive:
        fields = {"task": "pose", "names": {0: "a"}, "description": "YOLO trained on /home/private/data.yaml"}
        archive.writestr("metadata.json", json.dumps({**fields, "args": {"data": "/home/private/data.yaml"}}))
    (tmp_path / "m.tflite").write_bytes(stream.getvalue())
    (stored,) = Runtime().for_bundle(tmp_path / "m.tflite").values()
    assert stored.startswith(b"\0\0\0\0TFL3 the model") and b"private" not in stored
    (tmp_path / "m.tflite").write_bytes(stored)
    info = Runtime().describe(tmp_path)
    assert info.may_give_shares and info.metadata["task"] == "pose"
