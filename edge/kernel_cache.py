"""Finds Numba a place for its compiled kernels where it would have none, and would refuse to import them."""

import os
import stat
import tempfile
from pathlib import Path


def provide_kernel_cache() -> None:
    """Numba tries the install, then the user's cache. If both are read-only, this gives it a temporary folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")  # noqa: PTH111
    places = [Path(__file__).with_name("__pycache__"), user_cache]
    if not any(map(_can_write, [*places, *map(Path, filter(None, [os.environ.get("NUMBA_CACHE_DIR")]))])):
        os.environ["NUMBA_CACHE_DIR"] = _private_folder()


def _can_write(folder: Path) -> bool:
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.exists(place))  # noqa: PTH110
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_folder() -> str:
    """The same one each time, unless another user could have put code in it."""
    folder = Path(tempfile.gettempdir(), f"walksplat-kernels-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
    found = folder.lstat()
    is_ours = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | stat.S_IRWXU
    return str(folder) if is_ours else tempfile.mkdtemp(prefix=folder.name)
