"""What a back end does. It holds the Gaussians, their Adam moments and the views; it decides nothing."""

from dataclasses import dataclass
from math import inf
from typing import Protocol

from ...capture.arrays import Floats, Ints, Picture, Pose
from ...capture.camera import Camera
from ..gaussians import Gaussians
from ..harmonics import MAX_DEGREE

# Rendering follows gsplat's classic mode.
NEAR = 0.01
BLUR = 0.3  # square pixels, added to each projected variance
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999
MIN_TRANSMITTANCE = 1e-4
FRUSTUM_MARGIN = 1.3  # the projection is linearised no further out than this many half fields of view

SSIM_SHARE = 0.2  # loss = (1 - share) * L1 + share * (1 - SSIM)
SSIM_RADIUS = 3  # the usual 5 costs a third more, and fits no better
SSIM_SIGMA, SSIM_C1, SSIM_C2 = 1.5, 1e-4, 9e-4
ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON = 0.9, 0.99, 1e-15


@dataclass(frozen=True)
class Render:
    colour: Floats  # (H, W, 3) over black, not clipped
    depth: Floats  # (H, W): the blended z, divided by alpha
    alpha: Floats  # (H, W)


@dataclass(frozen=True)
class View:
    """An undistorted picture to fit."""

    photo: Picture  # uint8 (H, W, 4): RGB, and how much each pixel counts
    inverse_depth: Floats | None = None  # (h, w, 2), stretched over the photo: a prior, and how much it counts


@dataclass(frozen=True)
class Rates:
    """Step sizes for Adam, whose bias correction counts each Gaussian's own steps."""

    means: float  # as a share of each one's z in this view
    log_scales: float
    quaternions: float
    opacity_logits: float
    colours: float  # the first harmonic
    harmonics: float  # the others have no moments: their gradient is divided by the first one's Adam denominator


@dataclass(frozen=True)
class Step:
    """The loss compares weight * (gain * render + offset) with weight * photo. SSIM's window sees zeros outside."""

    view: int
    camera: Camera  # of the view's size
    world_from_camera: Pose
    exposure: Floats  # (2, 3): gain and offset for each channel
    rates: Rates
    background: tuple[float, float, float] = (0.0, 0.0, 0.0)
    max_colour: float = inf  # the step leaves no average colour above this, among those that it moves
    depth_weight: float = 0.0  # of the mean weighted L1 between the blended 1 / z and the view's prior


@dataclass(frozen=True)
class ViewGradient:
    view: int
    loss: float  # without the depth term
    pose: Floats  # (6,): for a small translation, then rotation, of the scene in camera axes
    exposure: Floats  # (2, 3)


@dataclass(frozen=True)
class Statistics:
    """Sums for each Gaussian, (N,), over the steps since they were last taken."""

    visits: Floats  # steps in which it showed
    screen_gradient: Floats  # length of the loss's gradient at its projected centre, per image width
    weight: Floats  # share of the picture that it painted
    error: Floats  # the same, with each pixel counted by its absolute error, summed over channels


class Backend(Protocol):
    """A verb that runs out of memory raises MemoryError, and leaves every row as it was."""

    def __len__(self) -> int: ...

    def add_view(self, key: int, view: View) -> None:
        """Adds or replaces a view."""

    def remove_view(self, key: int) -> None: ...

    def step(self, step: Step) -> None:
        """Renders one view and moves the Gaussians that show in it, by Adam. It may return before it is done."""

    def take_view_gradients(self) -> list[ViewGradient]:
        """One for each step since the last call."""

    def take_statistics(self) -> Statistics: ...

    def render(self, camera: Camera, world_from_camera: Pose) -> Render: ...

    def contributions(self, camera: Camera, world_from_camera: Pose) -> Floats:
        """The share of this picture that each Gaussian paints, (N,)."""

    def append(self, gaussians: Gaussians) -> None:
        """Adds rows with fresh moments. The degree of harmonics rises to theirs."""

    def duplicate(self, rows: Ints) -> None:
        """Appends copies of these rows, with fresh moments."""

    def update(self, rows: Ints, gaussians: Gaussians) -> None:
        """Overwrites rows. Their moments stay, and so do their harmonics above the degree of `gaussians`."""

    def keep(self, rows: Ints) -> None:
        """Keeps only these rows, in this order."""

    def snapshot(self, rows: Ints | None = None, degree: int = MAX_DEGREE) -> Gaussians:
        """A copy of these rows, or of all, without harmonics above `degree`."""

    def momentum(self) -> Gaussians:
        """Adam's first moments, at degree 0: checks read the gradients from them."""
