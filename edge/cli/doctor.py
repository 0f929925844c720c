"""The command that checks a box."""

import typer

from ..settings import Settings
from .options import with_settings

app = typer.Typer()
_COLOURS = {"ok": "green", "advice": "yellow", "fault": "red"}


@app.command()
@with_settings
def doctor(settings: Settings) -> None:
    """Check this machine, and compile ahead of the first scan."""
    from ..doctor import Health, examine

    healthy = True
    for finding in examine(settings, lambda task: typer.secho(f"{'':<8}{task}", dim=True)):
        typer.secho(f"{finding.health:<8}", fg=_COLOURS[finding.health], nl=False)
        typer.echo(f"{finding.topic + ':':<11} {finding.text}")
        healthy &= finding.health is not Health.FAULT
    typer.echo("Ready to scan." if healthy else "Mend the faults above, then run this again.")
    raise typer.Exit(0 if healthy else 1)
