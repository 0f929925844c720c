"""What every back end must do. Each check takes a function that makes an empty back end, and needs no pytest."""

from dataclasses import asdict, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from support import reference
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import invert, make_pose, transform
from walksplat.models.backends import base
from walksplat.models.backends.base import Rates, Step, View
from walksplat.models.gaussians import Gaussians

POSE = make_pose(Rotation.from_rotvec([0.3, -0.5, 0.2]).as_matrix(), [0.4, -0.2, 0.7])
STILL = Rates(0, 0, 0, 0, 0, 0)
NEUTRAL = np.array([[1.0, 1, 1], [0, 0, 0]])


def scene(count, degree, seed=0, sizes=(-4.5, -1.5)):
    """Lopsided Gaussians in front of POSE, beside it and behind it."""
    random = np.random.default_rng(seed)
    local = random.uniform([-1.6, -1.3, 1], [1.6, 1.3, 3], (count, 3))
    local[::11, 2] *= -1
    return Gaussians(
        transform(POSE, local),
        random.uniform(*sizes, (count, 3)),
        random.normal(size=(count, 4)),
        random.uniform(-3, 4, count),
        random.normal(size=(count, (degree + 1) ** 2, 3)) * np.r_[1.2, [0.15] * 15][: (degree + 1) ** 2, None],
    )


def fields_of(gaussians):
    return {name: array.astype(np.float64) for name, array in asdict(gaussians).items()}


def holding(make, gaussians):
    backend = make()
    backend.append(gaussians)
    return backend


def psnr(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2) + 1e-20)


def random_view(camera, seed=1):
    random = np.random.default_rng(seed)
    photo = cv2.resize(random.integers(0, 256, (6, 7, 4), np.uint8), (camera.width, camera.height))
    return View(photo, random.uniform(0.2, 0.9, (5, 4, 2)).astype(np.float32))


def view_of(render):
    photo = np.dstack([render.colour.clip(0, 1), np.ones_like(render.alpha)])
    return View((photo * 255).round().astype(np.uint8))


def assert_close(name, found, expected, share):
    error = np.linalg.norm(np.ravel(found) - np.ravel(expected)) / np.linalg.norm(expected)
    assert error < share, f"{name} is off by {error:.2%}"


def check_pictures_match_the_reference(make):
    cases = [(Camera(97, 70, 80), 3, 400), (Camera(64, 32, 30), 0, 1500), (Camera(33, 131, 150), 1, 200)]
    for seed, (camera, degree, count) in enumerate(cases):
        gaussians = scene(count, degree, seed)
        planes, weights = reference.render(fields_of(gaussians), camera, invert(POSE))
        backend = holding(make, gaussians)
        found, alpha = backend.render(camera, POSE), weights.sum(0)
        assert psnr(found.colour, planes[..., :3]) > 65
        assert psnr(found.alpha, alpha) > 65
        assert psnr(found.depth * found.alpha, planes[..., 3]) > 55
        assert_close("contributions", backend.contributions(camera, POSE), weights.mean((1, 2)), 0.01)


