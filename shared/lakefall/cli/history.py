"""The command that tells one key's story."""

from collections.abc import Iterator
from pathlib import Path

import click

from lakefall.cli.output import as_table, open_project, say
from lakefall.db.port import Result
from lakefall.operations.history import KeyHistory, Version


@click.command(context_settings={"ignore_unknown_options": True})  # A key may be negative.
@click.argument("entity")
@click.argument("key", nargs=-1, required=True)
@click.option("--pipeline", help="Which pipeline's table to read, if ENTITY feeds several.")
@click.pass_obj
def history(folder: Path, entity: str, key: tuple[str, ...], pipeline: str | None) -> None:
    """Show each version of a KEY, what changed, and the file that it came from.

    Give one value for each column of the key.
    """
    found = open_project(folder).history(entity, key, pipeline)
    named = ", ".join(f"{column} = {value}" for column, value in found.key.items())
    if not found.versions:
        say(f"{found.table} has no row with {named}.")
        return
    say(f"{found.table}: {named}")
    say(as_table(Result(["from", "file", "column", "was", "is"], list(_lines(found)))))


def _lines(found: KeyHistory) -> Iterator[tuple[object, ...]]:
    before: Version | None = None
    for version in found.versions:
        if before and before.valid_to != version.valid_from:
            yield _ending(before)
            before = None
        names = version.changed if before else [n for n in version.values if n not in found.key]
        changes = [(n, before.values[n] if before else "", version.values[n]) for n in names]
        heading: tuple[object, object] = version.valid_from or "now", version.path
        for change in changes or [("(present)", "", "")]:
            yield *heading, *change
            heading = "", ""
        before = version
    if before and before.valid_to:
        yield _ending(before)


def _ending(version: Version) -> tuple[object, ...]:
    return version.valid_to, "", "(ended)", "", ""
