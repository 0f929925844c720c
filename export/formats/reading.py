"""What the readers share."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from .checks import drawable

Model = TypeVar("Model", bound=BaseModel)


def read_with(parse: Callable[[BinaryIO], Gaussians], path: Path) -> Gaussians:
    """Parses a file, checks the result, and puts the file's name in any complaint."""
    try:
        with path.open("rb") as file, np.errstate(all="ignore"):
            return drawable(parse(file))
    except UserError as error:
        raise UserError(f"cannot read {path}: {error}") from None


def parsed(model: type[Model], text: bytes) -> Model:
    """A file's description of itself, from JSON."""
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise UserError("its description is damaged" + (f" at {place!r}" if place else "")) from None
