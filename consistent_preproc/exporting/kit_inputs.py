"""A model's other inputs as the C kit's preproc_spec_inputs."""

from __future__ import annotations

from typing import Mapping, get_args

from ..adapters import OtherInput
from ..adapters.other_inputs import InputType
from ..errors import UnsupportedError
from ..runtimes import Port
from .kit_cases import braced, c_array, c_string, wrapped


def inputs_source(ports: Mapping[OtherInput, Port]) -> str:
    arrays, entries = "", []
    for number, (other, port) in enumerate(ports.items()):
        if port.dtype not in get_args(InputType) or port.quantization:
            advice = f"convert the model so that it is one of {', '.join(get_args(InputType))}, with no scale"
            raise UnsupportedError(f"the kit can't give the input {port.name} as {port}", advice)
        values = "NULL"
        if other.values:
            values = f"input_{number}"
            numbers = wrapped(", ".join(float(value).hex() for value in other.values))
            arrays += f"\nstatic const double {values}[] = {{\n{numbers}\n}};\n"
        kind, dtype = f"CP_INPUT_{(other.kind or 'constant').upper()}", f"CP_TYPE_{port.dtype.upper()}"
        entries.append(braced([c_string(port.name), kind, dtype, len(other.values or ()), values]))
    table = c_array("cp_input", "preproc_spec_inputs", entries or ["{0} /* unused: C has no empty arrays */"])
    return arrays + table.replace("static ", "", 1)
