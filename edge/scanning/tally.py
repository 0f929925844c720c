"""What each segment holds while frames arrive, as they grow and join."""

from collections import Counter

from ...capture.keyframe import Tracked
from ..store.scan import Segment


class Tally:
    def __init__(self, earlier: list[Segment]) -> None:
        """The earlier segments are numbered by their rank."""
        self.posed = Counter({rank: len(segment.trajectory) for rank, segment in enumerate(earlier)})
        self.keyframes = {rank: [each.frame.index for each in its.keyframes] for rank, its in enumerate(earlier)}
        self._homes = {index: segment for segment, indices in self.keyframes.items() for index in indices}
        self._resumed = bool(earlier)

    @property
    def scene(self) -> int:
        """The segment that is the scene: the one that was so before, or else the largest."""
        return 0 if self._resumed else max(self.posed, key=self.posed.__getitem__, default=0)

    def add(self, tracked: Tracked) -> None:
        for index, correction in tracked.corrections.items():
            if (home := self._homes.get(index, correction.segment)) != correction.segment:
                self.posed[correction.segment] += self.posed.pop(home, 0)
                self._settle(self.keyframes.pop(home), correction.segment)
        for keyframe in tracked.keyframes:
            self._settle([keyframe.frame.index], keyframe.segment)
        if tracked.placement:
            self.posed[tracked.placement.segment] += 1

    def _settle(self, indices: list[int], segment: int) -> None:
        self.keyframes.setdefault(segment, []).extend(indices)
        self._homes |= dict.fromkeys(indices, segment)
