"""map.npz: the tracker's map, as NumPy's zip of arrays."""

import zipfile
from pathlib import Path

import numpy as np

from ...capture.saved_map import TABLES, SavedMap
from .damage import reading

MAP = "map.npz"


def write_map(saved: SavedMap, path: Path) -> None:
    np.savez(path, allow_pickle=False, **saved.tables())


def read_map(path: Path) -> SavedMap:
    with reading(path):
        try:
            with zipfile.ZipFile(path) as archive:
                return SavedMap(**{name: np.lib.format.read_array(archive.open(f"{name}.npy")) for name in TABLES})
        except (zipfile.BadZipFile, KeyError, EOFError, NotImplementedError, MemoryError) as error:
            raise ValueError("delete it, and a new one is made from the keyframes") from error
