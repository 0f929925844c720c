"""3D Gaussian splatting (Kerbl et al., 2023) of one segment: as its keyframes arrive, then on all of them together."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ...capture.camera import Camera
from ...capture.geometry import Similarity
from ...capture.keyframe import Correction, Keyframe
from ..backends.hardware import Hardware
from ..depth.net import DepthNet
from ..gaussians import Gaussians
from . import densification, recipe
from .constraints import CameraPath
from .population import Population
from .recipe import Recipe, Stage
from .seeding import seed
from .undistort import pinhole_for
from .views import ReadPicture, Views

_ROUND_STEPS = 100  # between densifications
_LEARN_STEPS = 10  # between changes of poses and exposures: a GPU runs this far ahead
_RECENT, _RECENT_SHARE = 8, 0.4  # while walking, the newest keyframes get this share of the steps
_WALKING_DENSITY = 0.08
_BRIGHTEST_BACKGROUND = 0.3  # brighter ones cost dark scenes half a decibel
_BREADTH_SAMPLES = 12
_READ_TOGETHER = 12
_OUT_OF_MEMORY_CUT, _FEWEST_SPLATS = 0.75, 1000


class Trainer:
    def __init__(self, hardware: Hardware, max_splats: int, read_picture: ReadPicture, first_id: int = 0) -> None:
        self.backend = hardware.make_backend()
        self.population = Population(self.backend, first_id)
        self.views = Views(self.backend, read_picture, hardware.view_bytes)
        self.max_splats = max_splats
        self.ran_out_of_memory = False
        self._read_picture = read_picture
        self._random = np.random.default_rng(0)
        self._round_steps = _ROUND_STEPS * hardware.effort
        self._steps_in_round = 0

    def add(self, keyframe: Keyframe, net: DepthNet | None) -> None:
        self.views.add(keyframe)
        with self._within_memory():
            seeds = seed(self.backend, keyframe, self._read_picture(keyframe), net, self.max_splats)
            self.views.add(keyframe, seeds.inverse_depth)
            self.population.append(seeds.gaussians, keyframe.frame.index)
        if len(self.population) > self.max_splats:
            self._prune_to(int(0.9 * self.max_splats))

    def resume(self, keyframes: Iterable[Keyframe], gaussians: Gaussians) -> None:
        """Takes up a scene that was fitted before."""
        for keyframe in keyframes:
            self.views.add(keyframe)
        self.population.append(gaussians)
        if len(self.population) > self.max_splats:
            self._prune_to(self.max_splats)

    def remove(self, keys: list[int]) -> None:
        """Takes out keyframes, and their Gaussians."""
        self.backend.take_view_gradients()
        for key in keys:
            self.views.remove(key)
        self.population.keep(np.flatnonzero(~np.isin(self.population.owners, keys)))

    def correct(self, corrections: Mapping[int, Correction], camera: Camera) -> None:
        """Moves keyframes to better poses, and their Gaussians with them."""
        moves = {}
        for key, correction in corrections.items():
            old = self.views[key]
            moves[key] = Similarity.carrying(
                old.world_from_camera, correction.world_from_camera, correction.depth_scale
            )
            self.views.revise(old.corrected(correction, camera))
        self.population.carry(moves)

    def transform(self, similarity: Similarity) -> None:
        """Moves everything into another world."""
        for old in self.views.keyframes():
            correction = Correction(old.segment, similarity.pose(old.world_from_camera), similarity.scale)
            self.views.revise(old.corrected(correction, old.camera))
        self.population.transform(similarity)

    def fit_walking(self, steps: int) -> None:
        keys = self.views.keys()
        for _ in range(steps):
            among = keys[-_RECENT:] if self._random.random() < _RECENT_SHARE else keys
            self._step([among[self._random.integers(len(among))]], recipe.WALKING)
            if self._steps_in_round >= self._round_steps:
                self._densify(_WALKING_DENSITY * self._pixels() * self.breadth())

    def breadth(self) -> float:
        """How many views it takes to see the scene: all its Gaussians, over those that show in one."""
        keyframes = self.views.keyframes()
        sample = keyframes[:: -(-len(keyframes) // _BREADTH_SAMPLES)]
        shown = [
            np.count_nonzero(self.backend.contributions(pinhole_for(each.camera, 2), each.world_from_camera))
            for each in sample
        ]
        return float(np.clip(len(self.population) / max(1.0, float(np.mean(shown))), 1, len(keyframes)))

    def finish(self, plan: Recipe, breadth: float, progress: Iterable[float], rough_poses: bool = False) -> None:
        """Takes a step for each value of `progress`, which runs up to 1: the caller decides how fast."""
        self.views.drop_pictures()
        start_count, start, degree = len(self.population), None, 0
        end_count = max(start_count, plan.density * self._pixels() * breadth)
        for now, coming in zip(progress, self._shuffled_keys(), strict=False):
            start = now if start is None else start
            if now >= plan.schedule.harmonics_from and degree < plan.degree:
                with self._within_memory():
                    self.population.raise_degree(plan.degree)
                    degree = plan.degree
            self._step(coming, plan.stage(now, rough_poses))
            if now < plan.schedule.prune_until and self._steps_in_round >= self._round_steps:
                budget = np.interp(now, [start, plan.schedule.full_count_at], [start_count, end_count])
                self._densify(budget if now < plan.schedule.densify_until else 0)

    def polish(self, stages: Iterable[Stage]) -> None:
        """Steps that add and remove nothing."""
        for stage, coming in zip(stages, self._shuffled_keys(), strict=False):
            self._step(coming, stage)

    def _prune_to(self, count: int) -> None:
        densification.prune_to_budget(self.population, count, CameraPath(self.views.keyframes()))

    def _shuffled_keys(self) -> Iterator[list[int]]:
        """For each step its key, then those of the next few whose pictures can be read along with its own."""
        while True:
            keys = self._random.permutation(self.views.keys()).tolist()
            for i in range(len(keys)):
                yield keys[i : i + (1 if i % _READ_TOGETHER else _READ_TOGETHER)]

    def _pixels(self) -> int:
        camera = self.views[self.views.keys()[-1]].camera
        return camera.width * camera.height

    def _step(self, coming: list[int], stage: Stage) -> None:
        # Against a changing background only solid surfaces look right, so dark ones do not turn into holes.
        red, green, blue = self._random.random(3) * _BRIGHTEST_BACKGROUND
        with self._within_memory():
            self.views.load(coming, stage.coarse)
            self.backend.step(self.views.step_for(coming[0], stage, (red, green, blue)))
        self._steps_in_round += 1
        if self._steps_in_round % _LEARN_STEPS == 0:
            self.views.learn(self.backend.take_view_gradients(), stage)

    def _densify(self, budget: float) -> None:
        statistics = self.backend.take_statistics()
        with self._within_memory():
            path = CameraPath(self.views.keyframes())
            densification.densify_and_prune(self.population, statistics, path, int(min(budget, self.max_splats)))
        self._steps_in_round = 0

    @contextmanager
    def _within_memory(self) -> Iterator[None]:
        """Running out of memory skips the work in hand and lowers the budgets. The scan goes on."""
        try:
            yield
        except MemoryError:
            self.ran_out_of_memory = True
            self.views.shrink(_OUT_OF_MEMORY_CUT)
            self.max_splats = max(_FEWEST_SPLATS, int(_OUT_OF_MEMORY_CUT * len(self.population)))
            self._prune_to(self.max_splats)
