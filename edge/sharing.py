"""A scene for people without walksplat: a page, a folder to host, a video or a picture.

Each holds the cropped splats, and nothing of the box: no token, no address, no photo.
"""

import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..capture.atomic import TEMPORARY_PREFIX, replacing
from ..capture.errors import UserError
from ..export.budget import ExportScene, write_mesh_within, write_splats_within
from ..export.directing import Director, pictures
from ..export.layout import box_fields
from ..export.options import ExportOptions
from ..export.pictures import FRAME_RATE, VIDEO_CODECS, write_still, write_video
from ..export.render_options import Background, RenderOptions
from ..export.stream.snapshot import encode_scene
from ..export.stream.wire import HELLO, camera_fields, status_message
from ..models.gaussians import Gaussians
from .pages import MODELS, Page
from .store.folder import ScanFolder
from .store.record import printable

_POSTER = RenderOptions(size=640, opening=True)
_VIDEO_SIDE = 1280
_TURN_SECONDS, _LONGEST_SECONDS = 10, 60
_SIDES, _SIDE_PIXELS = (0.0, 0.3, 0.7), 360  # moments of a turn, or of a swing to and fro
_MODEL_MB = 10  # what Android's Scene Viewer recommends


def write_shared(scene: ExportScene, source: Path, output: Path, options: ExportOptions) -> int:
    """Writes what output's extension names, or without one a folder. Returns how many splats it shows."""
    director, suffix = director_of(scene, source), output.suffix.lower()
    if suffix in VIDEO_CODECS or suffix == ".jpg":
        if options.max_mb or options.max_splats or options.preset:
            raise UserError("a video or a picture takes no preset, and no limit on splats or megabytes")
        (_write_sides if suffix == ".jpg" else _write_tour)(director, output)
        return len(director.gaussians)
    name = ScanFolder(source).record().name if source.is_dir() else printable(source.stem)
    if suffix == ".html":
        page = Page(name, director.still(_POSTER))
        with replacing(output) as temporary:
            return _write_stream(director, options, temporary, page.alone)
    return (_write_zipped_site if suffix == ".zip" else _write_new_site)(director, name, options, output)


def director_of(scene: ExportScene, source: Path) -> Director:
    view = ScanFolder(source).record().view if source.is_dir() else None
    return Director(scene, (np.array(view.position), np.array(view.target)) if view else None)


def write_film(director: Director, options: RenderOptions, output: Path) -> None:
    viewpoints = director.viewpoints(options, max(1, round(options.seconds * FRAME_RATE)))
    write_video(pictures(viewpoints, director.gaussians, options.background), viewpoints.camera, output)


def _write_tour(director: Director, output: Path) -> None:
    seconds = min(max(director.layout.route.seconds if director.is_room else 0, _TURN_SECONDS), _LONGEST_SECONDS)
    # Drawn larger than its photos were, a scan shows nothing more.
    lenses = [keyframe.camera for keyframe in director.scene.keyframes]
    side = min(_VIDEO_SIDE, max((max(lens.width, lens.height) for lens in lenses), default=_VIDEO_SIDE))
    write_film(director, RenderOptions(size=side, seconds=seconds, level=True), output)


def _write_sides(director: Director, output: Path) -> None:
    options = RenderOptions(size=_SIDE_PIXELS, level=True, background=Background.WHITE)
    write_still(np.hstack([director.still(replace(options, at=at)) for at in _SIDES]), output)


def _write_stream(director: Director, options: ExportOptions, path: Path, wrap: Callable[[bytes], bytes]) -> int:
    """The scene as the viewer reads it, within the user's limits. `wrap` makes the file's bytes from the stream's."""
    scene, view = director.scene, director.saved_view
    status = status_message(
        state="done",
        scale=None if scene.scale == 1 else scene.scale,
        crop=box_fields(scene.crop),
        view={"position": view[0].tolist(), "target": view[1].tolist()} if view else None,
        camera=camera_fields(scene.keyframes[0].camera) if scene.keyframes else None,
        layout=director.layout.fields() if scene.keyframes else None,
    )

    def write(gaussians: Gaussians, path: Path) -> None:
        path.write_bytes(wrap(HELLO + status + encode_scene(gaussians)))

    return write_splats_within(replace(scene, scale=1.0), path, options, write)


def _write_site(director: Director, name: str, options: ExportOptions, folder: Path) -> int:
    stream = Page(name, director.still(_POSTER)).write_site(folder)
    for model in MODELS:
        write_mesh_within(director.scene, folder / model, ExportOptions(mesh=True, max_mb=_MODEL_MB))
    return _write_stream(director, options, stream, bytes)


def _write_zipped_site(director: Director, name: str, options: ExportOptions, output: Path) -> int:
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=output.parent) as scratch:
        count = _write_site(director, name, options, Path(scratch))
        with replacing(output) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.write(path, path.name)
    return count


def _write_new_site(director: Director, name: str, options: ExportOptions, output: Path) -> int:
    """The folder appears whole, or not at all."""
    output = output.resolve()
    staged = output.with_name(TEMPORARY_PREFIX + secrets.token_hex(6))
    staged.mkdir()
    try:
        count = _write_site(director, name, options, staged)
        staged.replace(output)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    return count
