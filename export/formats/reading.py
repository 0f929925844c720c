"""What the readers share."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...capture.errors import UserError
from ...models.gaussians import Gaussians
from .checks import drawable


def read_with(parse: Callable[[BinaryIO], Gaussians], path: Path) -> Gaussians:
    """Parses a file, checks the result, and puts the file's name in any complaint."""
    try:
        with path.open("rb") as file, np.errstate(over="ignore", invalid="ignore"):
            return drawable(parse(file))
    except UserError as error:
        raise UserError(f"cannot read {path}: {error}") from None
