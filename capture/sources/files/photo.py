"""Reads one photo as an upright sRGB picture."""

import io
import math
import warnings
from functools import lru_cache
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from ...arrays import Picture
from ...camera import fit_size
from ...errors import UserError
from .. import colour
from ..sizes import MAX_JPEG_PIXELS, MAX_PHOTO_PIXELS, check_size, resized

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = MAX_JPEG_PIXELS
warnings.simplefilter("error", Image.DecompressionBombWarning)

SUFFIXES = {".jpg", ".jpeg", ".heic", ".heif", ".hif", ".avif", ".png", ".webp", ".tif", ".tiff", ".bmp"}
_FORMATS = ["JPEG", "AVIF", "HEIF", "PNG", "WEBP", "TIFF", "BMP"]  # Pillow's others include ones that run programs
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_DRAFT_MARGIN = 2  # the decoder's shrinking is coarser than ours, so it stops this far above the final size
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_PLAUSIBLE_FILM_FOCAL_MM = (8, 600)


def read_photo(path: Path, long_side: int) -> tuple[Picture, float | None]:
    """The picture, and its focal length over its long side if EXIF gives that."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            size = fit_size(*image.size, long_side)
            check_size(path.name, *image.size, _most_pixels(path))
            _decode_smaller(image, size[0])
            check_size(path.name, *image.size, MAX_PHOTO_PIXELS)
            image.load()  # a TIFF turns itself upright here
            if (image.width > image.height) != (size[0] > size[1]):
                size = size[1], size[0]
            small = Image.fromarray(_to_srgb(resized(_rgb(image), *size), image))
            exif = image.getexif()
            small.getexif()[ExifTags.Base.Orientation] = exif.get(ExifTags.Base.Orientation, 1)
            return np.array(ImageOps.exif_transpose(small)), _focal_hint(exif, min(size) / max(size))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise UserError(f"{path.name} is above the limit of {_most_pixels(path) // 10**6} megapixels.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError) as error:  # each decoder has its own
        cause = getattr(error, "strerror", None) or "it is damaged, or not a photo"
        raise UserError(f"{path.name} cannot be decoded: {cause}.") from None


def _most_pixels(path: Path) -> int:
    """By the file's signature, because Pillow refuses a vast photo without naming its format."""
    with path.open("rb") as file:
        return MAX_JPEG_PIXELS if file.read(len(_JPEG_SIGNATURE)) == _JPEG_SIGNATURE else MAX_PHOTO_PIXELS


def _decode_smaller(image: Image.Image, final_width: int) -> None:
    """JPEG can decode at a half, a quarter or an eighth. Only an exact divisor keeps the picture centred."""
    for divisor in (8, 4, 2):
        if math.gcd(*image.size) % divisor == 0 and image.width / divisor >= _DRAFT_MARGIN * final_width:
            image.draft("RGB", (image.width // divisor, image.height // divisor))
            return


def _rgb(image: Image.Image) -> Picture:
    if image.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _to_srgb(picture: Picture, source: Image.Image) -> Picture:
    tags = source.info.get("nclx_profile")
    if tags and colour.needs_converting(*(codes := (tags["transfer_characteristics"], tags["color_primaries"]))):
        return colour.to_srgb(picture * np.uint16(257), *codes)
    if (profile := source.info.get("icc_profile")) and (transform := _transform_to_srgb(profile)):
        return np.asarray(transform.apply(Image.fromarray(picture)))
    return picture


@lru_cache(maxsize=4)
def _transform_to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            "RGB",
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # so that threads can share it
        )
    except (OSError, ImageCms.PyCMSError):  # damaged, or made for grey or CMYK
        return None


def _focal_hint(exif: Image.Exif, aspect: float) -> float | None:
    film_focal = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
    if not isinstance(film_focal, int) or not _PLAUSIBLE_FILM_FOCAL_MM[0] <= film_focal <= _PLAUSIBLE_FILM_FOCAL_MM[1]:
        return None
    # The figure holds for the whole sensor's diagonal. Sensors are 3:2 or 4:3; other shapes are cut from 4:3.
    sensor_aspect = 2 / 3 if math.isclose(aspect, 2 / 3, abs_tol=0.01) else 3 / 4
    long_side_share = min(1.0, sensor_aspect / aspect)
    return film_focal / _FILM_DIAGONAL_MM * math.hypot(1, sensor_aspect) / long_side_share