def check_gradients_match_finite_differences(make):
    camera, gaussians = Camera(45, 38, 42), scene(20, 3, seed=3, sizes=(-2.8, -0.8))
    view, exposure = random_view(camera), np.array([[1.1, 0.9, 1.05], [0.02, -0.03, 0.01]])
    step = Step(0, camera, POSE, exposure, replace(STILL, harmonics=0.01), (0.2, 0.5, 0.9), depth_weight=0.3)
    backend = holding(make, gaussians)
    backend.add_view(0, view)
    backend.step(step)
    (found,) = backend.take_view_gradients()
    gradients = {name: moment / (1 - base.ADAM_BETA1) for name, moment in fields_of(backend.momentum()).items()}
    moved = (gaussians.sh - backend.snapshot().sh)[:, 1:] / step.rates.harmonics
    gradients["sh"] = np.concatenate([gradients["sh"], moved * np.abs(gradients["sh"])], axis=1)

    fields, nudge = fields_of(gaussians), np.zeros(6)

    def loss():
        pose = make_pose(Rotation.from_rotvec(nudge[3:]).as_matrix(), nudge[:3]) @ invert(POSE)
        return reference.loss(fields, step, view, pose, exposure)

    def differences(array, indices):
        partials = []
        for index in indices:
            array.flat[index] += 1e-7
            partials.append((sum(loss()) - sum(start)) / 1e-7)
            array.flat[index] -= 1e-7
        return partials

    start = loss()
    assert_close("loss", found.loss, start[0], 1e-3)
    assert_close("translation", found.pose[:3], differences(nudge, range(3)), 0.01)
    assert_close("rotation", found.pose[3:], differences(nudge, range(3, 6)), 0.01)
    assert_close("exposure", found.exposure, differences(exposure, range(6)), 0.01)
    for name, array in fields.items():
        indices = range(0, array.size, 5 if name == "sh" else 1)
        assert_close(name, gradients[name].flat[indices], differences(array, indices), 0.01)


def check_loss_of_a_tall_picture(make):
    camera, gaussians = Camera(21, 300, 200), scene(60, 0)
    view, backend = random_view(camera), holding(make, gaussians)
    backend.add_view(0, view)
    step = Step(0, camera, POSE, NEUTRAL, STILL)
    backend.step(step)
    (found,) = backend.take_view_gradients()
    start, brighter = (
        reference.loss(fields_of(gaussians), step, view, invert(POSE), NEUTRAL + np.array([[0], [lift]]))[0]
        for lift in (0, 1e-7)
    )
    assert_close("loss", found.loss, start, 1e-3)
    assert_close("offset", found.exposure[1].sum(), (brighter - start) / 1e-7, 0.01)


def check_adam_moves_only_what_shows(make):
    camera, gaussians = Camera(64, 48, 60), scene(50, 0)
    backend = holding(make, gaussians)
    backend.add_view(0, random_view(camera))
    turned_away = POSE @ np.diag([-1.0, 1, -1, 1])
    backend.step(Step(0, camera, turned_away, NEUTRAL, STILL))
    backend.take_statistics()
    backend.step(Step(0, camera, POSE, NEUTRAL, Rates(0.001, 0.02, 0.03, 0.04, 0.05, 0)))
    after, statistics = backend.snapshot(), backend.take_statistics()

    shares = reference.render(fields_of(gaussians), camera, invert(POSE))[1].mean((1, 2))
    shown, hidden = shares > 1e-4, shares == 0
    assert shown.sum() > 10 and hidden.sum() > 5
    np.testing.assert_array_equal(after.means[hidden], gaussians.means[hidden])
    np.testing.assert_allclose(abs(after.opacity_logits - gaussians.opacity_logits)[shown], 0.04, rtol=1e-3)
    depths = transform(invert(POSE), gaussians.means)[:, 2:]
    np.testing.assert_allclose((abs(after.means - gaussians.means) / depths)[shown], 0.001, rtol=1e-2)
    assert (statistics.visits[shown] == 1).all() and not statistics.visits[hidden].any()
    assert (statistics.screen_gradient[shown] > 0).all()
    assert_close("weight", statistics.weight, shares, 0.01)
    assert not backend.take_statistics().visits.any()


def check_colours_are_capped(make):
    camera, gaussians = Camera(64, 48, 60), scene(50, 0)
    backend = holding(make, gaussians)
    backend.add_view(0, random_view(camera))
    backend.step(Step(0, camera, POSE, NEUTRAL, STILL, max_colour=0.8))
    shown = backend.take_statistics().visits[:, None] > 0
    expected = np.where(shown, np.minimum(gaussians.colours, 0.8), gaussians.colours)
    assert (expected != gaussians.colours).any()
    np.testing.assert_allclose(backend.snapshot().colours, expected, atol=1e-6)


