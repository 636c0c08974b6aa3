"""C kits in whole programs: several at once, with a model on onnxruntime, and behind GStreamer."""

import re
import shutil
import signal
import wave
from pathlib import Path

import av
import numpy as np
import onnx
import onnxruntime
import pytest
import test_c_kit
from conversions import converted, planted
from helpers import GOLDEN, ROOT, assert_identical, image, onnxruntime_root, run
from marks import marked
from PIL import Image
from test_c_kit import STRICT, build
from videos import BT709, FULL, planes_of, write_video
from zoo import FAULTS_OF_ANY, PRE, ZOO, checkpoints, record, written

import consistent_preproc as cp

pytestmark = pytest.mark.usefixtures("without_4k_probes")

slow = pytest.mark.slow
core_objects = test_c_kit.core_objects


def test_names(cli, bundle):
    for name in ("my-kit", "9lives", "", "caf\u00e9"):
        assert "C identifier" in cli("export-c", bundle, "kit", "--name", name, status=2)
    for name in ("cp", "m", "test", "consistent_preproc_core"):
        assert "is taken" in cli("export-c", bundle, "kit", "--name", name, status=2)
    cli("export-c", bundle, "kit", "--name", "cars")
    cli("export-c", bundle, "kit", "--name", "plates", "--overwrite")
    assert sorted(path.name for path in Path("kit").glob("*_spec.*")) == ["plates_spec.c", "plates_spec.h"]
    Path("kit/my_spec.h").write_text("// mine")
    assert "my_spec.h: is no part" in cli("export-c", bundle, "kit", "--overwrite", status=2)


