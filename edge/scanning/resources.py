"""What a scan runs on, prepared before its first frame: the device, the depth net, warm kernels and the tuning."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from ...capture.errors import UserError
from ...capture.tracking.settings import TrackerSettings
from ...models.backends import hardware as hardwares
from ...models.backends.hardware import Hardware
from ...models.backends.trial import disagreements, trial
from ...models.depth.loading import LoadedNet, load_net
from ...models.depth.model_file import DEFAULT_MODEL
from ...models.depth.net import DepthNet
from ...models.fitting.recipe import BALANCED, BEST, FAST, Recipe
from ...models.fitting.trainer import Trainer
from ...models.fitting.views import ReadPicture
from ...models.messages import brief
from ..events import Listener, Notice, Preparing
from ..settings import Device, Quality, Settings

NO_MODEL = "none"
# Parts of warnings, by which a later run knows those that it must renew.
WITHOUT_GPU, WITHOUT_NET = (
    "Fitting on the CPU, since the NVIDIA GPU cannot be used.",
    "Depth is guided by colour alone.",
)
_RECIPES = {Quality.FAST: FAST, Quality.BALANCED: BALANCED, Quality.BEST: BEST}


@dataclass(frozen=True)
class Resources:
    asked: Settings  # as the user gave them
    hardware: Hardware
    net: DepthNet | None
    depth_model: str
    warnings: list[str]
    seconds: float  # that preparing took
    recipe: Recipe
    tracking: TrackerSettings | None = None

    @property
    def settings(self) -> Settings:
        """With the device's defaults filled in."""
        return replace(self.asked, max_size=self.max_size, max_splats=self.max_splats)

    @property
    def max_size(self) -> int:
        """The long side of the final fit."""
        sizes = self.hardware.live_size, self.hardware.max_size, self.hardware.max_size * 3 // 2
        return self.asked.max_size or dict(zip(Quality, sizes, strict=True))[self.asked.quality]

    @property
    def live_size(self) -> int:
        """The long side at which frames are tracked, seeded and previewed."""
        return min(self.max_size, self.hardware.live_size)

    @property
    def max_splats(self) -> int:
        return self.asked.max_splats or self.hardware.max_splats

    def trainer(self, read_picture: ReadPicture, first_id: int = 0) -> Trainer:
        return Trainer(self.hardware, self.max_splats, read_picture, first_id)


def prepare(settings: Settings, listener: Listener) -> Resources:
    start, warnings = time.perf_counter(), []

    def announce(task: str) -> None:
        listener(Preparing(task))

    def warn(warning: str) -> None:
        warnings.append(warning)
        listener(Notice(warning))

    threadpool_limits(1, "blas")  # our matrices are small, and BLAS's idle threads spin on cores that we need
    hardware = choose_hardware(settings.device, announce, warn)
    loaded = choose_net(settings.depth_model, hardware, announce, warn)
    if hardware.is_gpu:
        depth = [f"The depth net runs on {loaded.runtime}.", *loaded.passed_over] if loaded else []
        listener(Notice(" ".join([f"Fitting on {hardware.name}.", *depth])))
    load_kernels(announce)
    net, depth_model = (loaded.net, settings.depth_model or DEFAULT_MODEL) if loaded else (None, NO_MODEL)
    return Resources(
        settings, hardware, net, depth_model, warnings, time.perf_counter() - start, _RECIPES[settings.quality]
    )


def choose_hardware(device: Device, announce: Callable[[str], None], warn: Callable[[str], None]) -> Hardware:
    """A GPU that was asked for and fails is an error. One that was merely found is a warning."""
    if device is not Device.CPU and hardwares.has_nvidia_gpu():
        try:
            return _proven(hardwares.cuda(announce))
        except (UserError, OSError) as error:  # the last: there is nowhere to keep its kernels
            if device is Device.CUDA:
                raise UserError(f"The NVIDIA GPU cannot be used. {error}") from error
            warn(f"{WITHOUT_GPU} {error}")
    elif device is Device.CUDA:
        raise UserError("--device cuda needs an NVIDIA GPU, and none is visible here. Leave it out to fit on the CPU.")
    return hardwares.cpu()


def choose_net(
    name: str | None, hardware: Hardware, announce: Callable[[str], None], warn: Callable[[str], None]
) -> LoadedNet | None:
    """Likewise: a model that was named and fails is an error, and the default one a warning."""
    try:
        return None if name == NO_MODEL else load_net(name or DEFAULT_MODEL, hardware, announce)
    except UserError as error:
        if name:
            raise
        warn(f"{error} {WITHOUT_NET}")
        return None


def load_kernels(announce: Callable[[str], None]) -> None:
    announce("Loading the kernels (the first run compiles them, in about a minute)")
    from .warmup import warm_up  # only here, so that `doctor` lives to tell of a library that is missing

    warm_up()


def _proven(gpu: Hardware) -> Hardware:
    """Drivers and compilers vary, so at every start the GPU must find what the CPU finds."""
    try:
        found = trial(gpu.make_backend)
    except Exception as error:  # whatever torch or gsplat raise, the CPU can still do the scan
        raise UserError(f"A trial fit failed on it: {brief(error)}. For more, run tools/gpu_check.py.") from error
    if wrong := disagreements(found, trial(hardwares.cpu().make_backend)):
        raise UserError(f"A trial fit on it gave wrong {', '.join(wrong)}. For more, run tools/gpu_check.py.")
    return gpu
