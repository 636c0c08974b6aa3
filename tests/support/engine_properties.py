"""What must hold of TensorRT engines, with the real library on a GPU or with the stand-in on the emulated one.

engine_properties.py BUNDLE
"""

import json
import os
import shutil
import sys
from pathlib import Path

os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # so that an engine can be held to fp32

import numpy as np
import tensorrt as trt

import consistent_preproc as cp
from consistent_preproc._support.gpu import Gpu


def built(onnx_file, shape):
    """For batches of up to four."""
    if trt.__version__ == "stand-in":
        return b"ftrt" + onnx_file + b"ftrt"
    logger = trt.Logger(trt.Logger.ERROR)
    builder, flag = trt.Builder(logger), getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    network = builder.create_network(0 if flag is None else 1 << int(flag))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(onnx_file), parser.get_error(0)
    settings, profile = builder.create_builder_config(), builder.create_optimization_profile()
    profile.set_shape(network.get_input(0).name, (1, *shape), (2, *shape), (4, *shape))
    settings.add_optimization_profile(profile)
    return bytes(builder.build_serialized_network(network, settings))


def status_of(**options):
    try:
        return cp.verify("engine-bundle", **options).exit_status
    except cp.Error as error:
        return error.exit_status


def with_other_weights(onnx_file):
    """The last of its floats that look like weights are negated."""
    from consistent_preproc.runtimes.protobuf import Message

    (graph,) = Message(onnx_file, 0, len(onnx_file)).messages(7)
    start, end = max((tensor._spans[9][0] for tensor in graph.messages(5)), key=lambda span: span[1] - span[0])
    return onnx_file[:start] + (-np.frombuffer(onnx_file[start:end], "<f4")).tobytes() + onnx_file[end:]


def main(bundle):
    shutil.copytree(bundle, "engine-bundle")
    onnx_file, shape = Path(bundle, "model.onnx").read_bytes(), cp.load(bundle).output_shape
    engine, header = built(onnx_file, shape), json.dumps({"args": {"half": True}}).encode()
    Path("sound.engine").write_bytes(engine)
    Path("other.engine").write_bytes(built(with_other_weights(onnx_file), shape))
    Path("short.engine").write_bytes(engine[: len(engine) // 2])
    Path("headed.engine").write_bytes(len(header).to_bytes(4, "little") + header + engine)

    report = cp.check_parity(bundle, model="sound.engine")
    assert report.ok and report.check("batch").compared == 5, report
    headed = cp.check_parity(bundle, model="headed.engine")
    assert headed.precision == "fp16" and headed.check("model").figures["largest_error"] < 1e-3, headed
    assert [status_of(model=name) for name in ("sound.engine", "other.engine", "short.engine")] == [0, 1, 2]

    uploads, upload = [], Gpu.upload
    Gpu.upload = lambda gpu, array, stream: uploads.append(array.dtype.name) or upload(gpu, array, stream)
    cp.check_parity(bundle, model="sound.engine")
    by_the_model_check, uploads[:] = uploads.count("float32"), []
    report = cp.verify(bundle, model="sound.engine", backend="cuda")
    assert report.ok and report.check("pipeline").figures["predictions"], report
    assert uploads.count("float32") == by_the_model_check, "a tensor of the cuda backend went through the host"
    print(f"engines pass on {report.models[0].runtime}")


if __name__ == "__main__":
    main(sys.argv[1])
