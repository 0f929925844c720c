"""What a phone says about itself on the data channel."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field, StrictBool, TypeAdapter, ValidationError

from ...arrays import Floats

MAX_MESSAGE_LENGTH = 1024
_GRAVITY_LIFETIME_SECONDS = 0.5
_MIN_GRAVITY_LENGTH = 1e-3

_Component = Annotated[float, Field(strict=True, ge=-1e3, le=1e3)]


class _GravityMessage(BaseModel):
    type: Literal["gravity"]
    up: tuple[_Component, _Component, _Component]


class _VisibilityMessage(BaseModel):
    type: Literal["visibility"]
    hidden: StrictBool


_MESSAGE: TypeAdapter[_GravityMessage | _VisibilityMessage] = TypeAdapter(_GravityMessage | _VisibilityMessage)


class Sensors:
    def __init__(self) -> None:
        self.hidden = False  # a page in the background sends black or frozen pictures
        self._up: Floats | None = None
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
        elif (length := math.hypot(*message.up)) >= _MIN_GRAVITY_LENGTH:
            self._up, self._up_at = np.array(message.up) / length, now

    def up(self, now: float) -> Floats | None:
        """The unit vector against gravity in the picture's axes, while the reading is fresh."""
        return self._up if now - self._up_at <= _GRAVITY_LIFETIME_SECONDS else None
