"""The sizes of picture that walksplat takes. docs/inputs.md states them."""

from ..errors import UserError

MIN_SIDE = 32
MAX_VIDEO_PIXELS = 8192 * 4352  # 8K, and the most that HEVC allows
MAX_PHOTO_PIXELS = 70_000_000
MAX_JPEG_PIXELS = 210_000_000  # more, because JPEG shrinks as it decodes


def check_size(what: str, width: int, height: int, most_pixels: int) -> None:
    if width * height > most_pixels:
        raise UserError(f"{what} is {width}x{height}, above the limit of {most_pixels // 10**6} megapixels.")
    if min(width, height) < MIN_SIDE:
        raise UserError(f"{what} is {width}x{height}, too small to track: each side needs {MIN_SIDE} pixels.")
