"""TensorRT with no GPU: a stand-in on the emulated one, which is held to the names in NVIDIA's own bindings."""

import ast
import json
import re
import sys

import pytest
from helpers import GOLDEN, ROOT, SUPPORT, environment, run
from marks import runs_host_programs

STAND_IN = ROOT / "tests/gpu/stand_in"
pytestmark = runs_host_programs

DOCSTRINGS = """
import json, operator, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import tensorrt_bindings as trt
print(json.dumps({name: str(operator.attrgetter(name)(trt).__doc__) for name in sys.argv[1:]}))
"""


def test_engines_on_the_emulated_gpu(tmp_path):
    command = ROOT / "scripts/emulate-gpu", sys.executable, SUPPORT / "engine_properties.py", GOLDEN / "tiny-classifier"
    assert "engines pass on TensorRT stand-in" in run(*command, cwd=tmp_path, env={"PYTHONPATH": str(STAND_IN)})


def names_of_the_stand_in():
    """With the arguments of each function. An engine and a context are never made by their users."""
    names = {"DataType.FLOAT": None, "DataType.HALF": None, "DataType.UINT8": None, "Logger.ERROR": None}
    names |= dict.fromkeys(["TensorIOMode.INPUT", "TensorFormat.LINEAR", "TensorLocation.DEVICE", "DataType.name"])
    for node in ast.parse((STAND_IN / "tensorrt.py").read_text()).body:
        members = [(f"{node.name}.", each) for each in node.body] if isinstance(node, ast.ClassDef) else [("", node)]
        for owner, function in members:
            if isinstance(function, ast.FunctionDef) and not (owner.startswith("I") and function.name == "__init__"):
                names[owner + function.name] = None if function.decorator_list else [a.arg for a in function.args.args]
    return names


@pytest.mark.slow
@pytest.mark.parametrize("version", [8, 11])
def test_the_stand_in_has_tensorrts_own_signatures(version, tmp_path):
    """The bindings load against empty libraries, and pybind11 writes each signature into its docstring."""
    folder, names = environment(f"tensorrt-{version}"), names_of_the_stand_in()
    (bindings,) = folder.parent.glob("lib/*/site-packages/tensorrt_bindings/tensorrt.so")
    symbols = re.findall(r" U ((?:create|get|init|_ZN\d+nv)\w+)\n", run("nm", "-D", "--undefined-only", bindings))
    (tmp_path / "empty.c").write_text("".join(f"void *{name}(void) {{ return 0; }}\n" for name in symbols))
    for library in re.findall(r"\[(libnv[\w.]+)\]", run("readelf", "-d", bindings)):
        run("cc", "-shared", "-fPIC", "empty.c", "-o", library, cwd=tmp_path)
    docstrings = json.loads(run(folder / "python", "-c", DOCSTRINGS, *names, env={"LD_LIBRARY_PATH": str(tmp_path)}))
    assert len(names) > 20
    for name, arguments in names.items():
        signatures = re.findall(rf"^(?:\d\. )?{name.rpartition('.')[2]}\((.*)\) ->", docstrings[name], re.MULTILINE)
        signatures = [re.sub("<.*?>", "default", text) for text in signatures]
        required = [re.findall(r"(\w+): [^=,]+(?:,|$)", text) for text in signatures]
        assert arguments is None or arguments in required + [re.findall(r"(\w+): ", text) for text in signatures], name
