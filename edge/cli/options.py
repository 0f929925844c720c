"""Gives a command every flag of `Settings`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..settings import Settings


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `settings` parameter by one option for each field."""
    options = inspect.signature(Settings).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "settings"]

    @functools.wraps(command)
    def expanded(**arguments: Any) -> None:
        settings = Settings(**{name: arguments.pop(name) for name in options})
        command(settings=settings, **arguments)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in (*own, *options.values())]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
