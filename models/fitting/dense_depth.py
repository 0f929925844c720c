"""Depth maps of a segment: stereo on well-spread keyframes, a geometric consistency check, then the plain regions."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from ...capture.arrays import Floats
from ...capture.camera import Camera
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe
from ..depth.depth_map import DepthMap
from ..depth.field import MIN_SPARSE_DEPTHS, DepthField
from ..depth.patchmatch import CELL
from ..depth.plain_regions import completed, surface_samples
from ..depth.stereo import StereoSettings, StereoView, choose_sources, match_planes
from .undistort import pinhole_for, undistorted
from .views import ReadPicture, typical_depth

_COARSEST = 40  # cells along the long side
_FINEST_CELL = 1.9  # of the photo's own pixels across
_CANDIDATES = 80  # the nearest keyframes, among which sources are chosen
_CACHED_VIEWS = 32
_CHECKERS, _CHECK_ANGLE, _AGREES = 6, 0.15, 0.015  # maps; their best parallax; a relative difference in depth
_NEIGHBOURHOOD = 12  # maps whose surfaces may continue into a plain region


class DenseDepth:
    def __init__(self, keyframes: Sequence[Keyframe], read_picture: ReadPicture, settings: StereoSettings) -> None:
        self._keyframes, self._read_picture = keyframes, read_picture
        self._poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
        self._centres = KDTree(self._poses[:, :3, 3])
        whole = pinhole_for(keyframes[0].camera)
        shrink = max(whole.width, whole.height) / _COARSEST
        levels = int(np.clip(np.log2(shrink / _FINEST_CELL) + 1, 1, len(settings.sweeps)))
        self._settings, fineness = replace(settings, sweeps=settings.sweeps[:levels]), CELL << (levels - 1)
        width, height = (max(2, round(side / shrink)) for side in (whole.width, whole.height))
        self._coarse = Camera(width, height, whole.focal / shrink)
        self._camera = self._coarse.resized(width * fineness, height * fineness)

    def maps(self, keys: Collection[int], go_on: Callable[[float], bool]) -> dict[int, DepthMap]:
        """By frame index, for some of these keyframes. `go_on` is told the share that is done; if it refuses, none."""
        rows, raw, view = list(self._spread_out(keys)), {}, lru_cache(_CACHED_VIEWS)(self._view)
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            for done, found in enumerate(threads.map(lambda row: self._matched(row, view), rows)):
                if not go_on(done / len(rows)):
                    threads.shutdown(cancel_futures=True)
                    return {}
                if found:
                    raw[rows[done]] = found
            view.cache_clear()
            checked = dict(zip(raw, threads.map(lambda row: self._checked(row, raw), raw), strict=True))
            samples = dict(zip(checked, threads.map(surface_samples, checked.values()), strict=True))

            def whole(row: int) -> DepthMap:
                near = [samples[other] for other in [row, *self._near(row)] if other in samples][:_NEIGHBOURHOOD]
                return completed(checked[row], near, typical_depth(self._keyframes[row]))

            return dict(zip((self._keyframes[row].frame.index for row in raw), threads.map(whole, raw), strict=True))

    def _spread_out(self, keys: Collection[int]) -> Iterator[int]:
        chosen: list[int] = []
        for row, keyframe in enumerate(self._keyframes):
            if keyframe.frame.index in keys and len(keyframe.sparse_depths) >= MIN_SPARSE_DEPTHS:
                turned, moved = np.linalg.norm(self._poses[chosen, :3, 2:] - self._poses[row, :3, 2:], axis=1).T
                if np.all(0.5 * turned + moved / typical_depth(keyframe) > self._settings.spacing):
                    chosen.append(row)
                    yield row

    def _near(self, row: int) -> list[int]:
        ranks = range(1, 1 + min(_CANDIDATES, len(self._poses)))
        return [other for other in self._centres.query(self._poses[row, :3, 3], ranks)[1].tolist() if other != row]

    def _sources(self, row: int, among: list[int], count: int, angle: float) -> list[int]:
        points, centre = self._keyframes[row].sparse_points, self._poses[row, :3, 3]
        chosen = choose_sources(
            points[:: 1 + len(points) // 100], centre, self._poses[among], self._camera, count, angle
        )
        return [among[i] for i in chosen]

    def _view(self, row: int) -> StereoView:
        photo = undistorted(self._read_picture(self._keyframes[row]), self._keyframes[row], self._camera)
        return StereoView.of(self._camera, self._poses[row], photo, len(self._settings.sweeps))

    def _matched(self, row: int, view: Callable[[int], StereoView]) -> DepthMap | None:
        if not (sources := self._sources(row, self._near(row), self._settings.sources, self._settings.angle)):
            return None
        own, coarse = view(row), self._coarse
        sparse = transform(invert(self._poses[row]), self._keyframes[row].sparse_points)
        field = DepthField(own.cells[0][..., :3], coarse.project(sparse), sparse[:, 2])
        start: Floats = 1 / field.at(coarse.pixel_grid().reshape(-1, 2))[0].reshape(coarse.height, coarse.width)
        return match_planes(own, [view(other) for other in sources], start, sparse, self._settings)

    def _checked(self, row: int, raw: dict[int, DepthMap]) -> DepthMap:
        """With a confidence of a half for each other map that has the same surface, up to one."""
        own, agreeing = raw[row], np.zeros(raw[row].confidence.size, np.float32)
        points = own.points().reshape(-1, 3)
        for other in self._sources(row, [other for other in self._near(row) if other in raw], _CHECKERS, _CHECK_ANGLE):
            gaps, confidence = raw[other].gaps(points)
            agreeing += (np.abs(gaps) < _AGREES) * confidence
        return replace(own, confidence=np.minimum(agreeing.reshape(own.confidence.shape) / 2, 1) * own.confidence)
