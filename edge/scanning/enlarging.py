"""Makes keyframes' pictures again from the footage, at the size of the final fit."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ...capture.errors import UserError
from ...capture.frame import Frame
from ...capture.keyframe import Keyframe
from ...capture.sources.conform import conform_again
from ...models.fitting.views import Views
from ..store import pictures
from ..store.folder import ScanFolder
from ..store.record import Clip
from ..store.scan import Span


def enlarge(
    folder: ScanFolder, every_views: list[Views], spans: dict[int, Span], long_side: int, stop: threading.Event
) -> dict[int, Span]:
    """Revises the views whose footage is there, as far as its own size goes. Returns the spans as they are then."""
    spans, homes = dict(spans), {key: views for views in every_views for key in views.keys()}  # noqa: SIM118
    for clip in folder.record().clips:
        keyframes = {key: views[key] for key, views in homes.items() if views[key].frame.clip == clip.number}
        if keyframes and clip.number in spans and spans[clip.number].side != long_side:
            with suppress(UserError):  # it has gone, which the scan's warnings say
                for keyframe in _remade(folder, clip, spans[clip.number].first, keyframes, long_side):
                    if stop.is_set():
                        return spans
                    folder.revise_picture(keyframe.frame.index, keyframe.frame.image)
                    unread = replace(keyframe.frame, image=pictures.unread(keyframe.camera))
                    homes[unread.index].revise(replace(keyframe, frame=unread))
                spans[clip.number] = replace(spans[clip.number], side=long_side)
    return spans


def _remade(
    folder: ScanFolder, clip: Clip, first: int, keyframes: dict[int, Keyframe], long_side: int
) -> Iterator[Keyframe]:
    for frame in folder.footage.open(clip, long_side).frames({index - first for index in keyframes}):
        old = keyframes[first + frame.index]
        size = _size_for(old, frame, long_side)
        if size != (old.camera.width, old.camera.height):
            made = conform_again(frame, size, old.frame.turns, old.frame.focal_hint)
            yield replace(
                old.resized(*size), frame=replace(old.frame, image=made.image, blank=made.blank, matte=made.matte)
            )


def _size_for(old: Keyframe, frame: Frame, long_side: int) -> tuple[int, int]:
    """The frame's own size if it has the keyframe's shape. A picture shrinks only if that was asked for."""
    was = old.camera.width, old.camera.height
    own = frame.image.shape[:2] if old.frame.turns % 2 else frame.image.shape[1::-1]
    if max(own) <= max(was) <= long_side:
        return was
    scaled = [side * max(own) / max(was) for side in was]
    is_alike = math.dist(scaled, own) <= max(1, max(own) / max(was))
    return (own[0], own[1]) if is_alike else (round(scaled[0]), round(scaled[1]))