@slow
def test_three_kits_in_one_program_behind_gstreamer(cli):
    """The rows of a video 50 wide are padded, and the caps of the MP4 file may not say that its range is full."""
    kits = {"first": "yolov5", "second": "tiny-classifier", "third": "pillow.box"}
    for name, bundle in kits.items():
        cli("export-c", GOLDEN / bundle, name, *["--name", name] * (name != "third"), *["--cuda"] * (name == "second"))
    shutil.copy(ROOT / "consistent_preproc/examples/two-stage/video_source.h", ".")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.10)
        project(mine C CXX)
        {" ".join(f"add_subdirectory({name}){chr(10)}" for name in kits)}
        find_package(PkgConfig)
        pkg_check_modules(gst REQUIRED IMPORTED_TARGET gstreamer-app-1.0 gstreamer-video-1.0)
        add_executable(mine mine.cpp)
        target_link_libraries(mine first second consistent_preproc PkgConfig::gst)""")
    Path("mine.cpp").write_text("""
        #include <fstream>
        #include <vector>
        #include "first_spec.h"
        #include "second_spec.h"
        #include "preproc_spec.h"
        #include "video_source.h"
        static_assert(FIRST_HEIGHT == 64 && SECOND_HEIGHT == 32, "each has its own macros");
        int main(int, char **argv) {
            VideoSource video(argv[1], conversion_named(argv[2], argv[3]));
            std::ofstream out("tensors.raw");
            for (cp_image frame; video.next(&frame);)
                for (const cp_spec *spec : {&first_spec, &second_spec, &preproc_spec}) {
                    cp_needs needs;
                    cp_measure(spec, frame.size, &needs);
                    std::vector<char> memory(needs.workspace_bytes), tensor(needs.tensor_bytes);
                    const cp_workspace workspace = {memory.data(), memory.size(), CP_ISA_BEST};
                    if (cp_preprocess(spec, &frame, &workspace, tensor.data(), tensor.size())) return 1;
                    out.write(tensor.data(), tensor.size());
                }
        }""")
    run("cmake", "-S", ".", "-B", "build", cwd=".")
    run("cmake", "--build", "build", "--target", "mine", cwd=".")
    frames = [planes_of(image(36, 50, seed=seed)) for seed in range(2)]
    for name, codec in (("a.mp4", "libx264"), ("b.webm", "libvpx-vp9")):
        write_video(name, frames, codec, matrix=BT709, range=FULL)
    write_video("png.mov", [[image(36, 50, seed=seed)] for seed in range(3)], "png", "rgb24", matrix=0, range=FULL)
    for name in ("a.mp4", "b.webm", "png.mov"):
        run("build/mine", name, "bt709", "full", cwd=".", timeout=60)
        tensors = [cp.load(GOLDEN / bundle)(frame) for frame in cp.video_frames(name) for bundle in kits.values()]
        assert_identical(np.fromfile("tensors.raw", "u1"), np.frombuffer(b"".join(map(bytes, tensors)), "u1"))

    write_video("planar.mp4", [[image(36, width, 1) for width in (50, 25, 25)]], "libx264", "yuv422p")
    with wave.open("sound.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    with av.open("turned.mp4", "w") as turned:
        stream = turned.add_stream("libx264", 25, width=50, height=36)
        stream.set_display_rotation(90)
        turned.mux([*stream.encode(av.VideoFrame(50, 36)), *stream.encode()])
    for name, matrix, words in [
        ("planar.mp4", "bt709", "are Y42B; convert it to 8-bit"),
        ("sound.wav", "bt709", "no video stream"),
        ("turned.mp4", "bt709", "store it upright"),
        ("a.mp4", "25", "name the video's matrix"),
    ]:
        assert words in run("build/mine", name, matrix, "full", cwd=".", status=-signal.SIGABRT, timeout=60)

    def refusals():
        Path("both.c").write_text(f'#include "first/first_spec.h"\n#include "{next(Path("second").glob("*_spec.h"))}"')
        compiled = run("gcc", "-fsyntax-only", "-Ifirst/core", "both.c", cwd=".", status=1)
        return compiled, " ".join(run("cmake", "-S", ".", "-B", "build", cwd=".", status=1).split())

    for file in (Path("second/second_spec.h"), Path("second/kit.cmake")):
        file.write_text(re.sub(r"(?i)(core_checksum\W+0x)\w{8}", r"\g<1>00000001", file.read_text()))
    assert all("different releases" in printed for printed in refusals())
    cli("export-c", GOLDEN / "pillow.box", "second", "--name", "first", "--overwrite")
    assert all("export-c --name" in printed for printed in refusals())


@slow
def test_a_check_that_leaves_the_model_out_passes_only_on_request(cli, bundle):
    kit = cp.export_c(bundle, Path("project [v2]/kit").resolve())
    program = build(kit, "-DCMAKE_BUILD_TYPE=Debug") / "verify_golden"
    printed = run(program, status=4)
    assert "INCOMPLETE: the model was not run, since this build has no onnxruntime" in printed
    assert "-DONNXRUNTIME_ROOT" in printed and "PASSED" not in printed
    assert "INCOMPLETE" in run(program, "--model", bundle / "model.onnx", status=4)
    assert run(program, "--no-model").endswith("\nPASSED: the tensors alone, as --no-model asks\n")
    model = kit / "cases/model.onnx"
    content = model.read_bytes()
    model.write_bytes(b"cut short")
    assert "model.onnx is damaged" in run(program, status=3)
    model.write_bytes(content)
    assert "has no onnxruntime" in run("cmake", "-DONNXRUNTIME_ROOT=/nowhere", kit / "build", status=1)

    build(kit, f"-DONNXRUNTIME_ROOT={onnxruntime_root()}")
    assert re.search(r"0 of [1-9]\d* top-1 predictions changed, 0 near ties\nPASSED", run(program))
    assert "could not run" in run(program, "--model", kit / "spec.json", status=4)
    run(program, "--model", status=2)


def checker(bundle, core_objects, with_images=True):
    """The verify_golden of its kit."""
    kit = cp.export_c(bundle, bundle.parent / f"kit-{with_images}", with_images=with_images)
    root, library = onnxruntime_root(), ()
    if (kit / "golden_model.h").exists():
        headers = "-DKIT_HAS_ONNXRUNTIME", "-isystem", next(Path(root).rglob("onnxruntime_c_api.h")).parent
        library = *headers, f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lonnxruntime"
    sources = "verify_golden.c", "preproc_spec.c", *core_objects
    run("gcc", "-std=c99", *STRICT.split(), "-Icore", *sources, *library, "-lm", "-o", "verify_golden", cwd=kit)
    return kit / "verify_golden"


NEED_IMAGES = {"class number", "softmax"}  # they have no logits, and the photos show a class that no probe does
WITHOUT_A_HEAD = {"class number", "segmenter", "label map", "embedding", "density", "box list", "obb"}
WITH_OWN_CODE = ["classifier", "class number", "label map", "detr", "yolov5", "box list", "end to end", "ultralytics"]


@slow
@pytest.mark.parametrize("name", marked(dict.fromkeys([*WITH_OWN_CODE, *ZOO]), default=len(WITH_OWN_CODE)))
def test_the_kit_passes_no_broken_model(name, ten_photos, core_objects, tmp_path):
    animal = ZOO[name]
    files = checkpoints(animal, tmp_path, list(map(PRE, sorted(ten_photos.iterdir()))))
    sound = files.pop("")
    bundle = record(sound, animal.task, "fp32", ten_photos, tmp_path)
    program = checker(bundle, core_objects)
    assert run(program).endswith("\nPASSED, against outputs that this model file itself gave when it was recorded\n")
    printed = run(program, "--model", sound)
    assert printed.endswith("\nPASSED\n") and ("predictions as recorded" in printed) == (name not in WITHOUT_A_HEAD)
    for fault, (port, change) in {**animal.faults, **FAULTS_OF_ANY}.items():
        files[fault] = planted(sound, tmp_path / f"{fault}.onnx", port, **change)
    printed = {fault: run(program, "--model", file, status=1) for fault, file in files.items()}

    # The predictions are counted apart from the tolerance, and as in Python where that has no NMS.
    if counted := re.search(r"; (\d+) of (\d+) .* changed", printed["another checkpoint"]):
        assert int(counted[1]) > 0
        if animal.task in ("classifier", "segmenter"):
            report = cp.check_parity(tmp_path / "bundle", model=files["another checkpoint"], trace=False)
            assert int(counted[1]) == pytest.approx(report.check("model").figures["changed"], rel=0.01)
    assert bool(counted) == (animal.task not in ("embedding", "values"))

    program = checker(bundle, core_objects, with_images=False)
    if name in NEED_IMAGES:
        assert "--with-images" in run(program, status=4)
    else:
        run(program)
        for file in files.values():
            run(program, "--model", file, status=1)


@slow
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_the_kit_with_a_converted_model(precision, ten_photos, core_objects, tmp_path):
    """With 7-bit weights, whose sums saturate on no CPU."""
    tensors = list(map(PRE, sorted(ten_photos.iterdir())))
    files = {
        fault: converted(file, tmp_path / f"{fault}.{precision}.onnx", precision, tensors, reduce_range=True)
        for fault, file in checkpoints(ZOO["classifier"], tmp_path, tensors).items()
    }
    sound = files.pop("")
    bundle = record(sound, "classifier", precision, ten_photos, tmp_path)
    program = checker(bundle, core_objects)
    assert "\nPASSED" in run(program)
    for file in files.values():
        run(program, "--model", file, status=1)
    # No one value is past the limit, but the parity check fails this for its typical error.
    scaled = planted(sound, tmp_path / "scaled.onnx", "logits", gain={"fp16": 1.03, "int8": 1.16}[precision])
    assert cp.check_parity(bundle, model=scaled, trace=False).exit_status == 1
    assert "check-parity" in run(program, "--model", scaled, status=4)
    assert "--with-images" in run(checker(bundle, core_objects, with_images=False), status=4)

    nine = record(sound, "classifier", precision, sorted(ten_photos.iterdir())[:9], tmp_path / "nine")
    program = checker(nine, core_objects)
    assert "10 or more of your images, and the bundle has 9" in run(program, status=4)
    run(program, "--model", files["another checkpoint"], status=1)


@slow
def test_the_kit_turns_on_no_setting_that_a_plain_program_lacks(ten_photos, core_objects, tmp_path):
    tensors, exact = list(map(PRE, sorted(ten_photos.iterdir()))), onnxruntime.SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    model = converted(written(ZOO["classifier"], tmp_path / "a.onnx", tensors), tmp_path / "b.onnx", "int8", tensors)
    plain_session, exact_session = (onnxruntime.InferenceSession(model, options) for options in (None, exact))

    def outputs(tensor, session=exact_session):
        return {"logits": session.run(None, {"input": tensor[None]})[0]}

    if all(np.array_equal(outputs(each)["logits"], outputs(each, plain_session)["logits"]) for each in tensors):
        pytest.skip("INT8 sums don't saturate on this CPU")
    program = checker(record(model, "classifier", "int8", ten_photos, tmp_path, run_model=outputs), core_objects)
    assert 'AddSessionConfigEntry(options, "session.x64quantprecision", "1")' in run(program, status=1)
    assert "\nPASSED" in run(program, "--x64quantprecision")


@slow
def test_a_detector_that_finds_nothing_in_the_probes_needs_the_images(core_objects, tmp_path):
    """Its one box has a score only where the whole image is orange."""
    orange = np.full((40, 40, 3), (250, 130, 10), np.uint8)
    Image.fromarray(orange).save(tmp_path / "orange.png")

    def finder(name, color):
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 13]>
            finder (float[1, 3, h, w] input) => (float[1, 4] boxes, float[1] scores, int64[1] labels)
            <float[1, 3, 1, 1] color = {{{", ".join(map(str, color))}}}, float[1] one = {{1}}> {{
                difference = Sub(input, color)
                distances = Abs(difference)
                distance = ReduceMax<keepdims = 0>(distances)
                closeness = Sub(one, distance)
                scores = Relu(closeness)
                boxes = Constant<value = float[1, 4] {{2, 2, 20, 20}}>()
                labels = Constant<value = int64[1] {{1}}>()
            }}""")
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    sound, blind = finder("sound.onnx", PRE(orange, format="rgb")[:, 0, 0]), finder("blind.onnx", [99, 99, 99])
    bundle = record(sound, None, "fp32", tmp_path / "orange.png", tmp_path)
    printed = run(checker(bundle, core_objects, with_images=False), "--model", blind, status=4)
    assert "a broken model could pass too. Export the kit with --with-images" in printed
    run(checker(bundle, core_objects), "--model", blind, status=1)


