"""A scan as a COLMAP project without lens distortion, which is all that the reference 3DGS trainer accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from ..capture.arrays import Floats, Ints, Picture
from ..capture.atomic import TEMPORARY_PREFIX
from ..capture.geometry import Similarity
from ..capture.keyframe import Keyframe
from ..capture.saved_map import SparseTracks
from ..export.pinhole import as_pinhole, inscribed_pinhole
from .store import colmap, pictures
from .store.folder import ScanFolder

_MASKS = "masks"


def write_colmap_project(folder: ScanFolder, keyframes: Sequence[Keyframe], scale: float, output: Path) -> None:
    """Into a folder that is new or empty, and appears whole or not at all."""
    pinholes = {camera: inscribed_pinhole(camera) for camera in {keyframe.camera for keyframe in keyframes}}
    observations: dict[int, tuple[Ints, Floats]] = {}
    tracks, posed = _tracks(folder), []
    for keyframe in keyframes:
        lens, pinhole = keyframe.camera, pinholes[keyframe.camera]
        ids, shares = tracks.seen_by(keyframe.frame.index)
        shares = pinhole.project(lens.rays(shares * 2 * lens.centre)) / (2 * pinhole.centre)
        pictured = ((shares >= 0) & (shares < 1)).all(axis=1)
        observations[keyframe.frame.index] = ids[pictured], shares[pictured]
        pose = Similarity(scale=scale).pose(keyframe.world_from_camera)
        posed.append(replace(keyframe, camera=pinhole, world_from_camera=pose))
    output = output.resolve()
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=output.parent) as scratch:
        staged = Path(scratch, "project")
        tracks = SparseTracks(scale * tracks.positions, observations)
        colmap.write_model(posed, _written(folder, keyframes, staged), tracks, staged / "sparse" / "0", pinhole=True)
        staged.replace(output)


def _tracks(folder: ScanFolder) -> SparseTracks:
    if saved := folder.load_map():
        return saved.tracks()
    from .scanning.maps import map_from_keyframes  # loads the compiler

    return map_from_keyframes(folder, folder.load(images=False).segments[:1]).tracks()


def _written(folder: ScanFolder, keyframes: Sequence[Keyframe], project: Path) -> Iterator[Picture]:
    """Writes each undistorted picture as it passes, and a mask that is black where it should not be fitted."""
    for name in (pictures.IMAGES, _MASKS):
        (project / name).mkdir(parents=True)
    for keyframe in keyframes:
        frame, name = as_pinhole(folder.with_picture(keyframe)).frame, pictures.picture_name(keyframe.frame.index)
        assert frame.blank is not None
        pictures.write_picture(frame.image, project / pictures.IMAGES / name)
        Image.fromarray(~frame.blank).convert("L").save(project / _MASKS / f"{name}.png")
        yield frame.image