def check_error_statistic(make):
    camera, gaussians = Camera(64, 48, 60), scene(50, 0)
    backend, view = holding(make, gaussians), random_view(camera)
    backend.add_view(0, view)
    backend.step(Step(0, camera, POSE, NEUTRAL, STILL))
    planes, weights = reference.render(fields_of(gaussians), camera, invert(POSE))
    errors = np.abs(planes[..., :3] - view.photo[..., :3] / 255).sum(-1) * view.photo[..., 3] / 255
    assert_close("error", backend.take_statistics().error, (weights * errors).mean((1, 2)), 0.01)


def check_rows_keep_their_values_and_moments(make):
    camera, first, second = Camera(64, 48, 60), scene(37, 0), scene(21, 2, seed=1)
    backend = holding(make, first)
    backend.add_view(0, random_view(camera))
    backend.step(Step(0, camera, POSE, NEUTRAL, STILL))
    moments, rows = backend.momentum(), np.array([36, 2, 17, 5, 30, 31, 8])
    backend.keep(rows)
    backend.append(second)
    backend.update(np.array([1, 9]), second[:2])

    expected = Gaussians.concatenate([first[rows], second])[np.r_[0, 7, 2:9, 8, 10:28]]
    assert len(backend) == 28
    np.testing.assert_equal(asdict(backend.snapshot()), asdict(expected))
    np.testing.assert_equal(asdict(backend.snapshot(np.array([20, 3]))), asdict(expected[np.array([20, 3])]))
    np.testing.assert_array_equal(backend.momentum().means, np.r_[moments.means[rows], np.zeros((21, 3))])
    assert psnr(backend.render(camera, POSE).colour, holding(make, expected).render(camera, POSE).colour) > 90


def check_copies_and_updates_leave_the_harmonics_in_place(make):
    camera, gaussians, plain, rows = Camera(64, 48, 60), scene(37, 2), scene(2, 0, seed=1), np.array([36, 2, 17])
    backend = holding(make, gaussians)
    backend.add_view(0, random_view(camera))
    backend.step(Step(0, camera, POSE, NEUTRAL, STILL))
    backend.duplicate(rows)
    backend.update(np.array([38, 5]), plain)

    expected = Gaussians.concatenate([gaussians, gaussians[rows]])
    for name, array in vars(expected.with_degree(0)).items():
        array[[38, 5]] = getattr(plain, name)
    for degree in range(4):
        np.testing.assert_equal(asdict(backend.snapshot(degree=degree)), asdict(expected.with_degree(min(degree, 2))))
    assert backend.momentum().means[rows].any() and not backend.momentum().means[37:].any()


def check_nothing_in_view(make):
    camera, backend = Camera(40, 30, 40), make()
    backend.add_view(0, random_view(camera))
    for _ in range(2):
        assert not backend.render(camera, POSE).alpha.any()
        backend.step(Step(0, camera, POSE, NEUTRAL, STILL))
        assert not backend.take_view_gradients()[0].pose.any()
        assert len(backend.contributions(camera, POSE)) == len(backend.snapshot()) == len(backend)
        backend.append(scene(1, 0))


def check_fitting_recovers_a_picture(make):
    camera, truth = Camera(64, 48, 60), scene(80, 0, sizes=(-3, -1.5))
    target = view_of(holding(make, truth).render(camera, POSE))
    backend = holding(make, replace(truth, means=truth.means + 0.02, sh=truth.sh * 0.5))
    backend.add_view(7, target)
    for _ in range(120):
        backend.step(Step(7, camera, POSE, NEUTRAL, Rates(5e-4, 0.01, 0.005, 0.03, 0.03, 0)))
    assert psnr(backend.render(camera, POSE).colour.clip(0, 1), target.photo[..., :3] / 255) > 35


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
