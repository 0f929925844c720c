"""Decodes a picture file within bounds of size and memory, and says why when it cannot."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

import cv2
import numpy as np
import pi_heif
from PIL import Image

from ...arrays import Picture
from ...camera import fit_size
from ...errors import UserError
from ..bars import WHOLE, Window
from ..sizes import MAX_JPEG_PIXELS, MAX_PHOTO_PIXELS, MAX_PROGRESSIVE_JPEG_PIXELS, check_size, resized
from .entries import READING_ERRORS, Entry

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# malloc would keep smaller blocks for each thread, after a large photo has gone.
Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]
Image.MAX_IMAGE_PIXELS = MAX_JPEG_PIXELS
warnings.simplefilter("error", Image.DecompressionBombWarning)

_FORMATS = ["JPEG", "AVIF", "HEIF", "PNG", "WEBP", "TIFF", "BMP"]  # Pillow's others include ones that run programs
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_DRAFT_MARGIN = 2  # the decoder's shrinking is coarser than ours, so it stops this far above the final size
_BAND_PIXELS = 4_000_000
_LARGE_BYTES = 128_000_000
_one_large_at_a_time = threading.RLock()


@contextmanager
def opened(entry: Entry) -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever goes wrong with it in the block becomes a UserError."""
    most_pixels = MAX_PHOTO_PIXELS
    try:
        with entry.open() as file:
            if file.read(len(_JPEG_SIGNATURE)) == _JPEG_SIGNATURE:  # Pillow refuses a vast one without its format
                most_pixels = MAX_JPEG_PIXELS
            with closing(Image.open(file, formats=_FORMATS)) as image:
                if image.info.get("progressive"):
                    check_size(f"{entry.name}, a progressive JPEG,", *image.size, MAX_PROGRESSIVE_JPEG_PIXELS)
                check_size(str(entry.name), *image.size, most_pixels)
                yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UserError(f"{entry.name} is above the limit of {most_pixels // 10**6} megapixels.") from None
    except (MemoryError, cv2.error):  # OpenCV only resizes here, and its allocator raises this
        raise UserError(f"There is not enough memory to decode {entry.name}. Free some, or shrink it.") from None
    except (*READING_ERRORS, SyntaxError, IndexError) as error:  # each decoder has its own
        cause = getattr(error, "strerror", None) or "it is damaged, or not a photo"
        raise UserError(f"{entry.name} cannot be decoded: {cause}.") from None


@contextmanager
def decoded(entry: Entry, long_side: int, window: Window = WHOLE) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """The picture as it is stored, perhaps shrunk a little, and the size at which its window fits long_side."""
    with opened(entry) as image:
        width, height = image.size
        coefficient_bytes = 2 * len(image.getbands()) * width * height if image.info.get("progressive") else 0
        _decode_smaller(image, max(window.size(width, height)) / long_side)
        check_size(str(entry.name), *image.size, MAX_PHOTO_PIXELS)
        needed_bytes = coefficient_bytes + 4 * image.width * image.height
        with _one_large_at_a_time if needed_bytes > _LARGE_BYTES else nullcontext():
            try:
                image.load()  # a TIFF turns itself upright here
            except (OSError, RuntimeError):
                np.empty(needed_bytes, np.uint8)  # decoders report a lack of memory as damage: this tells which
                raise
            if (image.width > image.height) != (width > height):
                width, height = height, width
            yield image, fit_size(*window.size(width, height), long_side)
            image.close()


def shrunk(image: Image.Image, window: Window, size: tuple[int, int]) -> Picture:
    """The window at this size, as RGB or premultiplied RGBA. It goes by bands, so a large picture is never copied."""
    left, top, right, bottom = window.box(*image.size)
    rows = max(1, _BAND_PIXELS // image.width)
    if image.height <= rows:
        return resized(window.crop(_layers(image)), *size)
    bands = (_layers(image.crop((left, row, right, min(row + rows, bottom)))) for row in range(top, bottom, rows))
    return resized(np.concatenate([resized(band, size[0], len(band)) for band in bands]), *size)


def _decode_smaller(image: Image.Image, shrink: float) -> None:
    """JPEG can decode at a half, a quarter or an eighth. Only an exact divisor keeps the picture centred."""
    for divisor in (8, 4, 2):
        if math.gcd(*image.size) % divisor == 0 and shrink >= _DRAFT_MARGIN * divisor:
            image.draft("RGB", (image.width // divisor, image.height // divisor))
            return


def _layers(image: Image.Image) -> Picture:
    if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA").convert("RGBa"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
