"""The files of a finished scan."""

import gzip
import io
import re
import shutil
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ...capture.arrays import Picture
from ...capture.errors import UserError
from ...capture.keyframe import Keyframe
from ...capture.saved_map import SavedMap, SparseTracks
from ...export.formats.ply import read_ply, write_ply
from ...export.formats.spz import write_spz
from ...models.gaussians import Gaussians
from . import colmap, pictures
from .damage import reading
from .map_file import MAP, write_map
from .scan import Scan, Segment
from .schema import StoredPoses, StoredSegment

SCENE = "scene.ply"
POSES = "poses.json"
SEGMENTS = "segments"
THUMBNAIL = "thumbnail.jpg"
MISSING_FILE = "There is no"  # begins a warning that holds only until the next save
_COMPRESSED_SCENE = "scene.spz"
_TRAJECTORY = "trajectory.csv"
_SPARSE = "sparse"
_END_OF_HEADER, _MAX_HEADER_BYTES = b"end_header\n", 1 << 16
NAMES = (SCENE, _COMPRESSED_SCENE, POSES, MAP, _TRAJECTORY, _SPARSE, SEGMENTS, THUMBNAIL, pictures.IMAGES)


def segment_folder(root: Path, rank: int) -> Path:
    return root / SEGMENTS / str(rank) if rank else root


def write_results(
    scan: Scan, root: Path, stored_picture: Callable[[int], Path], saved_map: SavedMap | None
) -> list[str]:
    """Fills an empty folder, and returns warnings. Pictures already stored are not encoded again, so never degrade."""
    poses = StoredPoses(segments=[StoredSegment.of(segment) for segment in scan.segments], clips=scan.spans)
    (root / POSES).write_bytes(poses.model_dump_json().encode())
    warnings, tracks = [], SparseTracks(np.empty((0, 3)), {})
    if saved_map:
        write_map(saved_map, root / MAP)
        tracks = saved_map.tracks()
    for rank, segment in enumerate(scan.segments):
        folder = segment_folder(root, rank)
        _write_views(segment, tracks, folder, stored_picture)
        if segment.gaussians is not None:
            write_ply(segment.gaussians, folder / SCENE)
            try:
                write_spz(segment.gaussians, folder / _COMPRESSED_SCENE)
            except UserError as error:  # a scene beyond SPZ's range is still worth saving
                warnings.append(f"{MISSING_FILE} {(folder / _COMPRESSED_SCENE).relative_to(root)}: {error}")
    return warnings


def read_results(root: Path) -> Scan:
    """The scan, with its pictures unread."""
    with reading(root / POSES):
        poses = StoredPoses.model_validate_json((root / POSES).read_bytes())
        segments = [stored.restored() for stored in poses.segments]
    return Scan(
        [
            replace(segment, gaussians=read_scene(segment_folder(root, rank) / SCENE) if stored.fitted else None)
            for rank, (stored, segment) in enumerate(zip(poses.segments, segments, strict=True))
        ],
        poses.clips,
    )


def read_scene(path: Path) -> Gaussians:
    with reading(path):
        return read_ply(path)


def check_whole(path: Path) -> None:
    """Checks a scene file's length against its header, or its checksum, without unpacking its Gaussians."""
    with reading(path), path.open("rb") as file:
        if path.name == SCENE:
            header = file.read(_MAX_HEADER_BYTES).partition(_END_OF_HEADER)[0]
            count = re.search(rb"element vertex (\d+)", header)
            body = path.stat().st_size - len(header) - len(_END_OF_HEADER)
            if not count or body < int(count[1]) * 4 * header.count(b"property float"):
                raise ValueError("it is cut short")
            return
        try:
            if not gzip.GzipFile(fileobj=file).seek(0, io.SEEK_END):
                raise ValueError("it is empty")
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("it is cut short") from None


def _write_views(segment: Segment, tracks: SparseTracks, folder: Path, stored_picture: Callable[[int], Path]) -> None:
    (folder / pictures.IMAGES).mkdir(parents=True)

    def placed(keyframe: Keyframe) -> Picture:
        image, index = keyframe.frame.image, keyframe.frame.index
        source, target = stored_picture(index), folder / pictures.IMAGES / pictures.picture_name(index)
        if pictures.is_unread(image):
            image = pictures.read_picture(source, keyframe.camera)
        if source.exists():
            _link(source, target)
        else:
            pictures.write_picture(image, target)
        return image

    colmap.write_model(segment.keyframes, map(placed, segment.keyframes), tracks, folder / _SPARSE / "0")
    _write_trajectory(segment, folder / _TRAJECTORY)


def _link(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # memory cards and shared folders have no links
        shutil.copyfile(source, target)


def _write_trajectory(segment: Segment, path: Path) -> None:
    rows, cameras = sorted(segment.trajectory.items()), colmap.camera_ids(segment.keyframes)
    poses = np.reshape([pose for _, (_, pose) in rows], (-1, 4, 4))
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat(canonical=True) if rows else []
    # A frame has the camera of the keyframe nearest in time, which the pause between clips keeps within its own.
    times = KDTree([[keyframe.frame.seconds] for keyframe in segment.keyframes])
    nearest = times.query(np.reshape([seconds for _, (seconds, _) in rows], (-1, 1)))[1]
    with path.open("w") as file:
        file.write("frame,seconds,x,y,z,qx,qy,qz,qw,camera\n")
        for (index, (seconds, pose)), quaternion, row in zip(rows, quaternions, nearest, strict=True):
            numbers = ",".join(f"{value:.9g}" for value in (*pose[:3, 3], *quaternion))
            file.write(f"{index},{seconds:.6f},{numbers},{cameras[segment.keyframes[row].camera]}\n")
