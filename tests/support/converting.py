"""Converts models as users do, in the environment "converters".

    converting.py FOLDER FORMAT,... NAME...

For each NAME, FOLDER has NAME.pt with a whole torch module, and NAME.onnx. calibration.npy is a stack of tensors.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np


def torch_model(name):
    import torch

    return torch.load(f"{name}.pt", weights_only=False).eval(), torch.from_numpy(TENSORS[:1].copy())


def litert(name):
    import litert_torch

    model, sample = torch_model(name)
    channels_last = litert_torch.to_channel_last_io(model, args=[0]).eval()
    litert_torch.convert(channels_last, (sample.permute(0, 2, 3, 1).contiguous(),)).export(f"{name}.tflite")


def litert_int8(name, suffix="int8", by_extremes=True):
    """The quantiser's own calibration is a moving average, which may leave the largest logits out."""
    from ai_edge_quantizer import Quantizer, recipe

    quantizer = Quantizer(f"{name}.tflite", recipe.static_wi8_ai8())
    samples = [{"args_0": np.ascontiguousarray(tensor.transpose(1, 2, 0))[None]} for tensor in TENSORS]
    if by_extremes:
        each = [quantizer.calibrate({"serving_default": [sample]}) for sample in samples]
        ends = {"min": np.min, "max": np.max}
        ranges = {key: {end: ends[end]([one[key][end] for one in each], axis=0) for end in ends} for key in each[0]}
    else:
        ranges = quantizer.calibrate({"serving_default": samples})
    quantizer.quantize(ranges).export_model(f"{name}.{suffix}.tflite", overwrite=True)


def litert_clipped(name):
    litert_int8(name, "clipped", by_extremes=False)


def openvino(name):
    import openvino

    openvino.save_model(openvino.Core().read_model(f"{name}.onnx"), f"{name}.xml")


def openvino_int8(name):
    """It takes the camera's bytes, with ImageNet's normalisation compiled in."""
    import nncf
    import openvino

    # By default it calibrates by the mean of each sample's extremes, which clips an unusual image's activations.
    by_extremes = nncf.quantization.range_estimator.RangeEstimatorParametersSet.MINMAX
    settings = nncf.AdvancedQuantizationParameters(
        activations_range_estimator_params=by_extremes, overflow_fix=nncf.OverflowFix.ENABLE
    )
    samples = nncf.Dataset(list(TENSORS[:, None]))
    model = nncf.quantize(openvino.Core().read_model(f"{name}.onnx"), samples, advanced_parameters=settings)
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    in_floats = steps.input().preprocess().convert_element_type(openvino.Type.f32)
    in_floats.mean([123.675, 116.28, 103.53]).scale([58.395, 57.12, 57.375])
    openvino.save_model(steps.build(), f"{name}.int8.xml")


def ncnn(name):
    shape = ",".join(map(str, TENSORS[:1].shape))
    (folder,) = Path(sys.prefix).glob("lib/*/site-packages/pnnx")
    subprocess.run([folder / "pnnx", f"{name}.onnx", f"inputshape=[{shape}]"], check=True, capture_output=True)


def mnn(name):
    """The command mnnconvert is a wrapper of this, which also installs a package and reports to a server."""
    import _tools

    files = "--modelFile", f"{name}.onnx", "--MNNModel", f"{name}.mnn"
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", *files, "--bizCode", "tests"])


def executorch(name):
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    model, sample = torch_model(name)
    lowered = to_edge_transform_and_lower(torch.export.export(model, (sample,)), partitioner=[XnnpackPartitioner()])
    Path(f"{name}.pte").write_bytes(lowered.to_executorch().buffer)


if __name__ == "__main__":
    folder, formats, *names = sys.argv[1:]
    os.chdir(folder)
    os.environ["PATH"] = f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"  # for ExecuTorch's flatc
    TENSORS = np.load("calibration.npy")
    for format in formats.split(","):
        for name in names:
            globals()[format](name)
