"""A trainer for each segment of the walk."""

from collections import defaultdict
from collections.abc import Callable

from ...capture.keyframe import Correction, Keyframe, Tracked
from ..depth.net import DepthNet
from ..gaussians import Gaussians
from .trainer import Trainer

_IDS_PER_TRAINER = 1 << 32


class SegmentTrainers:
    def __init__(self, make_trainer: Callable[[int], Trainer]) -> None:
        """`make_trainer` is given the first id for its Gaussians."""
        self.trainers: dict[int, Trainer] = {}
        self.current: Trainer | None = None  # the one that has the newest keyframe
        self._make_trainer = make_trainer
        self._made = 0
        self._homes: dict[int, int] = {}  # each keyframe's segment

    def resume(self, keyframes: list[Keyframe], gaussians: Gaussians | None, net: DepthNet | None) -> None:
        """Takes up a segment of an earlier scan. One that has no Gaussians is seeded."""
        if gaussians is None:
            for keyframe in keyframes:
                self._add(keyframe, net)
        else:
            self._home_for(keyframes).resume(keyframes, gaussians)

    def apply(self, tracked: Tracked, net: DepthNet | None) -> None:
        by_home: dict[int, dict[int, Correction]] = defaultdict(dict)
        for key, correction in tracked.corrections.items():
            if key in self._homes:  # the others come with this very update
                by_home[self._homes[key]][key] = correction
        joining = []
        for home, corrections in by_home.items():
            trainer = self.trainers[home]
            trainer.correct(corrections, tracked.camera)
            # Keyframes that join another segment are seeded afresh there, so that what both saw is not doubled.
            if leaving := [key for key, correction in corrections.items() if correction.segment != home]:
                joining += [trainer.views[key] for key in leaving]
                trainer.remove(leaving)
                if not len(trainer.views):
                    del self.trainers[home]
        for keyframe in joining + tracked.keyframes:
            self._add(keyframe, net)

    def _add(self, keyframe: Keyframe, net: DepthNet | None) -> None:
        self._home_for([keyframe]).add(keyframe, net)

    def _home_for(self, keyframes: list[Keyframe]) -> Trainer:
        segment = keyframes[0].segment
        if segment not in self.trainers:
            self.trainers[segment] = self._make_trainer(self._made * _IDS_PER_TRAINER)
            self._made += 1
        self._homes |= {keyframe.frame.index: segment for keyframe in keyframes}
        self.current = self.trainers[segment]
        return self.current
