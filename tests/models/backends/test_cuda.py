"""The CUDA back end on the CPU: all of our code and of gsplat's Python, over a stand-in for gsplat's kernels."""

import inspect
import json
import os
import re
import subprocess
import sys
import traceback
import weakref
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import gsplat
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

pytest.importorskip("triton", reason="Triton is built for Linux alone")

from triton.runtime.interpreter import GridExecutor
from triton.runtime.jit import mangle_type

from support import plain_gsplat
from support.backend_suite import CHECKS, NEUTRAL, POSE, STILL, holding, psnr, random_view, scene
from support.walks import TINY, orbit_walk
from walksplat.capture.camera import Camera
from walksplat.models.backends import hardware
from walksplat.models.backends.base import Rates, Step
from walksplat.models.backends.cpu.backend import CpuBackend
from walksplat.models.backends.cuda.backend import CudaBackend
from walksplat.models.backends.cuda.memory import fetch, raises_memory_error
from walksplat.models.backends.trial import disagreements, trial
from walksplat.models.fitting.trainer import Trainer

plain_gsplat.install()
make = partial(CudaBackend, "cpu")
CAMERA = Camera(40, 30, 36)
STEP = Step(0, CAMERA, POSE, NEUTRAL, Rates(0.001, 0.01, 0.01, 0.03, 0.02, 0.005), (0.1, 0.2, 0.3), depth_weight=0.1)


def ready(make=make, degree=2, count=60):
    backend = holding(make, scene(count, degree))
    backend.add_view(0, random_view(CAMERA))
    return backend


def within(function):
    return any(frame.f_code is function.__code__ for frame, _ in traceback.walk_stack(None))


class Watching(TorchDispatchMode):
    """Calls `on_operation` before each of torch's operations that does work, outside the kernels."""

    def __init__(self, on_operation):
        super().__init__()
        self.on_operation = on_operation

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        if not (plain_gsplat.running or operation.is_view or within(GridExecutor.__call__)):
            self.on_operation(operation, arguments)
        return operation(*arguments, **(named or {}))


def allocates(operation):
    return not operation._schema.is_mutable and not within(fetch)  # what that makes is on the host


def full_after(allocations):
    left = iter(range(allocations))

    def allocate(operation, _):
        if allocates(operation) and next(left, None) is None:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")

    return Watching(allocate)


@pytest.mark.parametrize("check", CHECKS)
def test_common_suite(check):
    check(make)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_our_projection_and_harmonics_agree_with_gsplats_reference_functions(degree):
    for seed, camera in enumerate([Camera(70, 50, 30), Camera(40, 60, 120)]):
        ours, theirs = (holding(each, scene(150, degree, seed)).render(camera, POSE) for each in (CpuBackend, make))
        assert psnr(ours.colour, theirs.colour) > 60


def test_adam_follows_the_cpu_when_gaussians_show_in_only_some_steps():
    aside = POSE.copy()
    aside[:3, 3] += POSE[:3, 0]
    start, ends = scene(60, 2), []
    for backend in (ready(), ready(CpuBackend)):
        for i in range(7):
            backend.step(replace(STEP, world_from_camera=aside if i % 3 else POSE, depth_weight=0.1 * (i % 2)))
        ends.append(asdict(backend.snapshot()) | asdict(backend.take_statistics()))
    assert 3 in ends[0]["visits"] and 7 in ends[0]["visits"]
    for name, expected in ends[1].items():
        change = np.abs(expected - getattr(start, name, 0)).mean()
        assert np.abs(ends[0][name] - expected).mean() < 0.03 * change, name


def test_the_stand_in_takes_what_the_real_kernels_take():
    source = Path(gsplat.__file__).parent / "cuda"
    declarations = re.sub(r"//.*", "", (source / "include/Ops.h").read_text())
    kernels = {name: each for name, each in vars(plain_gsplat).items() if hasattr(each, "__wrapped__")}
    assert len(kernels) == 8
    for name, kernel in kernels.items():
        parameters = re.search(rf"\b{name}\((.*?)\);", declarations, re.DOTALL)[1].split(",")
        inspect.signature(kernel).bind(*parameters)
        assert f'"{name}"' in (source / "ext.cpp").read_text()


COMPILE = """
import json, sys, triton
from triton.backends.compiler import GPUTarget
for module, name, types in json.load(sys.stdin):
    kernel = getattr(__import__(module, fromlist=[name]), name)
    signature = dict(zip(kernel.compiled.arg_names, [*types, "constexpr"], strict=True))
    source = triton.compiler.ASTSource(kernel.compiled, signature, {"BLOCK": kernel.block})
    assert triton.compile(source, GPUTarget("cuda", 87, 32)).asm["cubin"]
"""


def test_every_kernel_compiles_for_an_orin(monkeypatch, tmp_path):
    started, start = set(), GridExecutor.__call__

    def note(executor, *arguments):
        started.add((executor.fn.__module__, executor.fn.__name__, tuple(map(mangle_type, arguments[:-1]))))
        start(executor, *arguments)

    monkeypatch.setattr(GridExecutor, "__call__", note)
    ready().step(STEP)
    assert len(started) == 8
    compiling = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", COMPILE], input=json.dumps(list(started)).encode(), env=compiling, check=True)


