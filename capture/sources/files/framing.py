"""What an album's photos have in common, which no single one can prove: bars round them, or a subject cut out."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from ...arrays import Picture
from ...errors import UserError
from ..bars import WHOLE, Window, find_window
from .decoding import decoded, opened, shrunk
from .entries import Entry
from .masks import MaskFile, read_mask

_SAMPLES = 8
_MIN_SAMPLES = 3  # in fewer, an edge in the scene can pass for a bar's
_BARS_SIDE, _GLANCE_SIDE = 2048, 64  # whatever size is asked for, so that every reading agrees
_CUT_OUT = 0.25  # with less than this transparent, something was erased from a whole scene
_HIDDEN, _HIDDEN_RIM = 0.5, 0.85  # shares of the picture and of its edge, in masks that outline a subject

Item = TypeVar("Item")


@dataclass(frozen=True)
class Framing:
    windows: dict[Entry, Window]  # photos of one size share one
    is_cut_out: bool  # what is transparent is empty space, and not merely unknown
    is_outlined: bool  # so is what the masks hide


def find_framing(photos: list[Entry], masks: list[MaskFile]) -> Framing:
    is_outlined = _outline_a_subject(masks)
    by_size, with_alpha = defaultdict(list), []
    for photo in photos:
        with suppress(UserError), opened(photo) as image:
            by_size[image.size].append(photo)
            with_alpha += [photo] * image.has_transparency_data
    if any(layers[..., 3].mean() <= 255 * (1 - _CUT_OUT) for layers in _samples(with_alpha, _GLANCE_SIDE)):
        return Framing({}, is_cut_out=True, is_outlined=is_outlined)
    windows: dict[Entry, Window] = {}
    for alike in by_size.values():
        if len(alike) >= _MIN_SAMPLES:
            pictures = (np.ascontiguousarray(layers[..., :3]) for layers in _samples(alike, _BARS_SIDE))
            windows |= dict.fromkeys(alike, find_window(pictures))
    return Framing(windows, is_cut_out=False, is_outlined=is_outlined)


def _outline_a_subject(masks: list[MaskFile]) -> bool:
    """Whether they keep an island that changes with the view. Masks of sky, people or a lens's rim do not.

    Merely ignoring what lies round a subject would leave a halo there, which no photo would contradict.
    """
    hidden = []
    for mask in _spread(masks):
        with suppress(UserError):
            hidden.append(cv2.resize(read_mask(mask, _GLANCE_SIDE), (_GLANCE_SIDE, _GLANCE_SIDE)) / 255)
    if not hidden:
        return False
    usually = np.mean(hidden, axis=0)
    rim = np.mean([usually[0], usually[-1], usually[:, 0], usually[:, -1]])
    return bool(rim > _HIDDEN_RIM and usually.mean() > _HIDDEN and np.ptp(hidden, axis=0).max() > 0.5)


def _spread(items: list[Item]) -> list[Item]:
    return items[:: (len(items) - 1) // _SAMPLES + 1 or 1]


def _samples(photos: list[Entry], long_side: int) -> Iterator[Picture]:
    """Some photos from all through, as they are stored. Reading the album will name those that are damaged."""
    for photo in _spread(photos):
        try:
            with decoded(photo, long_side) as (image, size):
                layers = shrunk(image, WHOLE, size)
        except UserError:
            continue
        yield layers
