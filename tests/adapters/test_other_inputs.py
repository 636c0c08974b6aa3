"""Models that take a mask, a size or a constant beside the image."""

import hashlib
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import ROOT, assert_identical, onnxruntime_root, random_cases, run
from marks import runs_host_programs
from PIL import Image

import consistent_preproc as cp
from consistent_preproc.exporting.kit_spec import spec_header, spec_source

PRE = cp.preset("yolov5", size=32)
INPUTS = {"mask": "mask", "source": "source_size_wh", "own": "input_size", "gain": np.float32([2, -1, 3])}


class Several(torch.nn.Module):
    def forward(self, batch, gain, mask, own, source):
        means = (batch * mask[:, None]).sum((2, 3)) / mask.sum((1, 2))[:, None]
        return torch.cat([means * gain, torch.log(source.float()) / 9, own[:, :1] / 64], dim=1)


@pytest.fixture(scope="session")
def several(tmp_path_factory, real_photos):
    options = {"inputs": INPUTS, "images": real_photos, "task": "values", "variations": 24, "progress": False}
    return cp.export(Several(), PRE, tmp_path_factory.mktemp("several") / "bundle", **options).folder


def test_each_input_gets_what_was_named(several, real_photos):
    assert cp.verify(several).ok and cp.audit(several, real_photos, several / "model.onnx").images == 4
    tensor = PRE(real_photos / "coffee.png")  # 400 by 600, which leaves 21 rows
    expected = [*tensor[:, 5:26].mean(axis=(1, 2)) * [2, -1, 3], np.log(600) / 9, np.log(400) / 9, 0.5]
    np.testing.assert_allclose(np.load(several / "expected/image-coffee.output-0.npy")[0], expected, rtol=1e-5)


def test_renamed_inputs_go_by_their_order_and_a_wrong_order_fails(several, tmp_path):
    graph = onnx.load(several / "model.onnx")
    for node in graph.graph.node:
        node.input[:] = [f"args_{name}" if name in INPUTS else name for name in node.input]
    for port in graph.graph.input[1:]:
        port.name = f"args_{port.name}"
    onnx.save(graph, tmp_path / "m.onnx")
    assert cp.check_parity(several, model=tmp_path / "m.onnx").ok
    _, _, source, own, _ = graph.graph.input
    source.name, own.name = own.name, source.name
    onnx.save(graph, tmp_path / "m.onnx")
    assert cp.check_parity(several, model=tmp_path / "m.onnx").exit_status == 1


def test_a_function_gets_them_by_name(several):
    def run_model(batch, **others):
        return Several()(torch.tensor(batch), **{name: torch.tensor(values) for name, values in others.items()})

    assert cp.check_parity(several, model=run_model).ok


def test_an_input_is_neither_guessed_nor_dropped(several, bundle, cli, without_4k_probes):
    command = "make-golden", several, "new", "--model", several / "model.onnx", "--task", "values"
    assert "--input" in cli(*command, status=2)
    np.save("gain.npy", INPUTS["gain"])
    cli(*command, *(f"--input={name}={kind}" for name, kind in {**INPUTS, "gain": "gain.npy"}.items()))
    cli("verify-golden", "new")
    spec = cp.load(bundle).spec
    masked = cp.Pipeline(spec.replace(output=spec.output.replace(mask_input="pixel_mask")))
    with pytest.raises(cp.InputError, match="no input for pixel_mask"):
        cp.make_golden(masked, "masked", model=bundle / "model.onnx")


@pytest.mark.slow
@runs_host_programs
def test_the_kit_feeds_them_and_says_what_ran(several, tmp_path):
    kit = cp.export_c(several, tmp_path / "kit", with_images=True)
    run(
        "cmake",
        "-S",
        kit,
        "-B",
        kit / "build",
        f"-DONNXRUNTIME_ROOT={onnxruntime_root()}",
        "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror",
    )
    run("cmake", "--build", kit / "build", "--target", "verify_golden")
    command = kit / "build/verify_golden", "--json", tmp_path / "r.json", "--device-name", 'gate "7"'
    assert "PASSED" in run(*command)
    result, report = json.loads((tmp_path / "r.json").read_text()), cp.verify(several)
    assert (result["ok"], result["bundle_sha256"]) == (True, report.bundle_sha256)
    assert (result["run"]["version"], result["run"]["device_name"]) == (cp.__version__, 'gate "7"')
    (ran,) = result["models"]
    assert ran["sha256"] == {"model.onnx": hashlib.sha256((kit / "cases/model.onnx").read_bytes()).hexdigest()}
    assert ran["median_ms"] > 0 < result["preprocessing_median_ms"]
    run(*command, "--mistyped", status=2)
    assert json.loads((tmp_path / "r.json").read_text())["exit_status"] == 4
    before = (kit / "spec.json").read_bytes()
    run(kit / "build/verify_golden", "--json", kit / "spec.json", status=2)
    assert (kit / "spec.json").read_bytes() == before


