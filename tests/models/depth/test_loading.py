"""Which runtime gets the net, with a stand-in for TensorRT. ONNX Runtime is the real one, and finds no CUDA."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from support import plain_tensorrt
from support.nets import net_bytes
from walksplat.capture.errors import UserError
from walksplat.models.backends import hardware
from walksplat.models.depth import loading
from walksplat.models.depth.engine_store import forget_failures
from walksplat.models.depth.loading import load_net
from walksplat.models.depth.model_file import FULL_PRECISION, HALF_PRECISION
from walksplat.models.depth.runtime import FixedShapes

GPU = replace(hardware.cpu(), is_gpu=True, depth_side=84)
WRONG = net_bytes(gain=1.03)

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="expects ONNX Runtime to find no CUDA")


@pytest.fixture
def box(monkeypatch, tmp_path):
    """Its `plan` turns a model into what the builder gives for it."""
    files = {FULL_PRECISION: tmp_path / "full.onnx", HALF_PRECISION: tmp_path / "half.onnx"}
    gpu = SimpleNamespace(name="Orin", major=8, minor=7, multi_processor_count=8)
    box = SimpleNamespace(builds=0, plan=lambda model: model, files=files, gpu=gpu, cache=tmp_path / "cache")
    for name, path in files.items():
        path.write_bytes(net_bytes(half=name == HALF_PRECISION))
    real_build = plain_tensorrt.Builder.build_serialized_network

    def build(*arguments):
        box.builds += 1
        return box.plan(bytes(real_build(*arguments)))

    monkeypatch.setenv("XDG_CACHE_HOME", str(box.cache))
    monkeypatch.setitem(sys.modules, "tensorrt", plain_tensorrt)
    monkeypatch.setattr(plain_tensorrt.Builder, "build_serialized_network", build)
    monkeypatch.setattr("walksplat.models.depth.engine._DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "Stream", lambda: SimpleNamespace(cuda_stream=1))
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    monkeypatch.setattr(loading, "find_model", lambda name, _, file=FULL_PRECISION: files[file])
    return box


def load():
    return load_net("some/net", GPU, lambda _: None)


def test_an_fp16_engine_is_built_once_and_sees_what_the_cpu_sees(box):
    loaded, again = load(), load()
    assert loaded.runtime == again.runtime == "TensorRT 10.0.0 (fp16)" and not loaded.passed_over
    for height, width in ((90, 160), (160, 120), (100, 100)):
        picture = np.broadcast_to(np.linspace(0, 255, width).astype(np.uint8)[:, None], (height, width, 3)).copy()
        found, expected = (each.net.inverse_depth(picture) for each in (again, load_net("", hardware.cpu(), print)))
        assert found.shape == ((84, 56) if height > width else (56, 84))
        np.testing.assert_allclose(np.quantile(found, [0.1, 0.9]), np.quantile(expected, [0.1, 0.9]), atol=0.02)
        assert (np.diff(found, axis=1) >= 0).all()
    assert box.builds == 2  # wide and tall, and none for a picture


@pytest.mark.parametrize("change", ["model", "version", "gpu", "shape", "damage"])
def test_an_engine_is_built_again_when_it_no_longer_fits(box, change, monkeypatch):
    load()
    if change == "model":
        box.files[FULL_PRECISION].write_bytes(net_bytes(gain=1.001))
    elif change == "version":
        monkeypatch.setattr("walksplat.models.depth.engine.VERSION", "11.0.0")
    elif change == "gpu":
        box.gpu.name = "Thor"
    elif change == "damage":
        for plan in box.cache.rglob("*.plan"):
            plan.write_bytes(WRONG)
    loaded = load_net("some/net", replace(GPU, depth_side=126 if change == "shape" else 84), print)
    assert loaded.runtime.startswith("TensorRT") and box.builds == 4


@pytest.mark.parametrize("half", [WRONG, b"rubbish"], ids=["wrong", "unreadable"])
def test_a_bad_fp16_file_gives_way_to_the_full_one(box, half):
    box.files[HALF_PRECISION].write_bytes(half)
    assert load().runtime == load().runtime == "TensorRT 10.0.0 (the file's precision)"


@pytest.mark.parametrize(
    ("plan", "reason"),
    [(WRONG, "differs from ONNX Runtime by 3.0%"), (net_bytes(gain="nan"), "by nan%"), (None, "gave up")],
    ids=["wrong", "nan", "none"],
)
def test_a_bad_engine_is_rejected_with_the_reason_until_the_doctor_tries_again(box, plan, reason):
    box.plan = lambda _: plan
    for _ in range(2):
        loaded = load()
        assert loaded.runtime == "ONNX Runtime on the CPU" and box.builds == 2
        assert reason in loaded.passed_over[0] and "CUDA" in loaded.passed_over[1]
    box.plan = lambda model: model
    forget_failures()
    assert load().runtime.startswith("TensorRT")


def test_a_build_that_ends_the_process_is_not_repeated_but_an_interrupted_one_is(box):
    left_on_disk = {}

    def interrupt(_):
        left_on_disk.update({path: path.read_bytes() for path in box.cache.rglob("*.json")})
        raise KeyboardInterrupt

    box.plan = interrupt
    with pytest.raises(KeyboardInterrupt):
        load()
    assert not list(box.cache.rglob("*.json"))
    for path, content in left_on_disk.items():
        path.write_bytes(content)
    assert "ended the process" in load().passed_over[0] and box.builds == 1


def test_without_tensorrt_the_command_that_installs_it_is_given(box, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert "pip install 'walksplat[gpu]'" in load().passed_over[0]


def test_a_model_that_runs_nowhere_is_an_error_and_is_not_held_against_tensorrt(box):
    box.files[FULL_PRECISION].write_bytes(b"rubbish")
    with pytest.raises(UserError, match="some/net does not run"):
        load()
    assert not list(box.cache.rglob("*.json"))


def test_every_picture_gets_one_of_the_two_shapes_that_were_warmed_up():
    shapes, random = [], np.random.default_rng(0)
    runner = FixedShapes(lambda _: lambda pixels: shapes.append(pixels.shape), 518)
    assert shapes == [(1, 3, 350, 518), (1, 3, 518, 350)]
    for size in random.integers(1, 38, (10, 2)) * 14:
        runner(np.zeros((1, 3, *size)))
    assert len(set(shapes)) == 2
