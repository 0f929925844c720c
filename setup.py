"""Bundles the phone app whenever the package is built. Everything else is in pyproject.toml."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

WEB = Path(__file__).parent / "edge" / "web"
MIN_NODE = 20


def require_node() -> None:
    found = "they are not on the PATH"
    if shutil.which("node") and shutil.which("npm"):
        version = subprocess.check_output(["node", "--version"], text=True).strip()
        if int(version.lstrip("v").split(".")[0]) >= MIN_NODE:
            return
        found = f"this is Node {version}"
    sys.exit(
        f"Building walksplat from source needs Node {MIN_NODE} or later and npm, to bundle the phone app; {found}.\n"
        "Install them, or install a built wheel, which needs neither."
    )


def bundle(web: Path, *install_flags: str) -> Path:
    for arguments in (["install", "--ignore-scripts", *install_flags], ["run", "build"]):
        if subprocess.run(["npm", *arguments], cwd=web).returncode:
            sys.exit(f"The phone app was not bundled: `npm {' '.join(arguments)}` failed, as shown above.")
    return web.parent / "static"


class BuildWithApp(build_py):
    def run(self) -> None:
        require_node()
        super().run()
        if self.editable_mode:
            bundle(WEB, "--include=dev")
            return
        # A wheel is bundled from a clean copy, so it holds nothing stale and the checkout stays as it was.
        target = Path(self.build_lib, "walksplat", "edge", "static")
        shutil.rmtree(target, ignore_errors=True)
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(WEB, Path(scratch, "web"), ignore=shutil.ignore_patterns("node_modules"))
            shutil.copytree(bundle(copy, "--omit=dev"), target)


setup(cmdclass={"build_py": BuildWithApp}, include_package_data=False)
