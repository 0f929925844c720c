"""The stream's framing, and its messages other than splats. docs/stream.md describes the format."""

import json
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...capture.arrays import Floats
from ...capture.camera import Camera
from ...capture.errors import UserError

MAX_MESSAGE_BYTES = 1 << 24
MAX_SPLATS = 1 << 24  # every id is below this

PREFIX = struct.Struct("<IB")  # how many bytes follow the length; the kind
SNAPSHOT_HEADER = struct.Struct("<IB?")  # splats, degree, whether it repeats what was sent before
_LENGTH_BYTES = 4
_HELLO_BYTES = 1024  # browsers hold back a response until about this much has come
_POSE_DECIMALS = 4


class Kind(IntEnum):
    HELLO = 0
    STATUS = 1
    SNAPSHOT = 2
    PART = 3
    UPDATE = 4


def message(kind: Kind, body: bytes) -> bytes:
    return PREFIX.pack(1 + len(body), kind) + body


def status_message(**fields: Any) -> bytes:
    """Keys that are left out keep their last value."""
    return message(Kind.STATUS, json.dumps(fields, separators=(",", ":"), allow_nan=False).encode())


HELLO = message(Kind.HELLO, b"walksplat stream 1\n".ljust(_HELLO_BYTES - PREFIX.size, b"\0"))
KEEP_ALIVE = status_message()


def pose_fields(world_from_camera: Floats) -> list[Any]:
    """[x, y, z, qx, qy, qz, qw] of one pose (4, 4), or a list of those for a path (K, 4, 4)."""
    if not len(world_from_camera):
        return []
    quaternions = Rotation.from_matrix(world_from_camera[..., :3, :3]).as_quat()
    fields = np.concatenate([world_from_camera[..., :3, 3], quaternions], axis=-1)
    return list(fields.round(_POSE_DECIMALS).tolist())


def camera_fields(camera: Camera) -> dict[str, float]:
    return {"width": int(camera.width), "height": int(camera.height), "focal": round(float(camera.focal), 2)}


def view_fields(camera: Camera, path: Floats, up: Floats) -> dict[str, Any]:
    """The status keys that let a viewer place itself in a scene."""
    upward = [round(float(part), _POSE_DECIMALS) for part in up]
    return {"camera": camera_fields(camera), "up": upward, "path": pose_fields(path)}


def damaged(what: str) -> UserError:
    return UserError(f"the stream is damaged: {what}")


def split(data: bytes | bytearray) -> Iterator[tuple[int, bytes]]:
    """The kind and all the bytes of each whole message at the start of data."""
    start = 0
    while start + PREFIX.size <= len(data):
        length, kind = PREFIX.unpack_from(data, start)
        if not 1 <= length <= MAX_MESSAGE_BYTES:
            raise damaged(f"a message claims {length:,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")
        end = start + _LENGTH_BYTES + length
        if end > len(data):
            return
        yield kind, bytes(data[start:end])
        start = end


def parse_status(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body.decode())
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise damaged("a status message is not a JSON object")
    return fields
