"""3D Gaussian splatting (Kerbl et al., 2023) of one segment: as its keyframes arrive, then on all of them together."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from math import inf

import numpy as np
from scipy.spatial import KDTree

from ...capture.camera import Camera
from ...capture.geometry import Similarity
from ...capture.keyframe import Correction, Keyframe
from ..backends.hardware import Hardware
from ..depth.depth_map import DepthMap
from ..depth.net import DepthNet
from ..gaussians import Gaussians
from . import densification, recipe
from .carving import floaters
from .constraints import CameraPath
from .dense_depth import DenseDepth
from .photometry import Glance, exposure_gains, view_weights
from .population import Population
from .recipe import Recipe, ShapeLimits, Stage
from .seeding import seed
from .surface_seeding import surface_seeds, uncovered
from .transients import painted_over, with_better_masks
from .undistort import pinhole_for
from .views import ReadPicture, Views, typical_depth

_ROUND_STEPS = 100  # between densifications
_LEARN_STEPS = 10  # between changes of poses and exposures: a GPU runs this far ahead
_RECENT, _RECENT_SHARE = 8, 0.4  # while walking, the newest keyframes get this share of the steps
_WALKING_DENSITY = 0.08
_BRIGHTEST_BACKGROUND = 0.3  # brighter ones cost dark scenes half a decibel
_BREADTH_SAMPLES = 12
_READ_TOGETHER = 12
_OWNER_STRIDE = 4
_PATIENCE = 2  # rounds of all the views
_SHARP_ENOUGH = 0.5  # of a view's weight, for stereo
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
        self._maps: list[DepthMap] = []

    def add(self, keyframe: Keyframe, net: DepthNet | None) -> None:
        picture = self._read_picture(keyframe)
        self.views.add(keyframe, Glance.at(picture))
        with self._within_memory():
            seeds = seed(self.backend, keyframe, picture, net, self.max_splats)
            self.views.set_prior(keyframe.frame.index, seeds.inverse_depth)
            self.population.append(seeds.gaussians, keyframe.frame.index)
        if len(self.population) > self.max_splats:
            self._prune_to(int(0.9 * self.max_splats))

    def reseed(
        self, keys: Collection[int], plan: Recipe, breadth: float, net: DepthNet | None, go_on: Callable[[float], bool]
    ) -> None:
        """Replaces these keyframes' Gaussians by flat ones on the surfaces that multi-view stereo finds.

        Poses must be final, in an upright world. `go_on` is told the share that is done, and may call it off.
        """
        keyframes, glances = self.views.keyframes(), self.views.glances()
        for keyframe in list(with_better_masks(keyframes, self._read_picture)):
            if keyframe.frame.index in keys:
                self.views.revise(keyframe)
        sharp = list(compress(self.views.keyframes(), view_weights(glances) > _SHARP_ENOUGH))
        if not (maps := DenseDepth(sharp, self._read_picture, plan.stereo).maps(keys, go_on)):
            return
        for keyframe, gain in zip(keyframes, exposure_gains(keyframes, glances), strict=True):
            self.views.set_gain(key := keyframe.frame.index, gain)  # the others' too: the scene takes the average
            if key in keys:
                self.views.set_prior(key, maps[key].prior(typical_depth(keyframe)) if key in maps else None)
        self._maps = list(maps.values())
        self.population.keep(np.flatnonzero(~np.isin(self.population.owners, list(keys))))
        count = min(plan.density * self._pixels() * breadth, self.max_splats) * plan.schedule.first_count
        with self._within_memory():
            self._seed_surfaces(maps, int(count * len(keys) / len(self.views)), net)
        if len(self.population) > self.max_splats:
            self._prune_to(self.max_splats)

    def _seed_surfaces(self, maps: Mapping[int, DepthMap], count: int, net: DepthNet | None) -> None:
        """First what stereo matched; then the rest, as it is seeded while walking; last, what moving things hid."""
        bare = {key: uncovered(self.backend, depth) for key, depth in maps.items()}
        self.population.append(*surface_seeds(bare, count))
        rest = [depth.densified(self.views[key]) for key, depth in maps.items()]
        hidden = (painted_over(each, self._read_picture(each)) for each in rest if each.moving is not None)
        for keyframe, picture in chain(((each, self._read_picture(each)) for each in rest), hidden):
            seeds = seed(self.backend, keyframe, picture, net, self.max_splats)
            self.population.append(seeds.gaussians, keyframe.frame.index)

    def resume(self, keyframes: Sequence[Keyframe], gaussians: Gaussians) -> None:
        """Takes up a scene that was fitted before. A Gaussian belongs to the keyframe with the nearest sparse point."""
        for keyframe in keyframes:
            self.views.add(keyframe)
        points = [np.r_[each.sparse_points[::_OWNER_STRIDE], each.world_from_camera[None, :3, 3]] for each in keyframes]
        owners = np.repeat([each.frame.index for each in keyframes], [len(its) for its in points])
        nearest = KDTree(np.concatenate(points)).query(np.nan_to_num(gaussians.means), eps=1, workers=-1)[1]
        self.population.append(gaussians, owners[nearest])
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
                self._densify(_WALKING_DENSITY * self._pixels() * self.breadth(), recipe.WALKING_LIMITS, inf)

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
        self.population.unseen_steps[:] = self._steps_in_round = 0
        start_count, start, degree = len(self.population), None, 0
        carvings = list(plan.schedule.carve_at)
        end_count = max(start_count, plan.density * self._pixels() * breadth)
        for now, coming in zip(progress, self._shuffled_keys(), strict=False):
            start = now if start is None else start
            if carvings and now >= carvings[0]:
                del carvings[0]
                self._carve()
            if now >= plan.schedule.harmonics_from and degree < plan.degree:
                with self._within_memory():
                    self.population.raise_degree(plan.degree)
                    degree = plan.degree
            self._step(coming, plan.stage(now, rough_poses))
            if now < plan.schedule.prune_until and self._steps_in_round >= self._round_steps:
                budget = np.interp(now, [start, plan.schedule.full_count_at], [start_count, end_count])
                self._densify(
                    budget if now < plan.schedule.densify_until else 0, plan.limits, _PATIENCE * len(self.views)
                )

    def polish(self, stages: Iterable[Stage]) -> None:
        """Steps that add and remove nothing."""
        for stage, coming in zip(stages, self._shuffled_keys(), strict=False):
            self._step(coming, stage)

    def _carve(self) -> None:
        if self._maps:
            with self._within_memory():
                self.population.keep(np.flatnonzero(~floaters(self.backend, self._maps)))

    def _prune_to(self, count: int) -> None:
        densification.prune_to_budget(self.population, count, CameraPath(self.views.keyframes()))

    def _shuffled_keys(self) -> Iterator[list[int]]:
        """For each step its key, then those of the next few whose pictures can be read along with its own."""
        every, weights, due = np.array(sorted(self.views.keys())), view_weights(self.views.glances()), np.zeros(1)
        while True:
            due = due % 1 + weights  # a blurred view sits out most rounds
            keys = self._random.permutation(every[due >= 1]).tolist()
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

    def _densify(self, budget: float, limits: ShapeLimits, patience: float) -> None:
        statistics, population = self.backend.take_statistics(), self.population
        population.unseen_steps = (population.unseen_steps + self._steps_in_round) * (statistics.visits == 0)
        with self._within_memory():
            path, count = CameraPath(self.views.keyframes()), int(min(budget, self.max_splats))
            densification.densify_and_prune(population, statistics, path, limits, count, patience)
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
