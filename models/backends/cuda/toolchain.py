"""What the GPU path needs of a machine, and the command that mends each lack. gsplat compiles itself on first use."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from ....capture.errors import UserError
from ...messages import brief

GSPLAT_VERSION = "1.5.3"
_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_THOR = 11, 0  # its compute capability
_GLIBC_CLASH = "exception specification is incompatible"
_COMPILER_BYTES = 3 << 30  # one job's peak


def mend(elsewhere: str, on_jetson: str = "deploy/install-jetson.sh") -> str:
    return f"To mend it: {on_jetson if _JETSON_RELEASE.exists() else elsewhere}"


def mend_by_pip(arguments: str = "'walksplat[gpu]'") -> str:
    return mend(f"{shlex.quote(sys.executable)} -m pip install {arguments}")


def problems() -> Iterator[str]:
    """Each is a sentence and a command. The first is the one to mend first."""
    if missing := [name for name in ("torch", "triton", "gsplat") if not find_spec(name)]:
        yield f"The gpu extra is not installed (no {' or '.join(missing)}). {mend_by_pip()}"
        return
    try:
        import gsplat
        import torch
    except (ImportError, OSError) as error:
        yield f"torch or gsplat does not load: {brief(error)}. {mend_by_pip('--force-reinstall torch gsplat')}"
        return
    if not torch.version.cuda:
        yield f"This torch ({torch.__version__}) was built without CUDA. {mend_by_pip('--force-reinstall torch')}"
        return
    if gsplat.__version__.split("+")[0] != GSPLAT_VERSION:
        yield f"gsplat is {gsplat.__version__}, not {GSPLAT_VERSION}. {mend_by_pip()}"
    yield from list(_driver_problems()) or _triton_problems()
    if not find_spec("gsplat.csrc"):  # which a wheel that is already compiled has
        yield from _nvcc_problems(torch.version.cuda)
    yield from _compiler_problems()


def _driver_problems() -> Iterator[str]:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # on an Orin it warns of a GPU that it runs on all the same
            torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        if "no kernel image" in str(error):
            command = "install a torch that was built for it (see pytorch.org), and the nvcc of that build"
            yield f"This torch has no code for the {torch.cuda.get_device_name()}. {mend(command)}"
        elif "out of memory" in str(error):
            yield f"Other programs hold all the GPU's memory. {mend('end some; nvidia-smi lists them', 'end some')}"
        else:
            command = "sudo ubuntu-drivers install, then reboot (a container needs --gpus all)"
            on_jetson = "sudo usermod -aG video,render $USER, then log in again"
            yield f"The driver does not start CUDA {torch.version.cuda}: {brief(error)}. {mend(command, on_jetson)}"


def _triton_problems() -> Iterator[str]:
    import torch

    gpu, found = torch.cuda.get_device_properties(0), version("triton")
    if (gpu.major, gpu.minor) == _THOR and found.startswith("3.6."):
        yield f"Triton {found} cannot compile for a Thor, and 3.7 can. {mend_by_pip()}"


def _mend_toolkit(major: str) -> str:
    """The newest, not torch's own: those before 13.2 do not compile against glibc 2.42 (Ubuntu 25.10) or later."""
    newest = f"sudo apt install cuda-toolkit-{major} (the newest {major}.x in NVIDIA's repository)"
    return mend(f"{newest}; export CUDA_HOME=/usr/local/cuda-{major}", "sudo apt install nvidia-jetpack")


def _nvcc_problems(cuda_version: str) -> Iterator[str]:
    from torch.utils.cpp_extension import CUDA_HOME

    major = cuda_version.split(".")[0]
    install = _mend_toolkit(major)
    if not CUDA_HOME or not (nvcc := shutil.which(Path(CUDA_HOME, "bin", "nvcc"))):
        yield f"nvcc is missing, and gsplat needs it to compile its kernels. {install}"
    else:
        said = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
        if (found := re.findall(r"release (\d+)", said)) and found != [major]:
            yield f"{nvcc} is of CUDA {found[0]}, but torch is built for CUDA {major}. {install}"


def _compiler_problems() -> Iterator[str]:
    """Triton builds its launchers with these, so even a gsplat that is already compiled does not spare them."""
    if not shutil.which(os.environ.get("CXX", "c++")):
        yield "There is no C++ compiler for the GPU's kernels. To mend it: sudo apt install g++"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        package = f"python{sysconfig.get_python_version()}-dev"
        yield f"Python's headers are missing, and the GPU's kernels need them. To mend it: sudo apt install {package}"


def load_kernels() -> None:
    """Compiles them if need be, for the GPUs in this machine alone."""
    from torch.utils.cpp_extension import get_default_build_root

    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    os.environ.setdefault("MAX_JOBS", str(max(1, min(os.cpu_count() or 1, memory // _COMPILER_BYTES))))
    os.environ.pop("TORCH_CUDA_ARCH_LIST", None)  # containers list half a dozen, and each costs a whole compile
    # ninja lies beside Python, which is not on the PATH of a service, or of a venv that was not activated.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root())
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "walksplat.lock"):  # gsplat deletes torch's own lock, and any build that is under way
        try:
            import_module("gsplat.cuda._backend")
        except (RuntimeError, ImportError) as error:
            (log := folder / "walksplat.log").write_text(f"{error}\n")
            cause = next(iter(re.findall(r"error: (.+)", str(error))), error)
            advice = "After mending its first error, run: walksplat doctor"
            if _GLIBC_CLASH in str(error):  # told by its symptom, since some distributions have patched the toolkit
                advice = f"This CUDA toolkit is too old for the system's C library. {_mend_toolkit('13')}"
            raise UserError(f"gsplat's kernels did not compile: {brief(cause)}. The log is {log}. {advice}") from error
