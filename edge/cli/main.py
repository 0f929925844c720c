"""The `walksplat` command."""

import sys

import typer

from ...capture.errors import UserError
from ..output import never_block
from . import doctor, evaluation, exporting, rendering, scanning, serving

app = typer.Typer(
    help="Walk around with a phone, and get a 3D Gaussian splat scene while you walk.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (serving, scanning, exporting, rendering, evaluation, doctor):
    app.add_typer(commands.app)


def main() -> None:
    never_block()
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:  # a wrong flag, or no command at all
        message = error.format_message()
        sys.exit(message if len(sys.argv) == 1 else f"walksplat: {message}")
    except (UserError, OSError) as error:
        sys.exit(f"walksplat: {error}")
    except MemoryError:
        sys.exit("walksplat: There is not enough memory. Free some, or lower --max-size or --max-splats.")
