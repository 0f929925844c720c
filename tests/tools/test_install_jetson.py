"""The install script, with stand-ins for the programs that would change the machine or reach a network."""

import os
import re
import subprocess
import sys
import venv

import pytest

from support.needs import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")


def install(home, release):
    if release:
        (home / "release").write_text(f"{release}, REVISION: 2.0, GCID: 1, BOARD: generic, EABI: aarch64\n")
    for name in ("sudo", "node", "npm", "curl", "walksplat"):
        (home / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "$HOME/calls"\n')
        (home / name).chmod(0o755)
    (home / "python3").write_text('#!/bin/sh\n[ "$2" = venv ] || exec "$HOME/system/bin/python" "$@"\n')  # made below
    (home / "python3").chmod(0o755)
    settings = {"TEGRA_RELEASE": str(home / "release"), "SYSTEM_PYTHON": str(home / "python3")}
    settings |= {"HOME": str(home), "PATH": f"{home}:{os.defpath}"}
    return subprocess.run([ROOT / "deploy/install-jetson.sh", home / "my box"], env=settings, capture_output=True)


def python_with(folder, **modules):
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for name, text in modules.items():
        (packages / name).mkdir()
        (packages / name / ("__main__.py" if name == "pip" else "__init__.py")).write_text(text)


@pytest.mark.parametrize(
    ("release", "reason"), [(None, b"not a Jetson"), ("# R36 (release)", b"before JetPack 7"), ("?", b"cannot tell")]
)
def test_it_stops_with_a_reason_before_it_changes_anything(tmp_path, release, reason):
    result = install(tmp_path, release)
    assert result.returncode == 1 and reason in result.stderr and not (tmp_path / "calls").exists()


def test_it_links_in_jetpacks_tensorrt_and_no_other_system_package(tmp_path):
    environment = tmp_path / "my box/environment"
    python_with(tmp_path / "system", tensorrt="", numpy="")
    python_with(environment, torch="", pip="import sys; print('pip', *sys.argv[1:])")
    for _ in range(2):
        result = install(tmp_path, "# R39 (release)")
        assert result.returncode == 0, result.stderr
    assert f"pip install {ROOT}[gpu]" in result.stdout.decode()
    assert [path.name for path in environment.glob("lib/*/site-packages/*") if path.is_symlink()] == ["tensorrt"]
    calls = (tmp_path / "calls").read_text()
    assert "nvidia-jetpack" in calls and "curl -" not in calls and calls.endswith("walksplat doctor\n")


def test_the_product_does_without_pycolmap_which_has_no_wheel_for_arm():
    sources = [path for folder in ("capture", "models", "export", "edge") for path in (ROOT / folder).rglob("*.py")]
    assert sources and not [path for path in sources if re.search(r"(import|from) pycolmap", path.read_text())]
