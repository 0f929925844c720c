import os
import subprocess
import sys
from dataclasses import asdict, replace

import numba
import numpy as np
import pytest

from support.backend_suite import CHECKS, NEUTRAL, POSE, holding, random_view, scene
from walksplat.capture.camera import Camera
from walksplat.models.backends.base import Rates, Step
from walksplat.models.backends.cpu.backend import CpuBackend


@pytest.mark.parametrize("check", CHECKS)
def test_common_suite(check):
    check(CpuBackend)


def fitted(gaussians):
    camera, backend = Camera(150, 140, 120), holding(CpuBackend, gaussians)
    backend.add_view(0, random_view(camera))
    for _ in range(5):
        backend.step(Step(0, camera, POSE, NEUTRAL, Rates(*[0.01] * 6), depth_weight=0.1))
    return backend.snapshot()


def test_results_do_not_depend_on_the_number_of_threads():
    threads, together = numba.get_num_threads(), fitted(scene(3000, 1))
    numba.set_num_threads(1)
    try:
        np.testing.assert_equal(asdict(fitted(scene(3000, 1))), asdict(together))
    finally:
        numba.set_num_threads(threads)


@pytest.mark.parametrize("field", ["means", "log_scales", "quaternions", "opacity_logits"])
def test_wild_values_never_reach_outside_the_buffers(field):
    gaussians = scene(200, 0)
    wild = getattr(gaussians, field).copy()
    wild.flat[::7] = np.resize([np.nan, np.inf, -np.inf, 1e30, -1e30, 0, 50], len(wild.flat[::7]))
    assert len(fitted(replace(gaussians, **{field: wild}))) == 200


def test_idle_threads_do_not_spin():
    program = "import numba, walksplat.models.backends.cpu.backend; numba.get_num_threads()"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    environment["OMP_DISPLAY_ENV"] = "VERBOSE"
    said = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    if "GOMP_SPINCOUNT" not in said.stderr:
        pytest.skip("Numba does not use GNU OpenMP here")
    assert "GOMP_SPINCOUNT = '0'" in said.stderr
