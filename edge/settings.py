"""The settings of a scan. One declaration gives the flag, its help and what scan.json stores."""

from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Annotated, Self, get_args

from typer import Option

from ..capture.errors import UserError


class Quality(StrEnum):
    FAST = "fast"
    BALANCED = "balanced"
    BEST = "best"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class Settings:
    quality: Annotated[Quality, Option(help="How long to keep fitting after the last frame.")] = Quality.BALANCED
    max_size: Annotated[
        int | None,
        Option(min=96, max=4096, metavar="PX", help="Long side of the fitted pictures.", show_default="by device"),
    ] = None
    max_splats: Annotated[
        int | None, Option(min=1000, metavar="N", help="The most Gaussians in a scene.", show_default="by device")
    ] = None
    device: Annotated[Device, Option(help="Where to fit.")] = Device.AUTO
    depth_model: Annotated[
        str | None,
        Option(metavar="M", help="An ONNX file, a hub repository, or none.", show_default="Depth Anything V2 Small"),
    ] = None
    holdout: Annotated[
        int | None, Option(min=2, metavar="N", help="Pose frames 0, N, 2N, ... but never fit them, to score on them.")
    ] = None

    def holds_out(self, index: int) -> bool:
        return self.holdout is not None and index % self.holdout == 0

    def checked(self) -> Self:
        """For settings that did not come through their flags, which check the same."""
        for field in fields(self):
            value, flag = getattr(self, field.name), get_args(field.type)[1]
            if flag.min and value is not None and not flag.min <= value <= (flag.max or value):
                bounds = f"from {flag.min} to {flag.max}" if flag.max else f"at least {flag.min}"
                raise UserError(f"{field.name} must be {bounds}, not {value}.")
        try:
            return replace(self, quality=Quality(self.quality), device=Device(self.device))
        except ValueError as error:
            raise UserError(f"{error}.") from None
