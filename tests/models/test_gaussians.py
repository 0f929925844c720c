import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from support.backend_suite import POSE, holding, psnr, scene
from walksplat.capture.camera import Camera
from walksplat.capture.geometry import Similarity
from walksplat.models.backends.cpu.backend import CpuBackend


@pytest.mark.parametrize("degree", range(4))
def test_a_scene_looks_the_same_from_a_camera_that_moved_with_it(degree):
    camera, gaussians = Camera(64, 48, 60), scene(100, degree)
    move = Similarity(Rotation.random(rng=degree).as_matrix(), np.array([3.0, -2, 5]), 2.5)
    before = holding(CpuBackend, gaussians).render(camera, POSE)
    after = holding(CpuBackend, gaussians.transformed(move)).render(camera, move.pose(POSE))
    assert psnr(before.colour, after.colour) > 70


@pytest.mark.parametrize("radial", [-0.15, 0, 0.2])
def test_rays_undo_projection(radial):
    camera = Camera(64, 48, 50, radial)
    np.testing.assert_allclose(camera.project(camera.rays(camera.pixel_grid())), camera.pixel_grid(), atol=1e-3)
