"""Commands with which operators steer the warehouse."""

from datetime import datetime
from pathlib import Path

import click

from lakefall.cli.output import finish, open_project, say

_delivery = click.option(
    "--delivery",
    metavar="ID",
    type=click.IntRange(1, 2**62),
    help="Only this version of PATH, by its id in `status --json`.",
)


@click.command()
@click.argument("path")
@_delivery
@click.option(
    "--correction", is_flag=True, help="Only the version in force, so that the one before returns."
)
@click.pass_obj
def withdraw(folder: Path, path: str, delivery: int | None, correction: bool) -> None:
    """Take the delivery at a landing PATH out of the warehouse."""
    report = open_project(folder).withdraw(path, delivery=delivery, correction=correction)
    finish(report, idle=f"{path} is withdrawn.")


@click.command()
@click.argument("path")
@_delivery
@click.pass_obj
def release(folder: Path, path: str, delivery: int | None) -> None:
    """Let the held delivery at a landing PATH in, or undo its last withdrawal."""
    finish(open_project(folder).release(path, delivery=delivery), idle=f"{path} is released.")


@click.command()
@click.argument("path")
@_delivery
@click.pass_obj
def reject(folder: Path, path: str, delivery: int | None) -> None:
    """Drop the held version of a landing PATH, and leave what is loaded."""
    report = open_project(folder).reject(path, delivery=delivery)
    finish(report, idle=f"The held version of {path} is rejected.")


@click.command()
@click.argument("pipeline")
@click.argument("day", metavar="DATE", type=click.DateTime(["%Y-%m-%d"]))
@click.pass_obj
def unforce(folder: Path, pipeline: str, day: datetime) -> None:
    """Undo `run --force`: a PIPELINE waits for the files of that DATE again."""
    report = open_project(folder).unforce(pipeline, day.date())
    finish(report, idle=f"{pipeline} {day.date()} is no longer forced.")


@click.command()
@click.argument("pipeline")
@click.pass_obj
def pause(folder: Path, pipeline: str) -> None:
    """Stop a PIPELINE loading new files. They are still taken in."""
    report = open_project(folder).pause(pipeline)
    say(f"{pipeline} is paused.")
    finish(report)


@click.command()
@click.argument("pipeline")
@click.pass_obj
def resume(folder: Path, pipeline: str) -> None:
    """Let a paused PIPELINE load again, from its next run."""
    report = open_project(folder).resume(pipeline)
    say(f"{pipeline} is resumed.")
    finish(report)


@click.command()
@click.pass_obj
def verify(folder: Path) -> None:
    """Check the lake's originals, rebuild without keeping the result, and name what differs."""
    finish(open_project(folder).verify(), idle="The warehouse matches the lake.")


@click.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@click.option("--truncate", is_flag=True, help="Empty the tables first, so all rows get new keys.")
@click.pass_obj
def reload(folder: Path, tables: tuple[str, ...], truncate: bool) -> None:
    """Build tables, or all of them, again from the lake, and then what is downstream."""
    finish(open_project(folder).reload(*tables, truncate=truncate))
