"""`lakefall extract`."""

import os
from datetime import UTC, datetime
from pathlib import Path

import click

from lakefall.core.errors import LakefallError, UsageError


@click.command()
@click.argument("entity", required=False)
@click.option("--full", is_flag=True, help="Read every row of ENTITY, not only the changes.")
@click.option(
    "--resume",
    is_flag=True,
    help="Go on from the watermark of an append ENTITY that stopped because its source changed.",
)
@click.pass_obj
def extract(folder: Path, entity: str | None, full: bool, resume: bool) -> None:
    """Read ENTITY's source table, or that of every entity, into landing."""
    from lakefall.settings.load import load_project
    from lakefall.steps.extract import extract as extract_entity
    from lakefall.steps.session import open_storage

    if (full or resume) and not entity:
        raise UsageError(f"{'--full' if full else '--resume'} needs the name of an entity")
    project = load_project(folder)
    sourced = [each for each in project.entities.values() if each.source]
    chosen = [project.entity(entity)] if entity else sourced
    if not chosen:
        raise UsageError("no entity has a `source` to extract from")
    landing, lake = open_storage(folder, os.environ)
    # One time for all, so that entities that load together get the same date even at midnight.
    now = datetime.now(UTC).replace(tzinfo=None)
    failed = False
    for each in chosen:
        try:
            done = extract_entity(
                project, each, landing, lake, os.environ, now, full=full, resume=resume
            )
            click.echo(done)
        except LakefallError as error:
            if len(chosen) == 1:
                raise
            click.echo(f"error: {error}", err=True)
            failed = True
    if failed:
        raise click.exceptions.Exit(1)
