"""A scan's cut-out, kept in its folder: it takes a while, and a download should be what the app has shown."""

import contextlib
import zipfile
from pathlib import Path

import numpy as np

from ..capture.atomic import replacing
from ..export.planes import Plane
from ..models.gaussians import Gaussians
from .store.access import PRIVATE_FILE

_NAME = ".subject.npz"
_VERSION = 2  # of the method: a cut-out by another is made again


class CutOutCache:
    def __init__(self, scene_path: Path) -> None:
        """It holds for scene.ply as that is now."""
        self._path, self._made_from = scene_path.with_name(_NAME), [_VERSION]
        with contextlib.suppress(FileNotFoundError):
            status = scene_path.stat()
            self._made_from += [status.st_mtime_ns, status.st_size]

    def read(self) -> tuple[Gaussians, Plane | None] | None:
        with (
            contextlib.suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile),
            np.load(self._path) as kept,
        ):
            if kept["made_from"].tolist() == self._made_from:
                gaussians, support = Gaussians(*(kept[name] for name in vars(Gaussians.empty()))), kept["support"]
                return gaussians, Plane(support[:3], float(support[3])) if len(support) else None
        return None

    def write(self, gaussians: Gaussians, support: Plane | None) -> None:
        plane = [*support.normal, support.offset] if support else []
        with contextlib.suppress(OSError), replacing(self._path) as temporary:  # it can be made again
            temporary.touch(PRIVATE_FILE)
            np.savez(temporary, made_from=self._made_from, support=plane, **vars(gaussians))
