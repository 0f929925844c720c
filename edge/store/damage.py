"""One way to report a scan's file that is missing or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from ...capture.errors import UserError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever is wrong with the file that the block parses becomes a UserError that names it."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"])[:80]
        raise UserError(f"{path} is damaged ({place + ': ' if place else ''}{fault['msg']}).") from None
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}).") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror or error}).") from None
