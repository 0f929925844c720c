"""Everything slow that can be done before the first frame: choose the device, fetch the net, compile, warm up."""

import time
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from ..capture.camera import Camera
from ..capture.errors import UserError
from ..models.backends import hardware as hardwares
from ..models.backends.base import Rates, Step, View
from ..models.backends.hardware import Hardware
from ..models.depth.model_file import DEFAULT_MODEL, find_model
from ..models.depth.net import DepthNet
from ..models.depth.runtime import OnnxRunner
from ..models.fitting import recipe
from ..models.fitting.mapper import Mapper
from ..models.fitting.views import ReadPicture
from ..models.gaussians import Gaussians
from .events import Listener, Notice, Preparing
from .settings import Quality, Settings

NO_MODEL = "none"
_RECIPES = {Quality.FAST: recipe.FAST, Quality.BALANCED: recipe.BALANCED, Quality.BEST: recipe.BEST}


@dataclass(frozen=True)
class Toolkit:
    settings: Settings  # with the device's defaults filled in
    hardware: Hardware
    net: DepthNet | None
    depth_model: str
    warnings: list[str]
    seconds: float  # that preparing took

    @property
    def max_size(self) -> int:
        return self.settings.max_size or self.hardware.max_size

    @property
    def recipe(self) -> recipe.Recipe:
        return _RECIPES[self.settings.quality]

    def mapper(self, read_picture: ReadPicture, first_id: int = 0) -> Mapper:
        return Mapper(self.hardware, self.settings.max_splats or self.hardware.max_splats, read_picture, first_id)


def prepare(settings: Settings, listener: Listener) -> Toolkit:
    start = time.perf_counter()
    threadpool_limits(1, "blas")  # our matrices are small, and BLAS's idle threads spin on cores that we need
    hardware = hardwares.cpu()
    net, depth_model, warnings = None, settings.depth_model or DEFAULT_MODEL, []
    try:
        net = None if depth_model == NO_MODEL else _load_net(depth_model, listener)
    except UserError as error:
        if settings.depth_model:
            raise
        depth_model, warnings = NO_MODEL, [f"{error} Depth is guided by colour alone."]
    for warning in warnings:
        listener(Notice(warning))
    listener(Preparing("Loading the kernels (the first run compiles them, in about half a minute)"))
    _warm_up(hardware)
    settings = replace(
        settings,
        max_size=settings.max_size or hardware.max_size,
        max_splats=settings.max_splats or hardware.max_splats,
    )
    return Toolkit(settings, hardware, net, depth_model, warnings, time.perf_counter() - start)


def _load_net(name: str, listener: Listener) -> DepthNet:
    path = find_model(name, lambda: listener(Preparing(f"Downloading the depth model {name}, once")))
    listener(Preparing("Loading the depth model"))
    try:
        net = DepthNet(OnnxRunner(path))
        net.inverse_depth(np.zeros((48, 64, 3), np.uint8))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise UserError(f"The depth model {name} does not run: {' '.join(str(error).split())[:200]}") from error
    return net


def _warm_up(hardware: Hardware) -> None:
    backend, camera = hardware.make_backend(), Camera(32, 32, 32.0)
    backend.append(
        Gaussians(np.array([[0, 0, 4.0]]), np.zeros((1, 3)), np.ones((1, 4)), np.zeros(1), np.ones((1, 1, 3)))
    )
    backend.add_view(0, View(np.ones((32, 32, 4), np.uint8), np.ones((2, 2, 2), np.float32)))
    backend.step(Step(0, camera, np.eye(4), np.ones((2, 3)), Rates(0, 0, 0, 0, 0, 0), depth_weight=1.0))
    backend.keep(np.arange(len(backend.snapshot())))
