"""Landmarks as one picture shows them, found by flow from the last picture or by descriptors from a distant one."""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, Mask
from . import patches
from .atlas import Atlas, Node
from .features import Matches
from .shot import FINE_STEP, Shot

SAME, SIMILAR = 0.85, 0.75  # correlations: of a patch that is as it was, and of one that is still acceptable
_MAX_STRETCH = 1.7  # beyond it a template is cut afresh
_FLOW_WINDOW, _FLOW_LEVELS = (8, 8), 3  # at half size
_FLOW_REACH = 12.0  # pixels within which a wrong guess does no harm
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.05)
_LEAP_REACH, _RESCUE_REACH = 4, 2  # samples


@dataclass(frozen=True)
class Tracks:
    ids: Ints  # (N,)
    pixels: Floats  # (N, 2)
    warps: Floats  # (N, 2, 2) from the template's samples to pixels
    templates: Floats
    likeness: Floats  # (N,) of the picture to the template

    @classmethod
    def cut(cls, atlas: Atlas, shot: Shot, ids: Ints, pixels: Floats) -> "Tracks":
        warps = atlas.landmarks["step"][ids, None, None] * np.eye(2)
        return cls(ids, pixels, warps, patches.cut(shot.gray, pixels, warps), np.ones(len(ids)))

    @classmethod
    def joined(cls, *parts: "Tracks") -> "Tracks":
        """All the parts' tracks. Of a landmark's several, the first stays."""
        whole = cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))
        return whole[np.unique(whole.ids, return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Ints | Mask | slice) -> "Tracks":
        return Tracks(*(getattr(self, column.name)[which] for column in fields(self)))

    def aligned(self, shot: Shot, pixels: Floats, warps: Floats, reach: int = 0) -> "Tracks":
        pixels, warps, likeness = patches.align(shot.gray, self.templates, pixels, warps, reach)
        return Tracks(self.ids, pixels, warps, self.templates, likeness)

    def renewed(self, atlas: Atlas, shot: Shot) -> "Tracks":
        """With new templates for those whose look has changed."""
        stretch = np.linalg.svd(self.warps, compute_uv=False) / atlas.landmarks["step"][self.ids, None]
        stale = (self.likeness < SAME) | (stretch[:, 0] > _MAX_STRETCH) | (stretch[:, 1] < 1 / _MAX_STRETCH)
        return Tracks.joined(self[~stale], Tracks.cut(atlas, shot, self.ids[stale], self.pixels[stale]))


def follow(tracks: Tracks, before: Shot, after: Shot, expected: Floats) -> Tracks:
    """Follow tracks into the next picture, starting from the pixels where they are expected."""
    if not len(tracks):
        return tracks
    old, new = (cv2.resize(shot.gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for shot in (before, after))
    gain = (after.contrast + 1) / (before.contrast + 1)
    old = cv2.addWeighted(old, gain, old, 0, after.brightness - gain * before.brightness)

    def flow(start: Floats, guess: Floats) -> Floats:
        start, guess = ((pixels / 2 - 0.5).astype(np.float32) for pixels in (start, guess))
        settings = _FLOW_WINDOW, _FLOW_LEVELS, _FLOW_STOP, cv2.OPTFLOW_USE_INITIAL_FLOW, 1e-6
        halved: Floats = np.asarray(cv2.calcOpticalFlowPyrLK(old, new, start, guess, None, None, *settings)[0], float)
        return (halved.reshape(-1, 2) + 0.5) * 2

    flowed = flow(tracks.pixels, expected)
    found = tracks.aligned(after, flowed, tracks.warps)
    # The subject that the camera circles stays put in the picture, whatever its background does.
    again = np.flatnonzero((found.likeness <= SAME) & (np.linalg.norm(expected - tracks.pixels, axis=1) > _FLOW_REACH))
    if len(again):
        retried = tracks[again].aligned(after, flow(tracks.pixels[again], tracks.pixels[again]), tracks.warps[again])
        better = retried.likeness > SAME
        for column in ("pixels", "warps", "likeness"):
            getattr(found, column)[again[better]] = getattr(retried, column)[better]
    good = found.likeness > SAME
    if good.all():
        return found
    # Blur or a changed viewpoint may have spoilt the template: try the last picture's. Flow may have gone astray:
    # look where the neighbours went.
    rest, guesses = tracks[~good], flowed[~good]
    if good.sum() >= 3:
        near = KDTree(tracks.pixels[good]).query(rest.pixels, 3)[1]
        surprise = np.median((found.pixels - expected)[good][near], axis=1)
        astray = found.likeness[~good] < SIMILAR
        guesses[astray] = (expected[~good] + surprise)[astray]
    recent = patches.cut(before.gray, rest.pixels, rest.warps)
    pixels, warps, likeness = patches.align(after.gray, recent, guesses, rest.warps, _RESCUE_REACH)
    rescued = replace(rest, pixels=pixels, warps=warps, likeness=np.zeros(len(rest)))
    return Tracks.joined(found[good], rescued[likeness > SAME], found[found.likeness > SIMILAR])


def add_matched_landmarks(atlas: Atlas, node: Node, matches: Matches) -> None:
    """What matched once is likely to match again, so it is worth a landmark."""
    pixels = matches.source[node.shot.spread(matches.source, np.zeros(len(matches.source)), 0.5)]
    if len(node.ids):
        pixels = pixels[KDTree(node.pixels).query(pixels)[0] > 0.3 * node.shot.cell]
    atlas.add_landmarks(node, pixels, np.full(len(pixels), FINE_STEP))


def leap(atlas: Atlas, node: Node, shot: Shot, matches: Matches) -> Tracks:
    """Find a keyframe's landmarks in a distant picture: each goes where a descriptor match near it went."""
    waiting, found = Tracks.cut(atlas, node.shot, node.ids, node.pixels), []
    for rank in (1, 2):
        near = KDTree(matches.source).query(waiting.pixels, [rank])[1][:, 0]
        warps = matches.warps[near]
        guesses = matches.target[near] + np.einsum("nij,nj->ni", warps, waiting.pixels - matches.source[near])
        tried = waiting.aligned(shot, guesses, warps @ waiting.warps, _LEAP_REACH)
        found.append(tried[tried.likeness > SIMILAR])
        waiting = waiting[tried.likeness <= SIMILAR]
    return Tracks.joined(*found)
