"""The map: keyframes, the landmarks that they see, and the segments that they form."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask, Pose
from ..camera import Camera
from ..geometry import Similarity, invert
from .bundle import FocalPrior
from .shot import Shot

_SURE = 0.15  # an inverse depth is known once one pixel of error changes it by less than this share
DOUBT = 3.0  # of an unknown one, over the typical: a subject may be many times nearer than its background
SAME_SPOT = 0.12  # the motion between two poses that show nearly the same view
_NEIGHBOURS = 80
_LANDMARK = np.dtype(
    [
        ("host", np.int64),  # the number of the keyframe that first saw it, and with which it moves
        ("point", np.float64, 3),  # x slope, y slope and inverse depth there
        ("variance", np.float64),  # of the inverse depth
        ("normal", np.float64, 3),  # of the surface round it, in the same axes
        ("step", np.float64),  # pixels between its patch's samples
        ("sightings", np.int64),
    ]
)
_STATION = np.dtype([("pose", np.float64, (4, 4)), ("nearness", np.float64)])


@dataclass(eq=False)
class Node:
    """A keyframe of the map. The fitter's keyframes are chosen separately."""

    number: int
    shot: Shot
    segment: int
    ids: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # the landmarks that it sees
    pixels: Floats = field(default_factory=lambda: np.empty((0, 2)))
    watchers: set[int] = field(default_factory=set)  # keyframes that see landmarks which it hosts
    scale: float = 1.0  # by how much its surroundings have grown since it was made


@dataclass(frozen=True)
class Points:
    """Some landmarks, as the solvers take them."""

    hosts: Floats  # (N, 4, 4) world_from_camera
    points: Floats  # (N, 3)
    variances: Floats
    sure: Mask  # where the depth is known

    def seen_from(self, world_from_camera: Pose) -> tuple[Floats, Floats]:
        """Each one's position in camera axes times its inverse depth at the host (N, 3), and that inverse depth."""
        directions = np.einsum("nij,nj->ni", self.hosts[:, :3, :2], self.points[:, :2]) + self.hosts[:, :3, 2]
        offsets = (self.hosts[:, :3, 3] - world_from_camera[:3, 3]) * self.points[:, 2:]
        return (directions + offsets) @ world_from_camera[:3, :3], self.points[:, 2]

    def project(self, world_from_camera: Pose, camera: Camera) -> tuple[Floats, Floats, Mask]:
        """Pixels, inverse depths, and which are in the picture."""
        scaled, inverse_depths = self.seen_from(world_from_camera)
        widest = np.abs(camera.rays(np.zeros(2))[:2]) * 1.1  # Further out, a bent lens folds points back in.
        ahead = (np.abs(scaled[:, :2]) < widest * scaled[:, 2:]).all(axis=1) & (scaled[:, 2] > 1e-3)
        scaled[~ahead] = 0, 0, 1
        pixels = camera.project(scaled)
        inside = ahead & (np.abs(pixels - camera.centre) < camera.centre).all(axis=1)
        return pixels, inverse_depths / scaled[:, 2], inside


