"""Gives a command every flag of `Settings`, and `--verbose`."""

import functools
import inspect
from collections.abc import Callable
from logging import DEBUG
from typing import Annotated, Any

from typer import Option

from ..logs import show_log
from ..settings import Settings

_Verbose = Annotated[
    bool, Option("--verbose", help="Log why frames are lost or loops refused, and each densification.")
]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `settings` parameter by one option for each field."""
    options = inspect.signature(Settings).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "settings"]

    @functools.wraps(command)
    def expanded(verbose: bool, **arguments: Any) -> None:
        show_log(verbose * DEBUG)
        settings = Settings(**{name: arguments.pop(name) for name in options})
        command(settings=settings, **arguments)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in (*own, *options.values())]
    parameters.append(inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Verbose))
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
