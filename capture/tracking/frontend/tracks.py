"""Landmarks as one frame shows them: found by pyramidal Lucas-Kanade flow, or by wide-baseline matching."""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, Mask
from ..map.atlas import Atlas, MapKeyframe
from . import patches
from .features import Matches
from .tracking_frame import FINE_STEP, TrackingFrame

SAME_NCC, SIMILAR_NCC = 0.85, 0.75  # of a patch that is as it was, and of one that is still acceptable
_MAX_STRETCH = 1.7  # beyond it a template is cut afresh
_FLOW_WINDOW, _FLOW_LEVELS = (8, 8), 3  # at half size
_FLOW_REACH = 12.0  # pixels within which a wrong guess does no harm
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.05)
_WIDE_BASELINE_REACH, _RESCUE_REACH = 4, 2  # samples


@dataclass(frozen=True)
class Tracks:
    ids: Ints  # (N,)
    pixels: Floats  # (N, 2)
    warps: Floats  # (N, 2, 2) from the template's samples to pixels
    templates: Floats
    ncc: Floats  # (N,) of the picture to the template

    @classmethod
    def cut(cls, atlas: Atlas, frame: TrackingFrame, ids: Ints, pixels: Floats) -> "Tracks":
        warps = atlas.landmarks["sample_step"][ids, None, None] * np.eye(2)
        return cls(ids, pixels, warps, patches.cut(frame.gray, pixels, warps), np.ones(len(ids)))

    @classmethod
    def joined(cls, *parts: "Tracks") -> "Tracks":
        """All the parts' tracks. Of a landmark's several, the first stays."""
        whole = cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))
        return whole[np.unique(whole.ids, return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Ints | Mask | slice) -> "Tracks":
        return Tracks(*(getattr(self, column.name)[which] for column in fields(self)))

    def aligned(self, frame: TrackingFrame, pixels: Floats, warps: Floats, reach: int = 0) -> "Tracks":
        pixels, warps, ncc = patches.align(frame.gray, self.templates, pixels, warps, reach)
        return Tracks(self.ids, pixels, warps, self.templates, ncc)

    def renewed(self, atlas: Atlas, frame: TrackingFrame) -> "Tracks":
        """With new templates for those whose look has changed."""
        stretch = np.linalg.svd(self.warps, compute_uv=False) / atlas.landmarks["sample_step"][self.ids, None]
        stale = (self.ncc < SAME_NCC) | (stretch[:, 0] > _MAX_STRETCH) | (stretch[:, 1] < 1 / _MAX_STRETCH)
        return Tracks.joined(self[~stale], Tracks.cut(atlas, frame, self.ids[stale], self.pixels[stale]))


def track_by_flow(tracks: Tracks, before: TrackingFrame, after: TrackingFrame, expected: Floats) -> Tracks:
    """Follow tracks into the next picture, starting from the pixels where they are expected."""
    if not len(tracks):
        return tracks
    old, new = (cv2.resize(frame.gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for frame in (before, after))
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
    again = np.flatnonzero((found.ncc <= SAME_NCC) & (np.linalg.norm(expected - tracks.pixels, axis=1) > _FLOW_REACH))
    if len(again):
        retried = tracks[again].aligned(after, flow(tracks.pixels[again], tracks.pixels[again]), tracks.warps[again])
        better = retried.ncc > SAME_NCC
        for column in ("pixels", "warps", "ncc"):
            getattr(found, column)[again[better]] = getattr(retried, column)[better]
    good = found.ncc > SAME_NCC
    if good.all():
        return found
    # Blur or a changed viewpoint may have spoilt the template: try the last picture's. Flow may have gone astray:
    # look where the neighbours went.
    rest, guesses = tracks[~good], flowed[~good]
    if good.sum() >= 3:
        near = KDTree(tracks.pixels[good]).query(rest.pixels, 3)[1]
        surprise = np.median((found.pixels - expected)[good][near], axis=1)
        astray = found.ncc[~good] < SIMILAR_NCC
        guesses[astray] = (expected[~good] + surprise)[astray]
    recent = patches.cut(before.gray, rest.pixels, rest.warps)
    pixels, warps, ncc = patches.align(after.gray, recent, guesses, rest.warps, _RESCUE_REACH)
    rescued = replace(rest, pixels=pixels, warps=warps, ncc=np.zeros(len(rest)))
    return Tracks.joined(found[good], rescued[ncc > SAME_NCC], found[found.ncc > SIMILAR_NCC])


def add_matched_landmarks(atlas: Atlas, keyframe: MapKeyframe, matches: Matches) -> None:
    """What matched once is likely to match again, so it is worth a landmark."""
    pixels = matches.source[keyframe.frame.spread(matches.source, np.zeros(len(matches.source)), 0.5)]
    if len(keyframe.ids):
        pixels = pixels[KDTree(keyframe.pixels).query(pixels)[0] > 0.3 * keyframe.frame.cell]
    atlas.add_landmarks(keyframe, pixels, np.full(len(pixels), FINE_STEP))


def match_wide_baseline(atlas: Atlas, keyframe: MapKeyframe, frame: TrackingFrame, matches: Matches) -> Tracks:
    """Find a keyframe's landmarks in a distant picture: each goes where a descriptor match near it went."""
    waiting, found = Tracks.cut(atlas, keyframe.frame, keyframe.ids, keyframe.pixels), []
    for rank in (1, 2):
        near = KDTree(matches.source).query(waiting.pixels, [rank])[1][:, 0]
        warps = matches.warps[near]
        guesses = matches.target[near] + np.einsum("nij,nj->ni", warps, waiting.pixels - matches.source[near])
        tried = waiting.aligned(frame, guesses, warps @ waiting.warps, _WIDE_BASELINE_REACH)
        found.append(tried[tried.ncc > SIMILAR_NCC])
        waiting = waiting[tried.ncc <= SIMILAR_NCC]
    return Tracks.joined(*found)
