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
