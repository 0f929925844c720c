"""What a phone says about itself on the data channel."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictBool, TypeAdapter, ValidationError

from .encoded import Vector

MAX_MESSAGE_LENGTH = 1024
_GRAVITY_LIFETIME_SECONDS = 0.5
_MIN_GRAVITY_LENGTH = 1e-3

Component = Annotated[float, Field(strict=True, ge=-1e3, le=1e3)]


class _GravityMessage(BaseModel):
    type: Literal["gravity"]
    up: tuple[Component, Component, Component]


class _VisibilityMessage(BaseModel):
    type: Literal["visibility"]
    hidden: StrictBool


_MESSAGE: TypeAdapter[_GravityMessage | _VisibilityMessage] = TypeAdapter(_GravityMessage | _VisibilityMessage)


def unit(up: Vector) -> Vector | None:
    """None if it is too short to have a direction."""
    length = math.hypot(*up)
    return (up[0] / length, up[1] / length, up[2] / length) if length >= _MIN_GRAVITY_LENGTH else None


class Sensors:
    def __init__(self) -> None:
        self.hidden = False  # a page in the background sends black or frozen pictures
        self._up: Vector | None = None
        self._up_at = -math.inf

    def read(self, text: str | bytes, now: float) -> None:
        """Takes in one message. What it does not understand, it ignores: a scan needs none of them."""
        if len(text) > MAX_MESSAGE_LENGTH:
            return
        try:
            message = _MESSAGE.validate_json(text)
        except ValidationError:
            return
        if isinstance(message, _VisibilityMessage):
            self.hidden = message.hidden
        elif up := unit(message.up):
            self._up, self._up_at = up, now

    def up(self, now: float) -> Vector | None:
        """The unit vector against gravity in the picture's axes, while the reading is fresh."""
        return self._up if now - self._up_at <= _GRAVITY_LIFETIME_SECONDS else None
