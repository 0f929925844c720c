"""Real pictures, where they are at hand."""

import numpy as np
import pytest
from scipy.spatial import procrustes

from support.needs import shared
from walksplat.capture.frame import Frame
from walksplat.capture.sources.files.inputs import open_input
from walksplat.capture.tracking.tracker import Tracker


@pytest.mark.parametrize("every", [3, -1])
def test_a_repeating_wallpaper_puts_no_photo_in_the_wrong_place(every):
    capture, tracker = shared("captures/fox"), Tracker()
    for index, frame in enumerate(list(open_input(capture / "images", 640).frames())[::every]):
        tracker.track(Frame(index, index, frame.image))
    placements = tracker.finish().placements.values()
    reference = np.loadtxt(capture / "reference.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))[::every]
    assert [placement.segment for placement in placements] == [0] * len(reference)
    assert np.sqrt(procrustes(reference, [placement.world_from_camera[:3, 3] for placement in placements])[2]) < 0.01


def test_two_clips_that_meet_only_at_a_wide_angle_become_one_scene():
    """The second ends some 20 degrees short of where the first began."""
    capture, tracker = shared("captures/toy"), Tracker()
    wanted = [*range(0, 150, 3), *range(702, 823, 3)]
    for index, frame in enumerate(open_input(capture / "video.mp4", 640).frames(set(wanted))):
        tracker.track(Frame(index, index / 30, frame.image))
    placements = tracker.finish(exhaustive=True).placements
    assert [placement.segment for placement in placements.values()] == [0] * len(wanted)
    reference = {int(row[0]): row[1:] for row in np.loadtxt(capture / "reference.csv", delimiter=",", skiprows=1)}
    pairs = [
        (reference[wanted[i]], its.world_from_camera[:3, 3]) for i, its in placements.items() if wanted[i] in reference
    ]
    assert np.sqrt(procrustes(*zip(*pairs, strict=True))[2]) < 0.03
