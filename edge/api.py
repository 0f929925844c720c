"""walksplat from Python: feed frames, get poses and Gaussians, load and save. See docs/api.md."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..capture.arrays import Floats, Picture, Pose
from ..capture.errors import UserError
from ..capture.frame import Frame
from ..capture.geometry import normalised
from ..export.formats.writers import write_splats
from ..export.options import Crop, ExportOptions
from ..export.render_options import Background, RenderOptions
from ..models.gaussians import Gaussians
from .events import Event, Preview
from .exporting import export_scene, load_scene
from .rendering import render_picture, render_scene
from .scanning import refining
from .scanning.adding import add_files, check_inputs
from .scanning.live import Scanner
from .scanning.resources import prepare
from .scanning.run import prepare_for
from .settings import Device, Quality, Settings
from .store.folder import ScanFolder
from .store.scan import Segment

__all__ = [
    "Background",
    "Crop",
    "Device",
    "ExportOptions",
    "Gaussians",
    "Quality",
    "RenderOptions",
    "Segment",
    "Session",
    "Settings",
    "UserError",
    "add",
    "export",
    "load",
    "load_scan",
    "reconstruct",
    "refine",
    "render",
    "render_to",
    "save",
    "scan",
    "warnings",
]

_DEFAULT_RATE = 30
_Inputs: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]]


class Session:
    """A scan in progress, made by `scan`."""

    def __init__(self, folder: ScanFolder, settings: Settings, live: bool) -> None:
        self.gaussians = Gaussians.empty()  # the scene so far, at most about half a second old
        self._folder, self._frames, self._open = folder, 0, True
        resources = prepare(settings, self._listen)
        self._scanner = Scanner(
            ScanFolder.create(folder.path, resources.settings), resources, self._listen, live=live, previews=True
        )

    def add(self, picture: Picture, seconds: float | None = None, up: Floats | None = None) -> Pose | None:
        """Takes an RGB picture (H, W, 3) of uint8. Returns its world_from_camera so far, or None if it has none yet."""
        self._check_open()
        picture = np.array(picture, order="C")  # a copy, since a camera's driver fills the same buffer again
        if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3:
            raise UserError(f"A picture must be uint8 RGB of shape (H, W, 3), not {picture.dtype} {picture.shape}.")
        seconds = self._frames / _DEFAULT_RATE if seconds is None else seconds
        if not np.isfinite(seconds):
            raise UserError(f"`seconds` must be a number, not {seconds}.")
        tracking = self._scanner.add(Frame(self._frames, seconds, picture, None if up is None else _direction(up)))
        self._frames += 1
        return tracking.world_from_camera if tracking else None

    def finish(self) -> Segment:
        """Fits to the end, writes the scan folder, and returns the scene with its final poses."""
        self._check_open()
        self._open = False
        self._scanner.finish()
        return load_scan(self._folder.path)

    def _check_open(self) -> None:
        if not self._open:
            raise UserError("This scan has ended: it was finished, or its `with` block was left.")

    def _listen(self, event: Event) -> None:
        if isinstance(event, Preview):
            self.gaussians = event.gaussians


@contextmanager
def scan(folder: str | PathLike[str], settings: Settings | None = None, *, live: bool = False) -> Iterator[Session]:
    """Starts a scan. With `live`, fitting takes what time there is, so `add` never waits for it."""
    ScanFolder(Path(folder)).check_vacant()
    session = Session(ScanFolder(Path(folder)), (settings or Settings()).checked(), live)
    with session._scanner:
        try:
            yield session
        finally:
            session._open = False


def reconstruct(inputs: _Inputs, folder: str | PathLike[str], settings: Settings | None = None) -> Segment:
    """As `walksplat reconstruct` does. Returns what `load_scan` does, as do `add` and `refine`."""
    check_inputs(sources := _paths(inputs))
    ScanFolder(Path(folder)).check_vacant()
    resources = prepare((settings or Settings()).checked(), _ignore)
    add_files(ScanFolder.create(Path(folder), resources.settings), sources, resources, _ignore)
    return load_scan(folder)


def add(folder: str | PathLike[str], inputs: _Inputs, settings: Settings | None = None) -> Segment:
    """As `walksplat add` does."""
    opened = ScanFolder.open(Path(folder))
    check_inputs(sources := _paths(inputs))
    add_files(opened, sources, prepare((settings or Settings()).checked(), _ignore), _ignore)
    return load_scan(folder)


def refine(folder: str | PathLike[str], settings: Settings | None = None) -> Segment:
    """As `walksplat refine` does."""
    opened = ScanFolder.open(Path(folder))
    refining.refine(opened, prepare_for(opened, (settings or Settings()).checked(), _ignore), _ignore)
    return load_scan(folder)


def warnings(folder: str | PathLike[str]) -> list[str]:
    """What a scan says that it lacks, as the commands print it."""
    return ScanFolder.open(Path(folder)).record().warnings


def load_scan(folder: str | PathLike[str]) -> Segment:
    """A scan's Gaussians, trajectory and keyframes. The keyframes' pictures stay on disk."""
    segments = ScanFolder.open(Path(folder)).load(images=False).segments
    if not segments:
        raise UserError(f"{folder} holds no posed frame.")
    return segments[0]


def load(source: str | PathLike[str]) -> Gaussians:
    """From a scan folder or a splat file, uncropped, in scene.ply's axes and units."""
    return load_scene(Path(source), ExportOptions(crop=Crop.NONE)).gaussians


def save(gaussians: Gaussians, path: str | PathLike[str]) -> None:
    """In the format that the extension names."""
    write_splats(gaussians, Path(path))


def export(source: str | PathLike[str], output: str | PathLike[str], options: ExportOptions | None = None) -> None:
    """As `walksplat export` does, with the scan's scale and crop."""
    export_scene(Path(source), Path(output), options or ExportOptions())


def render(
    source: str | PathLike[str], options: RenderOptions | None = None, part: ExportOptions | None = None
) -> Picture:
    """A still, uint8 RGB (H, W, 3), or RGBA with a transparent background. `part` says what to crop."""
    return render_picture(Path(source), options or RenderOptions(), part or ExportOptions())


def render_to(
    source: str | PathLike[str],
    output: str | PathLike[str],
    options: RenderOptions | None = None,
    part: ExportOptions | None = None,
) -> None:
    """As `walksplat render` does: a still or a video, by the extension."""
    render_scene(Path(source), Path(output), options or RenderOptions(), part or ExportOptions())


def _paths(inputs: _Inputs) -> list[Path]:
    return [Path(each) for each in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]


def _ignore(event: Event) -> None:
    pass


def _direction(up: Floats) -> Floats:
    """Of unit length, so that an accelerometer's reading will do."""
    up = np.array(up, np.float64)
    if up.shape != (3,) or not 0 < np.linalg.norm(up) < np.inf:
        raise UserError(f"`up` must be a direction of three numbers, not {up}.")
    return normalised(up)