@slow
def test_a_small_error_in_every_value_is_a_mismatch_at_fp32(ten_photos, core_objects, tmp_path):
    sound = written(ZOO["classifier"], tmp_path / "model.onnx", list(map(PRE, sorted(ten_photos.iterdir()))))
    program = checker(record(sound, "classifier", "fp32", ten_photos, tmp_path), core_objects, with_images=False)
    scaled = planted(sound, tmp_path / "scaled.onnx", "logits", gain=1.002)
    assert "off on average in logits" in run(program, "--model", scaled, status=1)


@slow
def test_a_kit_that_has_no_box_to_compare_does_not_pass(ten_photos, core_objects, tmp_path):
    model = written(ZOO["end to end"], tmp_path / "model.onnx", list(map(PRE, sorted(ten_photos.iterdir()))))
    bundle = record(model, "ultralytics", "fp32", ten_photos, tmp_path, score_threshold=1)
    printed = run(checker(bundle, core_objects), status=4)
    assert "no box has a score over 1" in printed and "PASSED" not in printed


@slow
def test_the_kit_reads_a_yolos_boxes_and_fails_a_slip_in_that(yolo, core_objects, tmp_path):
    kit = cp.export_c(yolo("detect") / "bundle", tmp_path / "kit", with_images=True)
    source, reader = (kit / "preproc_spec.c").read_text(), (kit / "core/predict.c").read_text()
    others = [file for file in core_objects if file.name != "predict.o"]

    def printed(status):
        sources = "verify_golden.c", "preproc_spec.c", "core/predict.c", *others
        run("gcc", "-std=c99", *STRICT.split(), "-Icore", *sources, "-lm", "-o", "verify_golden", cwd=kit)
        return run("./verify_golden", "--no-model", cwd=kit, status=status)

    assert re.search(r"boxes +(\d\d) of \1 predictions as recorded", printed(0)) and '"espresso"' in source
    for name, text, right, wrong in [
        ("preproc_spec.c", source, "iou_threshold = 0.7", "iou_threshold = 0.45"),
        ("preproc_spec.c", source, "score_threshold = 0.25", "score_threshold = 0.4"),
        ("preproc_spec.c", source, "clips_boxes = 1", "clips_boxes = 0"),
        ("core/predict.c", reader, "v[0] - v[2] / 2", "v[0]"),
    ]:
        assert right in text
        (kit / name).write_text(text.replace(right, wrong))
        assert "reads other predictions" in printed(1)
        (kit / name).write_text(text)
