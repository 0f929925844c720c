"""The `walksplat` command."""

import sys

import typer

from ...capture.errors import UserError
from . import exporting, scanning, serving

app = typer.Typer(
    help="Walk around with a phone, and get a 3D Gaussian splat scene while you walk.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (serving, scanning, exporting):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"walksplat: {error}")
