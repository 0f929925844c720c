"""Makes one sequence of a scan's clips: numbers their frames on, and counts what was read of each."""

from dataclasses import replace

from ...capture.frame import Frame
from ...capture.sources.conform import Conformer
from ..settings import Settings
from ..store.scan import Span

_PAUSE_SECONDS = 1.0  # between clips, on the scan's clock


class ClipSequence:
    def __init__(self, spans: dict[int, Span], settings: Settings, long_side: int, like: Frame | None) -> None:
        """Frames are made to match `like`, or else the first, shrunk to the long side."""
        self.spans, self.clip = dict(spans), 0
        self._settings, self._long_side, self._like = settings, long_side, like
        self._conformer = Conformer(long_side, like)

    @property
    def span(self) -> Span:
        return self.spans[self.clip]

    def begin(self, clip: int, **changes: int) -> None:
        """A clip that was begun before keeps its numbers."""
        first = max((span.first + max(span.length, span.frames) for span in self.spans.values()), default=0)
        start = max((span.start + span.duration + _PAUSE_SECONDS for span in self.spans.values()), default=0.0)
        self.clip, self._conformer = clip, Conformer(self._long_side, self._like)
        self.spans.setdefault(clip, Span(first=first, start=start))
        self.amend(side=self._long_side, **changes)

    def amend(self, **changes: int) -> None:
        self.spans[self.clip] = replace(self.span, **changes)

    def holds_out(self, index: int) -> bool:
        """For an index in the clip."""
        return self._settings.holds_out(self.span.first + index)

    def take(self, frame: Frame) -> Frame:
        """A frame of the clip as a frame of the scan."""
        frame = replace(
            self._conformer.conform(frame),
            index=self.span.first + frame.index,
            seconds=self.span.start + frame.seconds,
            clip=self.clip,
            held_out=frame.held_out or self.holds_out(frame.index),
        )
        self._like = self._like or frame
        self.spans[self.clip] = self.span.with_frame(frame.index, frame.seconds)
        return frame
