"""Commands that load."""

import time
from datetime import datetime
from pathlib import Path

import click

from lakefall.cli.output import finish, open_project, say, show
from lakefall.core.errors import LakefallError
from lakefall.operations.watch import Watcher


@click.command()
@click.argument("pipeline", required=False)
@click.option(
    "--force",
    metavar="DATE",
    type=click.DateTime(["%Y-%m-%d"]),
    help="Count this date as complete, whatever files it lacks.",
)
@click.pass_obj
def run(folder: Path, pipeline: str | None, force: datetime | None) -> None:
    """Take in new landing files and load what is ready.

    A named PIPELINE runs whatever its trigger.
    """
    report = open_project(folder).run(pipeline, force=force.date() if force else None)
    finish(report, idle="Nothing new to load.")


@click.command()
@click.option(
    "--interval",
    default=1.0,
    show_default=True,
    type=click.FloatRange(min=0.05),
    help="Seconds between looks. A file loads once it is the same at two looks in a row.",
)
@click.pass_obj
def watch(folder: Path, interval: float) -> None:
    """Load files as they land, until Ctrl+C."""
    open_project(folder).validate()
    watcher = Watcher()
    say("Watching landing. Press Ctrl+C to stop.")
    last_error = None
    try:
        while True:
            try:
                if report := watcher.look(open_project(folder)):
                    show(report)
                last_error = None
            except LakefallError as error:  # Settings may be half edited; wait for them to mend.
                if str(error) != last_error:
                    say(f"error: {error}", err=True)
                last_error = str(error)
            time.sleep(interval)
    except KeyboardInterrupt:
        say("Stopped.")
