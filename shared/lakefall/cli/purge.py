"""The command that answers an erasure request."""

from pathlib import Path

import click

from lakefall.cli.output import finish, open_project, say


@click.command(context_settings={"ignore_unknown_options": True})  # A key may be negative.
@click.argument("entity")
@click.argument("key", nargs=-1, required=True)
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.pass_obj
def purge(folder: Path, entity: str, key: tuple[str, ...], yes: bool) -> None:
    """Erase a KEY for good: from ENTITY's tables, the models built on them, and the lake.

    Give one value for each column of the key. If it is cut short, run it again.
    """
    lakefall, named = open_project(folder), f"{entity} {' '.join(key)}"
    landed = lakefall.files_holding(entity, key)
    if not yes:
        say(f"This erases {named} from every table and from the lake, originals included.")
        click.confirm("It cannot be undone, and the key can never load again. Purge?", abort=True)
    report = lakefall.purge(entity, key)
    say(f"{named} is NOT yet out of every table." if report.differences else f"{named} is purged.")
    if landed:
        say("These landing files still hold it, and are yours to remove:")
        say("\n".join(f"  {path}" for path in landed))
    finish(report)
