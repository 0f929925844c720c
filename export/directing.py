"""Chooses the cameras that show a scene, and draws through them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..capture.arrays import Floats, Picture, Pose
from ..capture.camera import Camera
from ..capture.errors import UserError
from ..capture.geometry import make_pose, normalised
from ..models.backends.base import Render
from ..models.gaussians import Gaussians
from .box import BoundingBox
from .budget import ExportScene
from .layout import Layout, Plan, box_round_focus
from .paths import azimuths_of, facing, levelled, orbit, sweep
from .quantise import to_bytes
from .render_options import Background, RenderOptions
from .subject import find_subject
from .viewpoints import Viewpoints, bulk, framing

_ELEVATION = np.radians(20)
_STILL_CHOICES = 360
_PLAN_DISTANCE = 15  # times the plan's long side: so far off, there is next to no perspective
_PLAN_MARGIN = 1.1


@dataclass(frozen=True)
class Director:
    scene: ExportScene
    saved_view: tuple[Floats, Floats] | None = None  # the user's: a camera's place, and what it looks at

    @cached_property
    def gaussians(self) -> Gaussians:
        return self.scene.cropped

    @cached_property
    def stands_alone(self) -> bool:
        """Whether this is a thing without surroundings: a splat file, or a crop that most of the walk is outside of."""
        crop, keyframes = self.scene.crop, self.scene.keyframes
        return not keyframes or bool(crop and crop.holds(self._places).mean() < 0.5)

    @cached_property
    def subject(self) -> BoundingBox | None:
        scene = self.scene
        if self.stands_alone:
            return scene.crop
        return find_subject(scene.gaussians, scene.keyframes) or box_round_focus(scene.keyframes)

    @property
    def is_room(self) -> bool:
        return not (self.stands_alone or self.subject)

    @cached_property
    def layout(self) -> Layout:
        """For a scene with keyframes."""
        return Layout.of(self.gaussians, self.scene.keyframes, self.subject)

    def still(self, options: RenderOptions) -> Picture:
        """uint8 (H, W, 3), or (H, W, 4) with a transparent background."""
        gaussians = self.gaussians
        if options.above:
            plan = self.layout.plan if self.is_room else self._plan_of_object()
            shown = plan.shows(gaussians.means) if self.is_room else gaussians.means[:, 1] >= plan.cut
            # No photo was taken from there, so the higher harmonics know nothing of it.
            gaussians = gaussians[shown].with_degree(0)
            viewpoints = _overhead(plan, options.size)
        else:
            viewpoints = self.viewpoints(options, _STILL_CHOICES)
            viewpoints = replace(viewpoints, poses=[viewpoints.poses[round(options.at * (len(viewpoints.poses) - 1))]])
        return next(pictures(viewpoints, gaussians, options.background))

    def viewpoints(self, options: RenderOptions, count: int) -> Viewpoints:
        """So many, or one if the camera stands still."""
        if options.pose is not None:
            viewpoints = self._through_the_lens([_checked_pose(options.pose)], options.size)
        elif options.opening:
            viewpoints = self._opening(options.size)
        elif self.is_room and not options.is_aimed:
            viewpoints = self._through_the_lens(self.layout.route.sampled(count), options.size)
        else:
            viewpoints = self._circling(options, count)
        camera, poses = viewpoints.camera, viewpoints.poses
        if options.fov:
            long_side = max(camera.width, camera.height)
            camera = replace(camera, focal=long_side / 2 / np.tan(np.radians(options.fov) / 2))
        return Viewpoints(camera, list(map(levelled, poses)) if options.level else poses)

    @cached_property
    def _places(self) -> Floats:
        return np.array([keyframe.world_from_camera[:3, 3] for keyframe in self.scene.keyframes]).reshape(-1, 3)

    def _through_the_lens(self, poses: list[Pose], side: int) -> Viewpoints:
        keyframes = self.scene.keyframes
        return Viewpoints(keyframes[0].camera if keyframes else Camera(side, side, side), poses).resized(side)

    def _opening(self, side: int) -> Viewpoints:
        crop = self.scene.crop
        if self.saved_view and (not crop or crop.holds(np.array(self.saved_view))[int(self.stands_alone)]):
            return self._through_the_lens([facing(*self.saved_view)], side)
        if not self.stands_alone:
            return self._through_the_lens([facing(*self.layout.opening)], side)
        azimuths = azimuths_of(np.subtract(*self.layout.opening)[None]) if self.scene.keyframes else np.zeros(1)
        return framing(self.gaussians, azimuths, np.array([_ELEVATION]), side)

    def _circling(self, options: RenderOptions, count: int) -> Viewpoints:
        """A subject in its surroundings only looks right from the walk's distance. Anything else is seen whole."""
        in_place = self.subject if not self.stands_alone else None
        centre = (in_place.low + in_place.high) / 2 if in_place else bulk(self.gaussians)[0]
        offsets, azimuths = self._places - centre, np.arange(count) * (2 * np.pi / count)
        if options.azimuth is not None:
            azimuths += np.radians(options.azimuth)
        elif len(offsets):
            azimuths = sweep(offsets, count)
        usual = np.median(np.arcsin(-normalised(offsets)[:, 1])) if in_place else _ELEVATION
        elevations = np.full(count, usual if options.elevation is None else np.radians(options.elevation))
        if not in_place:
            return framing(self.gaussians, azimuths, elevations, options.size)
        distance = float(np.median(np.linalg.norm(offsets, axis=1)))
        return self._through_the_lens(orbit(centre, distance, azimuths, elevations), options.size)

    def _plan_of_object(self) -> Plan:
        if self.stands_alone or not self.subject:
            centre, radius = bulk(self.gaussians)
            return Plan(centre, np.full(2, 2 * radius), 0.0, -np.inf)
        low, high = self.subject.low, self.subject.high
        return Plan((low + high) / 2, np.full(2, (high - low)[::2].max()), 0.0, float(low[1]))


def pictures(viewpoints: Viewpoints, gaussians: Gaussians, background: Background) -> Iterator[Picture]:
    return (to_bytes(255 * _over(background, render)) for render in viewpoints.renders(gaussians))


def _over(background: Background, render: Render) -> Floats:
    alpha = render.alpha[..., None]
    if background == Background.TRANSPARENT:  # files hold colours that are not multiplied by their alpha
        return np.dstack([render.colour / np.maximum(alpha, 1e-6), alpha])
    return render.colour + (background == Background.WHITE) * (1 - alpha)


def _overhead(plan: Plan, side: int) -> Viewpoints:
    size = _PLAN_MARGIN * plan.size
    width, height = (max(2, round(side * length / size.max())) for length in size)
    poses = orbit(plan.centre, _PLAN_DISTANCE * size.max(), np.array([-plan.bearing]), np.array([np.pi / 2]))
    return Viewpoints(Camera(width, height, _PLAN_DISTANCE * side), poses)


def _checked_pose(given: Any) -> Pose:
    try:
        pose: Floats = np.array(given, np.float64)
        if pose.shape == (7,):
            pose = make_pose(Rotation.from_quat(pose[3:]).as_matrix(), pose[:3])
        turn = pose[:3, :3]
        rigid = np.allclose(turn @ turn.T, np.eye(3), atol=1e-3) and np.linalg.det(turn) > 0
        if pose.shape == (4, 4) and np.isfinite(pose).all() and rigid:
            return pose
    except (TypeError, ValueError, IndexError):
        pass
    raise UserError("a pose is x,y,z,qx,qy,qz,qw, as in trajectory.csv, or a rigid matrix (4, 4)")