class Atlas:
    def __init__(self, camera: Camera, focal_prior: FocalPrior) -> None:
        self.camera = camera
        self.focal_prior = focal_prior
        self.nodes: list[Node] = []
        self.segments: dict[int, list[Node]] = {}  # those whose depths are known
        self.landmarks = np.zeros(1024, _LANDMARK)
        self.moved: set[int] = set()  # keyframes whose pose changed since someone last cleared this
        self._stations = np.zeros(16, _STATION)
        self._landmark_count = 0

    @property
    def poses(self) -> Floats:
        """Every keyframe's world_from_camera, by number."""
        return self._stations["pose"]

    @property
    def nearness(self) -> Floats:
        """The typical inverse depth of what each keyframe sees, by number."""
        return self._stations["nearness"]

    def pose(self, node: Node) -> Pose:
        pose: Pose = self.poses[node.number].copy()
        return pose

    def add_node(self, shot: Shot, segment: int, world_from_camera: Pose, nearness: float) -> Node:
        node = Node(len(self.nodes), shot, segment)
        if node.number == len(self._stations):
            self._stations = np.concatenate([self._stations, np.zeros_like(self._stations)])
        self._stations[node.number] = world_from_camera, nearness
        self.nodes.append(node)
        if segment in self.segments:
            self.segments[segment].append(node)
        return node

    def discard(self, nodes: list[Node]) -> None:
        """Free keyframes that never got depths, as far as they and their landmarks are the newest."""
        while self.nodes and self.nodes[-1] in nodes:
            hosted = self.landmarks["host"][: self._landmark_count] == self.nodes[-1].number
            count = int(hosted.sum())
            if not hosted[len(hosted) - count :].all():
                return
            self.nodes.pop()
            self._landmark_count -= count
            self.landmarks[self._landmark_count : len(hosted)] = 0

    def add_landmarks(self, host: Node, pixels: Floats, steps: Floats) -> Ints:
        """New landmarks. Their depths are unknown, and start as those of the known ones beside them."""
        nearness = self.nearness[host.number]
        guesses, known = np.full(len(pixels), nearness), self.points(host.ids)
        _, inverse_depths, inside = known.project(self.pose(host), self.camera)
        if (usable := inside & known.sure).sum() >= 3 and len(pixels):
            guesses = np.median(inverse_depths[usable][KDTree(host.pixels[usable]).query(pixels, 3)[1]], axis=1)
        ids = np.arange(self._landmark_count, self._landmark_count + len(pixels))
        self._landmark_count += len(pixels)
        while self._landmark_count > len(self.landmarks):
            self.landmarks = np.concatenate([self.landmarks, np.zeros_like(self.landmarks)])
        self.landmarks["host"][ids], self.landmarks["step"][ids] = host.number, steps
        self.landmarks["point"][ids] = np.c_[self.camera.rays(pixels)[:, :2], guesses]
        self.landmarks["variance"][ids], self.landmarks["normal"][ids] = (DOUBT * nearness) ** 2, (0, 0, 1)
        self.observe(host, ids, pixels)
        return ids

    def observe(self, node: Node, ids: Ints, pixels: Floats) -> None:
        new = ~np.isin(ids, node.ids)
        node.ids, node.pixels = np.concatenate([node.ids, ids[new]]), np.concatenate([node.pixels, pixels[new]])
        self.landmarks["sightings"][ids[new]] += 1
        for host in np.unique(self.landmarks["host"][ids]):
            self.nodes[host].watchers.add(node.number)

    def forget(self, node: Node, wrong: Mask) -> None:
        self.landmarks["sightings"][node.ids[wrong]] -= 1
        node.ids, node.pixels = node.ids[~wrong], node.pixels[~wrong]

    def points(self, ids: Ints) -> Points:
        chosen = self.landmarks.take(ids)
        points, variances = np.ascontiguousarray(chosen["point"]), np.ascontiguousarray(chosen["variance"])
        scale = np.maximum(points[:, 2], 0.5 * self.nearness[chosen["host"]])
        sure = (variances < (_SURE * scale) ** 2) & (chosen["sightings"] >= 2)
        return Points(self.poses[chosen["host"]], points, variances, sure)

    def neighbours(self, ids: Ints) -> list[tuple[Node, int]]:
        """The keyframes that see some of these landmarks, with how many, most first."""
        if not len(ids):
            return []
        hosts = np.unique(self.landmarks["host"][ids])
        numbers = sorted(set[int]().union(*(self.nodes[host].watchers for host in hosts)))
        older = numbers[:-_NEIGHBOURS]  # A much visited place must not cost more with every visit.
        nodes = [self.nodes[number] for number in older[:: 1 + len(older) // _NEIGHBOURS] + numbers[-_NEIGHBOURS:]]
        shared = np.isin(np.concatenate([node.ids for node in nodes]), ids, kind="table")
        owners = np.repeat(np.arange(len(nodes)), [len(node.ids) for node in nodes])
        counts = np.bincount(owners[shared], minlength=len(nodes))
        return [(nodes[i], int(counts[i])) for i in np.argsort(-counts, kind="stable") if counts[i]]

    def refocus(self, camera: Camera, nodes: list[Node], everything: bool = False) -> None:
        """Take a better lens, and aim the landmarks again that only their hosts have seen, or all of them."""
        self.camera = camera
        for node in nodes:
            its = self.landmarks[node.ids]
            stale = (its["host"] == node.number) & (everything | (its["sightings"] == 1))
            self.landmarks["point"][node.ids[stale], :2] = camera.rays(node.pixels[stale])[:, :2]

    def carry(self, moves: Iterable[tuple[Node, Similarity]]) -> None:
        """Move keyframes, each with the landmarks that it hosts."""
        scales = np.ones(len(self.nodes))
        for node, move in moves:
            self.poses[node.number] = move.pose(self.poses[node.number])
            scales[node.number] = move.scale
            node.scale *= move.scale
            self.moved.add(node.number)
        self.nearness[: len(scales)] /= scales
        by_landmark = scales[self.landmarks["host"]]
        self.landmarks["point"][:, 2] /= by_landmark
        self.landmarks["variance"] /= by_landmark**2


def motion_between(first: Pose, second: Pose, nearness: float) -> float:
    """Roughly the angle by which the view changed. A turn shows less that is new than a step does."""
    relative = invert(first) @ second
    turn = np.linalg.norm(cv2.Rodrigues(relative[:3, :3])[0])
    return float(np.linalg.norm(relative[:3, 3]) * nearness + 0.5 * turn)
