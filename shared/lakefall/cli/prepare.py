"""Commands that check the settings and apply them."""

from pathlib import Path

import click

from lakefall.cli.output import finish, open_project, say


@click.command()
@click.pass_obj
def validate(folder: Path) -> None:
    """Check the settings and every model, with no data and no database."""
    lakefall = open_project(folder)
    lakefall.validate()
    project = lakefall.project
    models = sum(len(pipeline.models) for pipeline in project.pipelines.values())
    say(f"The project is valid. Entities: {len(project.entities)}. Models: {models}.")


@click.command()
@click.option("--sql", is_flag=True, help="Print the T-SQL for a DBA, and change nothing.")
@click.option("--plan", is_flag=True, help="Say what would change, and change nothing.")
@click.pass_obj
def prepare(folder: Path, sql: bool, plan: bool) -> None:
    """Make or change the tables and procedures, where that loses nothing."""
    lakefall = open_project(folder)
    if sql and plan:
        raise click.UsageError("give --sql or --plan, not both")
    if sql:
        click.echo(lakefall.prepare_sql(), nl=False)
    elif plan:
        say("\n".join(lakefall.prepare_plan()) or "Nothing would change.")
    else:
        finish(lakefall.prepare(), idle="The warehouse matches the settings.")
