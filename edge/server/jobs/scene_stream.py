"""The stream of a scan that is no longer running. It takes a second and much memory: not for the server's process."""

from pathlib import Path

import numpy as np

from ....capture.atomic import replacing
from ....export.formats import read_splats
from ....export.layout import Layout, box_fields, box_round_focus
from ....export.orientation import estimate_up
from ....export.stream.snapshot import encode_scene
from ....export.stream.wire import HELLO, status_message, view_fields
from ....export.subject import find_subject
from ....models.gaussians import Gaussians
from ...store.folder import ScanFolder

_UPRIGHT = np.array([0.0, -1.0, 0.0])


def scene_stream(source: Path) -> bytes:
    """The messages that show a scan folder or a splat file as it is now."""
    if not source.is_dir():
        gaussians = read_splats(source)
        return status_message(splats=len(gaussians), up=_UPRIGHT.tolist()) + encode_scene(gaussians)
    folder = ScanFolder(source)
    segments = folder.load(images=False).segments
    if not segments:
        return encode_scene(Gaussians.empty())
    keyframes, gaussians = segments[0].keyframes, segments[0].gaussians or Gaussians.empty()
    path = np.array([keyframe.world_from_camera for keyframe in keyframes])
    finished = folder.scene_path.exists()
    view = view_fields(keyframes[0].camera, path, _UPRIGHT if finished else estimate_up(keyframes))
    box = find_subject(gaussians, keyframes) if finished else None
    layout = None
    if finished and len(gaussians):
        layout = Layout.of(gaussians, keyframes, box or box_round_focus(keyframes)).fields()
    status = status_message(splats=len(gaussians), pose=None, subject=box_fields(box), layout=layout, **view)
    return status + encode_scene(gaussians)


def write_stream(source: Path, output: Path) -> None:
    with replacing(output) as temporary:
        temporary.write_bytes(HELLO + scene_stream(source))
