"""The `lakefall` command."""

import atexit
import gc
import io
import sys
from importlib import import_module
from pathlib import Path

import click

from lakefall.core.errors import LakefallError

# Each command's module, which is imported only when the command is needed.
COMMANDS = {
    "demo": "demo",
    "init": "init",
    "validate": "prepare",
    "prepare": "prepare",
    "run": "run",
    "watch": "run",
    "extract": "extract",
    "status": "status",
    "console": "console",
    "query": "query",
    "history": "history",
    "lineage": "lineage",
    "withdraw": "steer",
    "release": "steer",
    "reject": "steer",
    "unforce": "steer",
    "pause": "steer",
    "resume": "steer",
    "verify": "steer",
    "reload": "steer",
    "purge": "purge",
    "retry": "retry",
}

# Python's last search for garbage takes a tenth as long as a small run, and frees nothing of use.
atexit.register(gc.freeze)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"lakefall.cli.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects.
        except (LakefallError, OSError) as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(getattr(error, "exit_code", 1))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "folder",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project folder.",
)
@click.version_option(package_name="lakefall")
@click.pass_context
def main(context: click.Context, folder: Path) -> None:
    """Files land, and the warehouse holds their history, whatever order they came in.

    Exit codes: 0 done or waiting; 1 a file was refused or held, or a run or check failed;
    2 wrong settings or usage, and nothing changed.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    context.obj = folder
