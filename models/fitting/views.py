"""The keyframes being fitted: which of their pictures the back end holds, and each one's pose and exposure."""

import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ...capture.arrays import Floats, Picture
from ...capture.camera import Camera
from ...capture.geometry import invert, make_pose
from ...capture.keyframe import Keyframe
from ..backends.base import ADAM_BETA2, Backend, Step, View, ViewGradient
from .photometry import CLIPPED, Glance
from .recipe import Stage
from .undistort import pinhole_for, undistorted

ReadPicture: TypeAlias = Callable[[Keyframe], Picture]
_NEUTRAL = np.array([[1.0, 1, 1], [0, 0, 0]])
_MAX_COLOUR = 1.0  # most viewers blend in 8 bits, and would clip anything brighter
_EXPOSURE_DECAY = 0.01
_OVEREXPOSED = 0.1  # of a gain above one
_STALE_RADIAL = 0.01  # pictures undistorted with a term further off than this are made again


@dataclass
class _Fitted:
    keyframe: Keyframe
    exposure: Floats  # (2, 3), from neutral
    inverse_depth: Floats | None = None  # a prior and its weight, in units of the keyframe's own depth
    squares: Floats = field(default_factory=lambda: np.zeros(4))  # of its gradients, as RMSProp keeps them
    visits: int = 0
    glance: Glance | None = None

    def __post_init__(self) -> None:
        self.depth = typical_depth(self.keyframe)
        self.usual_exposure = self.exposure.copy()  # towards which it decays


def typical_depth(keyframe: Keyframe) -> float:
    return float(np.median(keyframe.sparse_depths)) if len(keyframe.sparse_depths) else 1.0


def _backdrop(keyframe: Keyframe) -> Floats | None:
    """The colour behind a cut-out. Each view has another, so only empty space can match them all."""
    return None if keyframe.frame.matte is None else np.random.default_rng(keyframe.frame.index).random(3, np.float32)


