"""Our stand-in for TensorRT, against its real bindings. They load over empty libraries, as long as nothing is built."""

import ast
import inspect
import json
import re
import subprocess
import sys
from enum import Enum
from pathlib import Path

import pytest

from support import plain_tensorrt
from support.needs import ROOT, lacking, program

EMPTY_LIBRARY = "void getNvOnnxParserVersion(){} void initLibNvInferPlugins(){} void getPluginRegistry(){}"
EMPTY_LIBRARY += " void getBuilderPluginRegistry(){}"
DESCRIBE = """
import functools, json, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
import tensorrt_bindings as trt
trt.Logger(trt.Logger.ERROR), trt.Dims((1, 3, 14, 14)), int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
print(json.dumps({name: functools.reduce(getattr, name.split("."), trt).__doc__ for name in sys.argv[1:]}))
"""


def offered():
    """Every public name of the stand-in."""
    found = {"nptype": plain_tensorrt.nptype, "__version__": plain_tensorrt.__version__}
    for name, kind in inspect.getmembers(plain_tensorrt, inspect.isclass):
        if kind.__module__ == plain_tensorrt.__name__:
            members = kind.__members__ if issubclass(kind, Enum) else vars(kind)
            found |= {f"{name}.{key}": value for key, value in members.items() if key == "__init__" or key[0] != "_"}
    return found


@pytest.mark.parametrize("version", [10, 11])
def test_every_name_and_parameter_is_in_the_real_bindings(version, tmp_path):
    bindings = Path(sys.prefix, f"tensorrt-{version}")
    if not bindings.is_dir():
        lacking(f"pip install --no-deps --target {bindings} 'tensorrt-cu13-bindings=={version}.*'")
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        command = [program("cc"), "-shared", "-xc", "-", "-o", tmp_path / f"lib{name}.so.{version}"]
        subprocess.run(command, input=EMPTY_LIBRARY, text=True, check=True)
    ours, environment = offered(), {"PYTHONPATH": str(bindings), "LD_LIBRARY_PATH": str(tmp_path)}
    described = subprocess.run([sys.executable, "-c", DESCRIBE, *ours], env=environment, capture_output=True, text=True)
    assert described.returncode == 0, described.stderr

    for name, documentation in json.loads(described.stdout).items():
        if "." in name and inspect.isfunction(ours[name]):
            signatures = re.findall(rf"{name.split('.')[1]}\((self: .*)\) -> ", documentation)
            required = [re.findall(r"(?:^|, )(\w+): [^,=]+(?=,|$)", signature) for signature in signatures]
            every = [re.findall(r"(?:^|, )(\w+): ", signature) for signature in signatures]
            assert list(inspect.signature(ours[name]).parameters) in required + every, name


def test_lines_that_no_test_reaches_use_only_those_names_too():
    known = {part for name in offered() for part in name.split(".")}
    owners = re.compile(r"(trt|builder|network|parser|profile|config|engine|self\._(runtime|context))\b")
    tree = ast.parse((ROOT / "models/depth/engine.py").read_text())
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if owners.match(ast.unparse(node.value))}
    assert "execute_async_v3" in used and used <= known
