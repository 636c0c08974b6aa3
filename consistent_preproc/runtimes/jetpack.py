"""What JetPack 5's TensorRT 8.5 won't run, by its parser's source and not by trial."""

from __future__ import annotations

_NEWEST_OPSET = 17
_UNSUPPORTED = """
    Bernoulli BitShift BlackmanWindow CastLike Compress ConcatFromSequence ConvInteger DFT Det DynamicQuantizeLinear
    HammingWindow HannWindow Hardmax IsInf LayerNormalization MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
    Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement QLinearConv QLinearMatMul
    STFT SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SequenceMap
    SoftmaxCrossEntropyLoss SplitToSequence StringNormalizer TfIdfVectorizer Unique
"""
_AFTER_OPSET_17 = """
    AffineGrid Attention BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im DeformConv Gelu
    GroupNormalization Mish RMSNormalization RotaryEmbedding Swish
"""
# From opset 18 these take their axes as an input. The parser looks for an attribute, and without one reduces them all.
_AXES_IGNORED = "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd"


def jetpack_5_notes(opset: int, operators: set[str]) -> list[str]:
    notes = []
    if opset > _NEWEST_OPSET:
        misread = ", ".join(name for name in _AXES_IGNORED if name in operators)
        harm = f"ignores the axes of its {misread}, and so gives wrong results" if misread else "may misread it"
        notes.append(
            f"TensorRT 8.5 (JetPack 5) knows opsets up to {_NEWEST_OPSET}. It does not refuse this model's opset "
            f"{opset}, but {harm}. Export it at opset {_NEWEST_OPSET}, or check the engine with --outputs."
        )
    unsupported = {*_UNSUPPORTED.split(), *_AFTER_OPSET_17.split()}
    if lacking := sorted(name for name in operators if name in unsupported or "." in name):
        notes.append(f"TensorRT 8.5 (JetPack 5) lacks these operators of the model: {', '.join(lacking)}.")
    return notes
