"""Reads one photo as an upright sRGB picture, with its transparency and its mask."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from ...arrays import Picture
from ...errors import UserError
from .. import colour
from ..bars import WHOLE, Window
from .decoding import decoded, shrunk
from .entries import Entry
from .masks import MaskFile, read_mask

SUFFIXES = {".jpg", ".jpeg", ".heic", ".heif", ".hif", ".avif", ".png", ".webp", ".tif", ".tiff", ".bmp"}
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_PLAUSIBLE_FILM_FOCAL_MM = (8, 600)
_SAME_SHAPE = 0.02


@dataclass(frozen=True)
class Photo:
    picture: Picture  # over black, where it is transparent
    alpha: Picture | None  # (H, W), unless it is opaque
    wanted: Picture | None  # (H, W): how much of each pixel its mask keeps
    focal_hint: float | None  # focal length over the long side, if EXIF gives that


def read_photo(entry: Entry, long_side: int, window: Window = WHOLE, mask: MaskFile | None = None) -> Photo:
    """`window` is the part to keep of the picture as it is stored."""
    with decoded(entry, long_side, window) as (image, size):
        layers = shrunk(image, window, size)
        picture = _to_srgb(np.ascontiguousarray(layers[..., :3]), image)
        exif, aspect = image.getexif(), image.width / image.height
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        focal_hint = _focal_hint(exif, min(size) / max(size))
        picture = _upright(picture, orientation)
    alpha = _upright(layers[..., 3], orientation) if layers[..., 3:].min(initial=255) < 255 else None
    if mask is None:
        return Photo(picture, alpha, None, focal_hint)
    ignored = _laid_over(mask, aspect, orientation, long_side)
    ignored = cv2.resize(window.crop(ignored), size, interpolation=cv2.INTER_AREA)
    return Photo(picture, alpha, ~_upright(ignored, orientation), focal_hint)


def _laid_over(mask: MaskFile, aspect: float, orientation: int, long_side: int) -> Picture:
    """The mask as its photo is stored. COLMAP's are like that already; one painted in an editor is upright."""
    ignored = read_mask(mask, long_side)
    for candidate in (ignored, _upright(ignored, {6: 8, 8: 6}.get(orientation, orientation))):
        if math.isclose(candidate.shape[1] / candidate.shape[0], aspect, rel_tol=_SAME_SHAPE):
            return candidate
    raise UserError(f"The mask {mask.entry.name} is not the shape of its photo.")


def _upright(layer: Picture, orientation: int) -> Picture:
    image = Image.fromarray(layer)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(image))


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
