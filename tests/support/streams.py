"""Scenes and scripted scans for the stream's tests."""

import numpy as np

from walksplat.capture.camera import Camera
from walksplat.export.stream.decoder import StreamDecoder
from walksplat.export.stream.encoder import StreamEncoder
from walksplat.export.stream.wire import HELLO, split
from walksplat.models.gaussians import Gaussians

CAMERA = Camera(640, 360, 500.0)
PATH = np.eye(4)[None]
UP = np.array([0.0, -1.0, 0.0])


def cloud(count, seed=0, degree=0, centre=(0, 0, 1)):
    """Gaussians a few pixels wide. By default all are in view."""
    rng = np.random.default_rng(seed)
    sh = rng.normal(size=(count, (degree + 1) ** 2, 3))
    sh[:, 1:] *= 0.1
    return Gaussians(
        rng.uniform(-0.2, 0.2, (count, 3)) + centre,
        rng.uniform(-6, -4.5, (count, 3)),
        rng.normal(size=(count, 4)),
        rng.uniform(-1, 3, count),
        sh,
    )


def decoded(*pieces):
    decoder = StreamDecoder()
    for piece in (HELLO, *pieces):
        decoder.push(piece)
    decoder.finish()
    return decoder


def kinds(data):
    return [kind for kind, _ in split(data)]


def assert_same_scene(one, other):
    np.testing.assert_array_equal(one.ids, other.ids)
    for name, array in vars(one.gaussians).items():
        np.testing.assert_array_equal(array, getattr(other.gaussians, name), err_msg=name)


def churning_scan(previews, count, seed=0, bitrate=2e6):
    """What the encoder says, twice a second, while Gaussians come, go, change and swap rows."""
    rng, encoder = np.random.default_rng(seed), StreamEncoder(bitrate)
    ids, gaussians = np.arange(count), cloud(count, seed)
    for index in range(previews):
        kept, fresh = rng.permutation(len(ids))[: count * 9 // 10], count // 10
        ids = np.concatenate([ids[kept], count + index * fresh + np.arange(fresh)])
        gaussians = Gaussians.concatenate([gaussians[kept], cloud(fresh, rng)])
        gaussians = Gaussians(
            *(array + rng.normal(0, array.std() / 40, array.shape) for array in vars(gaussians).values())
        )
        yield encoder.update(ids, gaussians, CAMERA, PATH, UP, now=index / 2)