@pytest.mark.slow
@runs_host_programs
def test_the_mask_in_c_equals_the_geometrys(tmp_path):
    cases, calls = list(random_cases(80, seed=7)), ""
    for number, (pipeline, size, _) in enumerate(cases):
        source = spec_source(pipeline.spec).replace('#include "preproc_spec.h"', spec_header(pipeline.spec, "0", 0))
        (tmp_path / f"{number}.c").write_text(source.replace("preproc_spec", f"spec_{number}"))
        calls += f"extern const cp_spec spec_{number}; write(&spec_{number}, (cp_size){{{size[0]}, {size[1]}}}, out);\n"
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "cp_other_inputs.h"
        static void write(const cp_spec *spec, cp_size size, FILE *out) {{
            static char mask[600 * 600];
            const cp_input input = {{"", CP_INPUT_MASK, CP_TYPE_BOOL, 0, NULL}};
            size_t bytes = 0;
            if (!cp_measure_input(spec, &input, size, &bytes) && cp_fill_input(spec, &input, size, mask, bytes - 1) &&
                !cp_fill_input(spec, &input, size, mask, bytes)) fwrite(mask, 1, bytes, out);
        }}
        int main(void) {{ FILE *out = fopen("masks", "wb"); {calls} return fclose(out); }}
    """)
    core = ROOT / "consistent_preproc/csrc/core"
    run("cc", f"-I{core}", *tmp_path.glob("*.c"), *core.glob("*.c"), "-lm", "-o", "masks.out", cwd=tmp_path)
    run(tmp_path / "masks.out", cwd=tmp_path)
    written = np.fromfile(tmp_path / "masks", bool)
    for pipeline, size, _ in cases:
        expected = pipeline.geometry(size).image_mask()
        own, written = np.split(written, [expected.size])
        assert_identical(own.reshape(expected.shape), expected, f"{pipeline} on {size}")


def assert_equals_transformers(model, processor, photos, folder, **options):
    pre = cp.from_huggingface(processor)
    cp.export(model, pre, folder, images=photos, progress=False, **options)
    session, pre, kept = onnxruntime.InferenceSession(folder / "model.onnx"), cp.load(folder), 0
    for path in sorted(photos.iterdir())[:4]:
        picture = Image.open(path).convert("RGB")
        theirs, mask = processor(picture, return_tensors="pt"), pre.geometry(picture.size[::-1]).image_mask()
        assert_identical(mask[None].astype(np.int64), theirs["pixel_mask"])
        _, boxes = session.run(None, {"input": pre(picture)[None], "pixel_mask": mask[None].astype(np.int64)})
        with torch.no_grad():
            expected = model(**theirs)
        assert_identical(np.load(folder / f"expected/image-{path.stem}.output-1.npy"), expected.pred_boxes)
        np.testing.assert_allclose(boxes, expected.pred_boxes, atol=1e-3)
        kept += not mask.all()
    assert kept


def padding_processor(side):
    import transformers

    sizes = {"size": {"max_height": side, "max_width": side}, "pad_size": {"height": side, "width": side}}
    return transformers.DetrImageProcessor(do_pad=True, **sizes)


@pytest.mark.slow
def test_a_processor_brings_its_mask(real_photos, tmp_path, without_4k_probes):
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"])
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "num_queries": 5}
    config = transformers.DetrConfig(backbone_config=backbone, d_model=32, num_labels=3, init_std=0.3, **layers)
    model = transformers.DetrForObjectDetection(config).eval()
    assert_equals_transformers(
        model, padding_processor(64), real_photos, tmp_path / "b", variations=24, score_threshold=0.3
    )


@pytest.mark.thorough
def test_a_padded_detr_gives_transformers_own_boxes(real_photos, tmp_path):
    import transformers

    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    assert_equals_transformers(model, padding_processor(320), real_photos, tmp_path / "bundle", variations=24)
