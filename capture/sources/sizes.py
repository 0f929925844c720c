"""The sizes of picture that walksplat takes, which docs/inputs.md states, and the one way that they change size."""

import cv2

from ..arrays import Picture
from ..errors import UserError

MIN_SIDE = 32
MAX_VIDEO_PIXELS = 8192 * 4352  # 8K, and the most that HEVC allows
MAX_PHOTO_PIXELS = 70_000_000
MAX_JPEG_PIXELS = 210_000_000  # more, because JPEG shrinks as it decodes
MAX_PROGRESSIVE_JPEG_PIXELS = 110_000_000  # its decoder holds every coefficient first: up to 6 bytes a pixel


def check_size(what: str, width: int, height: int, most_pixels: int) -> None:
    if width * height > most_pixels:
        raise UserError(f"{what} is {width}x{height}, above the limit of {most_pixels // 10**6} megapixels.")
    if min(width, height) < MIN_SIDE:
        raise UserError(f"{what} is {width}x{height}, too small to track: each side needs {MIN_SIDE} pixels.")


def resized(picture: Picture, width: int, height: int) -> Picture:
    if picture.shape[:2] == (height, width):
        return picture
    shrinks = width <= picture.shape[1] and height <= picture.shape[0]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
