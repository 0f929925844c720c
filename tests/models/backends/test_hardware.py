"""Finding a GPU, and saying what keeps it from being used."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils import cpp_extension

from walksplat.capture.errors import UserError
from walksplat.models.backends import hardware
from walksplat.models.backends.cuda import toolchain

GIGABYTE = 1 << 30
CARD = "sys/bus/pci/devices/0000:01:00.0/"


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({}, False),
        ({CARD + "vendor": "0x10de\n", CARD + "class": "0x030200\n"}, True),
        ({CARD + "vendor": "0x10de\n", CARD + "class": "0x040300\n"}, False),  # sound
        ({CARD + "vendor": "0x8086\n", CARD + "class": "0x030000\n"}, False),
        ({"etc/nv_tegra_release": ""}, True),
        ({"dev/nvidiactl": ""}, True),
    ],
)
def test_a_gpu_is_found_with_or_without_its_driver_unless_it_is_hidden(files, found, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert hardware.has_nvidia_gpu(tmp_path) is found
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not hardware.has_nvidia_gpu(tmp_path)


@pytest.fixture
def box(monkeypatch, tmp_path):
    """A sound machine with a Jetson's memory, as far as torch tells. Tests then break one thing."""

    def start(*_, device):
        if box.driver_error:
            raise RuntimeError(box.driver_error)
        return torch.zeros(1)

    gpu = SimpleNamespace(name="Orin", is_integrated=1, total_memory=int(7.4 * GIGABYTE), major=8, minor=7)
    box = SimpleNamespace(driver_error=None, nvcc=tmp_path / "bin/nvcc", gpu=gpu, ceilings=[])
    box.nvcc.parent.mkdir()
    box.nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 13.2, V13.2.51'")
    box.nvcc.chmod(0o755)
    monkeypatch.setattr(os, "environ", os.environ | {"TORCH_EXTENSIONS_DIR": str(tmp_path), "CXX": sys.executable})
    monkeypatch.delitem(sys.modules, "gsplat.csrc", raising=False)
    monkeypatch.setattr(toolchain, "_JETSON_RELEASE", tmp_path / "nv_tegra_release")
    monkeypatch.setattr(toolchain, "import_module", lambda name: None)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch, "ones", start)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GTX 1080")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (22 * GIGABYTE, 24 * GIGABYTE))
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", box.ceilings.append)
    return box


def test_budgets_follow_the_memory_and_leave_a_jetsons_cpu_most_of_it(box):
    orin = hardware.cuda(print)
    box.gpu.is_integrated = 0
    desktop = hardware.cuda(print)
    assert (orin.live_size, orin.max_splats, box.ceilings) == (960, 1_000_000, [0.4])
    assert (desktop.live_size, desktop.max_splats) == (1280, 3_000_000) and desktop.view_bytes > orin.view_bytes
    assert hardware.sized_gpu("busy", None, 0.1 * GIGABYTE, integrated=False).max_splats > 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no extra", r"no gsplat.*pip install 'walksplat\[gpu\]'"),
        ("cpu torch", "without CUDA.*--force-reinstall torch"),
        ("Found no NVIDIA driver on your system", "Found no NVIDIA driver.*ubuntu-drivers"),
        ("CUDA error: no kernel image is available", "no code for the GTX 1080"),
        ("no nvcc", "nvcc is missing.*cuda-toolkit-13 .the newest"),
        ("old Triton on a Thor", "Triton 3.6.0 cannot compile for a Thor"),
        ("no nvcc on a Jetson", "nvcc is missing.*nvidia-jetpack$"),
        ("old nvcc", "of CUDA 12, but torch is built for CUDA 13"),
        ("no compiler", r"install g\+\+"),
    ],
)
def test_each_fault_is_named_with_its_command(box, fault, words, monkeypatch):
    if fault == "no extra":
        monkeypatch.setitem(sys.modules, "gsplat", None)
    elif fault == "cpu torch":
        monkeypatch.setattr(torch.version, "cuda", None)
    elif fault.startswith("no nvcc"):
        box.nvcc.rename(toolchain._JETSON_RELEASE if "Jetson" in fault else box.nvcc.with_name("gone"))
    elif fault == "old nvcc":
        box.nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.0, V12.0.140'")
    elif fault == "old Triton on a Thor":
        box.gpu.major, box.gpu.minor = 11, 0
        monkeypatch.setattr(toolchain, "version", lambda _: "3.6.0")
    elif fault == "no compiler":
        os.environ["CXX"] = "no-such-compiler"
    else:
        box.driver_error = fault
    with pytest.raises(UserError, match=words):
        hardware.cuda(print)


def test_a_toolkit_that_clashes_with_glibc_is_told_to_give_way_to_the_newest(box, monkeypatch):
    def compile_kernels(_):
        raise RuntimeError('mathcalls.h(206): error: exception specification is incompatible with that of "rsqrt"')

    monkeypatch.setattr(toolchain, "import_module", compile_kernels)
    with pytest.raises(UserError, match=r"too old for the system's C library.*cuda-toolkit-13 "):
        hardware.cuda(print)


def test_a_failed_compile_gives_its_first_error_and_keeps_the_log(box, monkeypatch, tmp_path):
    def compile_kernels(_):
        assert "TORCH_CUDA_ARCH_LIST" not in os.environ and toolchain.shutil.which("ninja", path=os.environ["PATH"])
        raise RuntimeError("Error building extension:\n[1/30] nvcc\nhost_config.h:1: error: unsupported GNU version\n")

    os.environ |= {"PATH": str(tmp_path), "TORCH_CUDA_ARCH_LIST": "7.5 8.0 9.0"}
    monkeypatch.setattr(toolchain, "import_module", compile_kernels)
    with pytest.raises(UserError, match="did not compile: unsupported GNU version"):
        hardware.cuda(print)
    assert "[1/30]" in (tmp_path / "walksplat.log").read_text()
