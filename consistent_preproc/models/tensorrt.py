"""What JetPack 5 can load, by the operator table of TensorRT 8.5's ONNX parser. Not tried on TensorRT itself."""

from __future__ import annotations

from .onnxfile import ModelInfo

_NEWEST_OPSET, _NEWEST_IR_VERSION = 17, 8
_UNSUPPORTED = """
    Bernoulli BitShift BlackmanWindow Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear
    HammingWindow HannWindow Hardmax IsInf LayerNormalization MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement QLinearConv QLinearMatMul
    STFT SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
    SoftmaxCrossEntropyLoss SplitToSequence StringNormalizer TfIdfVectorizer Unique
"""
_AFTER_OPSET_17 = """
    AffineGrid Attention BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im DeformConv Gelu
    GroupNormalization Mish RMSNormalization RotaryEmbedding Swish
"""


def jetpack_5_notes(info: ModelInfo) -> list[str]:
    notes = []
    if info.opset > _NEWEST_OPSET or info.ir_version > _NEWEST_IR_VERSION:
        notes.append(
            f"JetPack 5 won't load this model: it has opset {info.opset} and IR version {info.ir_version}, "
            f"and JetPack 5 takes up to opset {_NEWEST_OPSET} and IR version {_NEWEST_IR_VERSION}."
        )
    unsupported = {*_UNSUPPORTED.split(), *_AFTER_OPSET_17.split()}
    if lacking := sorted(name for name in info.operators if name in unsupported or "." in name):
        notes.append(f"TensorRT 8.5 (JetPack 5) lacks these operators of the model: {', '.join(lacking)}.")
    return notes