class Views:
    """Pictures are read when needed and the least recently used are dropped, so a long scan needs no more memory."""

    def __init__(self, backend: Backend, read_picture: ReadPicture, budget_bytes: int) -> None:
        self._backend, self._read_picture, self._budget_bytes = backend, read_picture, budget_bytes
        self._fitted: dict[int, _Fitted] = {}
        self._held: OrderedDict[int, tuple[Camera, bool, float]] = OrderedDict()  # pinhole, coarse, depth
        self._exposure_sum = np.zeros((2, 3))

    def __len__(self) -> int:
        return len(self._fitted)

    def __contains__(self, key: int) -> bool:
        return key in self._fitted

    def __getitem__(self, key: int) -> Keyframe:
        return self._fitted[key].keyframe

    def keys(self) -> list[int]:
        """Frame indices, in the order in which they came."""
        return list(self._fitted)

    def keyframes(self) -> list[Keyframe]:
        """In order, each with the exposure that has been found for it."""
        mean = self._exposure_sum / max(1, len(self))
        return [replace(its.keyframe, exposure=its.exposure - mean) for _, its in sorted(self._fitted.items())]

    def add(self, keyframe: Keyframe, glance: Glance | None = None) -> None:
        exposure = np.zeros((2, 3)) if keyframe.exposure is None else np.array(keyframe.exposure, float)
        self._fitted[keyframe.frame.index] = _Fitted(keyframe, exposure, glance=glance)
        self._exposure_sum += exposure

    def glances(self) -> list[Glance]:
        """In order. Pictures are read only the first time."""
        lacking = [fitted for fitted in self._fitted.values() if fitted.glance is None]
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            found = threads.map(lambda fitted: Glance.at(self._read_picture(fitted.keyframe)), lacking)
            for fitted, glance in zip(lacking, found, strict=True):
                fitted.glance = glance
        return [fitted.glance for _, fitted in sorted(self._fitted.items()) if fitted.glance]

    def set_gain(self, key: int, gain: Floats) -> None:
        fitted, exposure = self._fitted[key], np.array([gain - 1, np.zeros(3)])
        self._exposure_sum += exposure - fitted.exposure
        fitted.exposure, fitted.usual_exposure = exposure, exposure.copy()

    def set_prior(self, key: int, inverse_depth: Floats | None) -> None:
        self._fitted[key].inverse_depth = inverse_depth
        if key in self._held:
            self._drop(key)

    def revise(self, keyframe: Keyframe) -> None:
        key, fitted = keyframe.frame.index, self._fitted[keyframe.frame.index]
        resized = keyframe.camera.width != fitted.keyframe.camera.width
        fitted.keyframe, fitted.depth = keyframe, typical_depth(keyframe)
        if key in self._held:
            camera, _, depth = self._held[key]
            if (
                resized
                or abs(camera.radial - keyframe.camera.radial) > _STALE_RADIAL
                or abs(fitted.depth / depth - 1) > 0.02
            ):
                self._drop(key)

    def remove(self, key: int) -> None:
        self._exposure_sum -= self._fitted.pop(key).exposure
        if key in self._held:
            self._drop(key)

    def drop_pictures(self) -> None:
        for key in list(self._held):
            self._drop(key)

    def shrink(self, share: float) -> None:
        self._budget_bytes = int(share * self._budget_bytes)
        self.drop_pictures()

    def load(self, keys: Sequence[int], coarse: bool) -> None:
        """Gives the back end those pictures that it lacks. Several at once are decoded on several cores."""

        def prepared(key: int) -> tuple[int, Camera, Picture]:
            keyframe = self[key]
            pinhole = pinhole_for(keyframe.camera, 1 + coarse)
            photo = undistorted(self._read_picture(keyframe), keyframe, pinhole, _backdrop(keyframe))
            if self._fitted[key].usual_exposure[0].max() > _OVEREXPOSED:  # darker views know what it clipped
                photo[..., 3] &= cv2.inRange(photo, np.zeros(4), np.array([CLIPPED, CLIPPED, CLIPPED, 255.0]))
            return key, pinhole, photo

        if lacking := [key for key in keys if key not in self._held or self._held[key][1] != coarse]:
            with ThreadPoolExecutor(os.cpu_count()) as threads:
                for picture in threads.map(prepared, lacking):
                    self._hold(*picture, coarse)

    def step_for(self, key: int, stage: Stage, background: tuple[float, float, float]) -> Step:
        fitted = self._fitted[key]
        self.load([key], stage.coarse)
        self._held.move_to_end(key)
        made_with, camera = self._held[key][0], fitted.keyframe.camera
        pinhole = replace(made_with, focal=camera.focal / (1 + stage.coarse), radial=0.0)
        # The scene takes the average exposure, and each view keeps only its difference from that.
        exposure = _NEUTRAL + fitted.exposure - self._exposure_sum / len(self)
        pose = fitted.keyframe.world_from_camera
        if (backdrop := _backdrop(fitted.keyframe)) is not None:
            background = tuple(backdrop.tolist())
        return Step(key, pinhole, pose, exposure, stage.rates, background, _MAX_COLOUR, stage.depth_weight)

    def learn(self, gradients: list[ViewGradient], stage: Stage) -> None:
        """Moves poses and exposures down their gradients. A view is met too seldom for momentum to help."""
        for gradient in gradients:
            fitted = self._fitted[gradient.view]
            parts = np.stack([gradient.pose[:3] * fitted.depth, gradient.pose[3:], *gradient.exposure])
            fitted.visits += 1
            fitted.squares += (np.mean(parts**2, axis=1) - fitted.squares) * max(1 - ADAM_BETA2, 1 / fitted.visits)
            moves = -parts / (np.sqrt(fitted.squares)[:, None] + 1e-20)
            change = stage.exposure_rate * moves[2:] * [[1], [0.2]] - _EXPOSURE_DECAY * (
                fitted.exposure - fitted.usual_exposure
            )
            fitted.exposure += change
            self._exposure_sum += change
            if stage.pose_rate:
                translation, rotation = moves[:2] * stage.pose_rate
                nudge = make_pose(Rotation.from_rotvec(rotation).as_matrix(), translation * fitted.depth)
                pose = fitted.keyframe.world_from_camera @ invert(nudge)
                fitted.keyframe = replace(fitted.keyframe, world_from_camera=pose)

    def _hold(self, key: int, pinhole: Camera, photo: Picture, coarse: bool) -> None:
        fitted = self._fitted[key]
        if key in self._held:
            self._drop(key)
        while self._held and (len(self._held) + 1) * photo.nbytes > self._budget_bytes:
            self._drop(next(iter(self._held)))
        units = np.array([1 / fitted.depth, fitted.depth], np.float32)
        self._backend.add_view(key, View(photo, None if fitted.inverse_depth is None else fitted.inverse_depth * units))
        self._held[key] = replace(pinhole, radial=fitted.keyframe.camera.radial), coarse, fitted.depth

    def _drop(self, key: int) -> None:
        del self._held[key]
        self._backend.remove_view(key)
