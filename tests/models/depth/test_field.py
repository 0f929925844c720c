import numpy as np
import pytest

from support.walks import orbit_walk
from walksplat.models.depth.field import DepthField


@pytest.fixture(scope="module")
def shot():
    walk = orbit_walk(4)
    return walk.keyframes(4)[0], walk.depth(0)


def errors(shot, depths=None, net=None, kept=slice(None)):
    keyframe, truth = shot
    depths = keyframe.sparse_depths if depths is None else depths
    field = DepthField(keyframe.frame.image, keyframe.sparse_pixels[kept], depths[kept], net)
    depth, doubt = field.at(keyframe.camera.pixel_grid()[::5, ::5].reshape(-1, 2))
    return np.abs(np.log(depth / truth[::5, ::5].ravel())), doubt


def test_colour_alone_gives_usable_depth_despite_outliers(shot):
    depths = shot[0].sparse_depths.copy()
    depths[::20] *= np.resize([2.0, 0.5], len(depths[::20]))
    assert np.median(errors(shot)[0]) < 0.06
    assert np.median(errors(shot, depths)[0]) < 0.07


def test_a_good_net_helps_whatever_its_scale_and_shift(shot):
    assert errors(shot, net=7 / shot[1] + 3)[0].mean() < 0.4 * errors(shot)[0].mean()


@pytest.mark.parametrize("kind", ["inverted", "mirrored", "flat", "not a number"])
def test_a_confidently_wrong_net_does_little_harm(shot, kind):
    truth = shot[1]
    net = {"inverted": truth, "mirrored": 1 / truth[:, ::-1], "flat": 0 * truth, "not a number": np.nan * truth}[kind]
    assert errors(shot, net=net)[0].mean() < 1.25 * errors(shot)[0].mean()


def test_doubt_is_high_where_there_are_no_anchors(shot):
    _, doubt = errors(shot, kept=shot[0].sparse_pixels[:, 0] < 160)
    columns = doubt.reshape(48, 64).mean(axis=0)
    assert columns[-10:].mean() > 2 * columns[:25].mean()
