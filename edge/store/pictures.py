"""Keyframes' pictures on disk: JPEG, good enough to fit to again, with no metadata."""

from pathlib import Path

import numpy as np
from PIL import Image

from ...capture.arrays import Picture
from ...capture.atomic import replacing
from ...capture.camera import Camera
from .access import PRIVATE_FILE
from .damage import reading

IMAGES = "images"
_QUALITY = 95
_END_OF_JPEG = b"\xff\xd9"


def picture_name(index: int) -> str:
    return f"{index:06d}.jpg"


def write_picture(picture: Picture, path: Path) -> None:
    Image.fromarray(picture).save(path, "JPEG", quality=_QUALITY, subsampling="4:4:4")


def put_picture(picture: Picture, folder: Path, index: int) -> Path:
    """A keyframe's picture, whole or not at all. It does not wait for the disk."""
    with replacing(folder / picture_name(index), durable=False) as temporary:
        temporary.touch(PRIVATE_FILE)
        write_picture(picture, temporary)
    return folder / picture_name(index)


def read_picture(path: Path, camera: Camera) -> Picture:
    with reading(path):
        try:
            with Image.open(path, formats=["JPEG"]) as image:
                if image.size != (camera.width, camera.height):
                    raise ValueError("it is not the size of the scan's camera")
                return np.array(image.convert("RGB"))
        except Image.DecompressionBombError as error:
            raise ValueError("it is far too large") from error


def is_whole(path: Path) -> bool:
    """A power cut can leave the newest pictures missing, empty or cut short."""
    return path.is_file() and path.read_bytes().endswith(_END_OF_JPEG)


def unread(camera: Camera) -> Picture:
    """Stands for a picture that was left on disk: black, of the right shape, and taking no memory."""
    return np.broadcast_to(np.uint8(0), (camera.height, camera.width, 3))


def is_unread(picture: Picture) -> bool:
    return not any(picture.strides)
