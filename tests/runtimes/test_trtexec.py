"""Files laid out as each version of trtexec writes them."""

import numpy as np
import pytest

import consistent_preproc as cp
from consistent_preproc.runtimes.trtexec import read_trtexec

FINAL = b"Final shape is %s reported by the output allocator.\n"
EVERY_BYTE = b", ".join(bytes([byte]) for byte in range(256))


def exported(path, *entries):
    entry = b'  { "name" : "%s"\n  , "dimensions" : "%s"\n  , "values" : [ %s ]\n  }\n'
    path.write_bytes(b"[\n" + b",".join(entry % fields for fields in entries) + b"]\n")
    return path


@pytest.mark.parametrize(
    ("dimensions", "values", "expected"),
    [
        (b"1x2", b"1.5, -2e-05", [[1.5, -2e-05]]),
        (b"3", b"-nan, inf, -inf", [np.nan, np.inf, -np.inf]),
        (b"", b"3", 3),
        (b"-1x2", FINAL % b"2x2" + b"1, 2, 3, 4", [[1, 2], [3, 4]]),
        (b"-1x4", FINAL % b"0x4", np.zeros((0, 4))),
        (b"16x16", EVERY_BYTE, np.arange(256).reshape(16, 16)),
        (b"2", b"], \n", [93, 10]),
    ],
    ids=["numbers", "not finite", "scalar", "data-dependent", "empty", "characters", "a bracket"],
)
def test_values(dimensions, values, expected, tmp_path):
    outputs = read_trtexec(exported(tmp_path / "case.json", (b"y", dimensions, values), (b"Y", b"1", b"7")))
    np.testing.assert_array_equal(outputs["y"], expected)
    assert outputs["y"].shape == np.shape(expected) and outputs["Y"].tolist() == [7]


@pytest.mark.parametrize(("dimensions", "values"), [(b"1x3", b"1.5, 2.5"), (b"-1x2", b"1.5, 2.5"), (b"two", b"1, 2")])
def test_values_that_do_not_fit_their_dimensions(dimensions, values, tmp_path):
    with pytest.raises(cp.InputError, match="y does not have the values of its dimensions"):
        read_trtexec(exported(tmp_path / "case.json", (b"y", dimensions, values)))
