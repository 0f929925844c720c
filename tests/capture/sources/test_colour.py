"""HDR recordings are made here from light, by the forward curves of ITU-R BT.2100."""

import numpy as np
import pytest

from support.media import blotches, difference, write_video
from walksplat.capture.sources.colour import HLG, PQ
from walksplat.capture.sources.files.inputs import open_input

BT2020_FROM_709 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def signal_of(nits, transfer):
    if transfer == PQ:
        power = (nits / 10000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    shown = nits / 1000
    scene = shown * (shown @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
    return np.where(
        scene <= 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.maximum(12 * scene - 0.28467, 1e-9)) + 0.55991
    )


def through_hdr(folder, lights, transfer, color_range=1):
    """`lights` are linear sRGB pictures, in which reference white is 1."""
    signals = [np.uint16(65535 * signal_of(203 * light @ BT2020_FROM_709.T, transfer)) for light in lights]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": color_range}
    path = write_video(folder / "hdr.mp4", signals, codec="libx265", pixels="yuv420p10le", **tags)
    return [frame.image for frame in open_input(path, 640).frames()]


@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_mid_tones_match_an_sdr_picture(tmp_path, transfer, color_range):
    (picture,) = through_hdr(tmp_path, [((blotches() / 255 + 0.055) / 1.055) ** 2.4], transfer, color_range)
    assert difference(picture, blotches()) < 2


@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_reference_white_is_near_white_and_highlights_keep_their_order_and_hue(tmp_path, transfer):
    lights = [np.full((64, 64, 3), light) for light in (0.18, 1, 1.5, 4, (3, 1.5, 0.3))]
    grey, white, bright, brightest, orange = (
        picture[32, 32].astype(int) for picture in through_hdr(tmp_path, lights, transfer)
    )
    assert grey == pytest.approx([118] * 3, abs=2)
    assert 238 <= white.min() <= white.max() < bright.min() <= bright.max() < brightest.min()
    assert orange == pytest.approx([253, 186, 88], abs=4)
