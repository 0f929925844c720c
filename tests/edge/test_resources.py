"""Choosing the device, and being ready before the first frame."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

pytest.importorskip("triton", reason="Triton is built for Linux alone")

from support import plain_gsplat
from support.nets import mock_hub
from support.walks import TINY, orbit_walk
from walksplat.capture.errors import UserError
from walksplat.edge.events import Notice
from walksplat.edge.scanning.resources import prepare
from walksplat.edge.settings import Device, Settings
from walksplat.models.backends import hardware
from walksplat.models.backends.cuda.backend import CudaBackend

plain_gsplat.install()
NO_NET = Settings(depth_model="none")
SCAN_AND_EXPORT = """
import gc, sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from walksplat.edge.scanning.refining import refine
from walksplat.edge.events import Preview
from walksplat.edge.settings import Quality, Settings
from walksplat.edge.store.folder import ScanFolder
from walksplat.edge.scanning.resources import prepare
from walksplat.export.mesh.open import OpenSurface
from walksplat.export.stream.encoder import StreamEncoder

def loaded():
    kernels = [each for each in gc.get_objects() if type(each) in Dispatcher.__subclasses__()]
    return {(each.__name__, signature) for each in kernels for signature in each.signatures}

def listen(event):
    if isinstance(event, Preview):
        encoder.update(event.ids, event.gaussians, event.camera, event.path, event.up, now=len(event.path))

toolkit = prepare(Settings(Quality.FAST, max_size=128, max_splats=1500), print)
before, encoder = loaded(), StreamEncoder()
folder = ScanFolder.create(Path(sys.argv[2]), toolkit.settings)
folder.footage.remember(Path(sys.argv[1]))
refine(folder, toolkit, listen, previews=True)
segment = folder.load().segments[0]
small = [type(each)(**vars(each) | {"camera": each.camera.resized(32, 24)}) for each in segment.keyframes]
OpenSurface(segment.gaussians, small).textured()
assert before and loaded() == before, loaded() - before
assert "torch" not in sys.modules
"""


class Dim(CudaBackend):
    def render(self, *view):
        render = super().render(*view)
        return replace(render, colour=0.9 * render.colour)


class Crashing(CudaBackend):
    def step(self, step):
        raise RuntimeError("CUDA error: an illegal memory access\nwas encountered")


def pretend_gpu(monkeypatch, backend):
    def cuda(_):
        if not backend:
            raise UserError("nvcc is missing. To mend it: sudo apt install it")
        return hardware.sized_gpu("Pretend", partial(backend, "cpu"), 8 << 30, integrated=False)

    monkeypatch.setattr(hardware, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(hardware, "cuda", cuda)


def notices_of(settings):
    events = []
    return prepare(settings, events.append), [event.text for event in events if isinstance(event, Notice)]


def test_a_gpu_that_works_is_used_unless_the_cpu_is_asked_for(monkeypatch):
    pretend_gpu(monkeypatch, CudaBackend)
    resources, notices = notices_of(NO_NET)
    assert notices == ["Fitting on cuda (Pretend)."] and not resources.warnings and resources.live_size == 1280
    resources, notices = notices_of(replace(NO_NET, device=Device.CPU))
    assert not notices and not resources.hardware.is_gpu


@pytest.mark.parametrize(
    ("backend", "reason"), [(None, "sudo apt install"), (Dim, "wrong picture"), (Crashing, "access was encountered")]
)
def test_a_gpu_that_fails_is_a_warning_if_found_and_an_error_if_asked_for(monkeypatch, backend, reason):
    pretend_gpu(monkeypatch, backend)
    resources, notices = notices_of(NO_NET)
    assert not resources.hardware.is_gpu and notices == resources.warnings and reason in notices[0]
    with pytest.raises(UserError, match=reason):
        prepare(replace(NO_NET, device=Device.CUDA), print)


def test_a_cpu_scan_compiles_nothing_late_imports_no_torch_and_records_the_missing_net(tmp_path):
    orbit_walk(16, 24, camera=TINY).write_video(tmp_path / "walk.mp4")
    with mock_hub({}) as (address, _):
        settings = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-c", SCAN_AND_EXPORT, tmp_path / "walk.mp4", tmp_path / "scan"]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    record = json.loads((tmp_path / "scan/scan.json").read_text())
    assert record["depth_model"] == "none" and record["device"].startswith("cpu")
    assert result.stdout.count("answered 404") == sum("answered 404" in line for line in record["warnings"]) == 1