@pytest.mark.parametrize("depth_weight", [0.0, 0.1])
def test_a_step_asks_the_device_nothing(depth_weight):
    backend, names = ready(degree=3), []

    def note(operation, arguments):
        names.append(operation.overloadpacket.__name__)
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags), operation

    with Watching(note):
        backend.step(replace(STEP, depth_weight=depth_weight))
    assert "cat" in names and not {"_to_copy", "linalg_inv_ex", "lift_fresh_copy"} & set(names)


def test_no_tensor_is_made_without_naming_its_device(monkeypatch):
    """On a GPU such a tensor would lie on the CPU. Here it would be a meta tensor."""

    def check(operation, arguments):
        assert not any(each.is_meta for each in tree_leaves(arguments) if torch.is_tensor(each)), operation

    for name, kernel in vars(plain_gsplat).copy().items():
        if hasattr(kernel, "__wrapped__"):
            monkeypatch.setattr(plain_gsplat, name, lambda *arguments, kernel=kernel: on_the_cpu(kernel, arguments))

    def on_the_cpu(kernel, arguments):
        with torch.device("cpu"):
            return kernel(*arguments)

    with torch.device("meta"), Watching(check):
        assert not disagreements(trial(make), trial(CpuBackend))


@pytest.mark.parametrize("verb", ["step", "append", "duplicate", "add_view"])
def test_wherever_memory_runs_out_the_rows_stay_as_they_were(verb):
    arguments = {
        "step": [STEP],
        "append": [scene(100, 3, seed=1)],
        "duplicate": [np.arange(9)],
        "add_view": [0, random_view(CAMERA, seed=2)],
    }[verb]
    for allocations in range(200):
        backend = ready(count=12)
        before = backend.snapshot()
        try:
            with full_after(allocations):
                getattr(backend, verb)(*arguments)
            break
        except MemoryError:
            np.testing.assert_equal(asdict(backend.snapshot()), asdict(before))
    else:
        pytest.fail("it never succeeded")
    backend.step(STEP)
    assert np.isfinite(backend.snapshot().means).all()


def test_a_scene_can_be_thinned_moved_drawn_and_saved_with_no_memory_left():
    backend, roomy, rows = ready(), ready(), np.array([50, 3, 17, 4, 33, 20])
    for each in (backend, roomy):
        each.step(STEP)
    roomy.keep(rows)
    roomy.update(np.array([4, 1]), scene(2, 1))
    with full_after(0):
        backend.keep(rows)
        backend.update(np.array([4, 1]), scene(2, 1))
        assert len(backend.take_view_gradients()) == 1 and backend.take_statistics().visits.any()
        saved, some, moments = backend.snapshot(), backend.snapshot(np.array([2])), backend.momentum()
        picture, shares = backend.render(CAMERA, POSE).colour, backend.contributions(CAMERA, POSE)
    expected = [roomy.snapshot(), roomy.snapshot(np.array([2])), roomy.momentum()]
    np.testing.assert_equal([asdict(each) for each in (saved, some, moments)], [asdict(each) for each in expected])
    assert psnr(picture, roomy.render(CAMERA, POSE).colour) > 60
    np.testing.assert_allclose(shares, roomy.contributions(CAMERA, POSE), rtol=0.02, atol=1e-5)


@pytest.mark.parametrize(
    "words", ["CUDA error: out of memory", "NVML_SUCCESS == r INTERNAL ASSERT FAILED at Alloc.cpp"]
)
def test_the_memory_error_holds_on_to_no_tensor(words):
    held = []

    @raises_memory_error
    def verb(words):
        held.append(weakref.ref(tensor := torch.zeros(3)))
        raise RuntimeError(f"{words} {len(tensor)}")

    with pytest.raises(MemoryError) as caught:
        verb(words)
    assert caught.value and held[0]() is None
    with pytest.raises(RuntimeError, match="illegal"):
        verb("illegal address")


def test_a_table_that_was_emptied_draws_nothing_and_starts_afresh():
    backend = ready()
    backend.step(STEP)
    backend.keep(np.zeros(0, int))
    backend.step(STEP)
    assert not backend.render(CAMERA, POSE).alpha.any() and not len(backend.take_statistics().visits)
    backend.append(scene(60, 2))
    for each in (backend, fresh := ready()):
        each.step(STEP)
    np.testing.assert_equal(asdict(backend.snapshot()), asdict(fresh.snapshot()))


def test_arrays_are_copied_in_and_out():
    gaussians, view, backend = scene(30, 0), random_view(CAMERA), make()
    backend.append(gaussians)
    backend.add_view(0, view)
    backend.step(replace(STEP, rates=STILL))
    for array in (*vars(gaussians).values(), *vars(backend.snapshot()).values(), view.photo):
        array[:] = 0
    backend.step(replace(STEP, rates=STILL))
    first, second = backend.take_view_gradients()
    assert first.loss == second.loss


def test_a_fit_that_outgrows_the_memory_goes_on_with_a_smaller_scene():
    most = 1200

    class Cramped(CudaBackend):
        def step(self, step):
            with full_after(10) if len(self) > most else nullcontext():
                super().step(step)

    trainer = Trainer(
        replace(hardware.cpu(), make_backend=partial(Cramped, "cpu")), 10**6, lambda each: each.frame.image
    )
    for keyframe in orbit_walk(1, camera=TINY).keyframes(1):
        trainer.add(keyframe, None)
    seeded = len(trainer.population)
    trainer.fit_walking(7)
    assert seeded > most >= len(trainer.backend.snapshot()) == len(trainer.population) > most / 2
    assert trainer.backend.take_statistics().visits.any()
