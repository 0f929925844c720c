"""Things that a test may lack. It then skips with the reason, except in CI, which must have them all."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def lacking(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def shared(relative):
    """A path in the evaluation data, which lies beside the checkout and is not part of it."""
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else lacking(f"../shared/{relative}")


def program(name):
    return shutil.which(name) or lacking(f"{name} on the PATH")
