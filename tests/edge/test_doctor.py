import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from support.nets import net_bytes
from walksplat.capture.errors import UserError
from walksplat.capture.sources.live import peer  # noqa: F401  it sets the size of UDP buffers
from walksplat.edge.cli.main import app
from walksplat.models.backends import hardware
from walksplat.models.backends.cuda import toolchain


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def doctor(model="none", *flags):
    return CliRunner().invoke(app, ["doctor", "--depth-model", str(model), *flags])


def test_a_machine_without_a_gpu_is_healthy(tmp_path):
    (model := tmp_path / "net.onnx").write_bytes(net_bytes())
    result = doctor(model)
    assert result.exit_code == 0, result.output
    assert "No NVIDIA GPU" in result.output and "on ONNX Runtime on the CPU" in result.output


def test_asking_for_cuda_there_is_an_error():
    error = doctor("none", "--device", "cuda").exception
    assert isinstance(error, UserError) and "needs an NVIDIA GPU" in str(error)


def test_every_fault_is_named_in_one_run(monkeypatch):
    monkeypatch.setattr(hardware, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(toolchain, "problems", lambda: iter(["No driver.", "No nvcc."]))
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    result = doctor("missing.onnx")
    faults = [line for line in result.output.splitlines() if line.startswith("fault")]
    assert result.exit_code == 1
    for line, cause in zip(faults, ["No driver", "No nvcc", "missing.onnx", "pi_heif"], strict=True):
        assert cause in line


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse a buffer that is too large")
def test_a_small_udp_buffer_is_advice_with_its_command(monkeypatch):
    monkeypatch.setattr(socket.socket, "getsockopt", lambda *_: 2 * 212992)
    result = doctor()
    assert result.exit_code == 0 and "212 kB" in result.output and "net.core.rmem_max=4000000" in result.output


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from walksplat.edge.cli.main import app; app(['doctor', '--help'], standalone_mode=False);"
        "assert not {'torch', 'numba', 'onnxruntime'} & set(sys.modules)"
    )
    assert b"--device" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
