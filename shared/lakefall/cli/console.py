"""The command that serves the web console."""

from pathlib import Path

import click

from lakefall.cli.output import say


@click.command()
@click.option(
    "--port",
    default=8750,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="0 takes any free port.",
)
@click.pass_obj
def console(folder: Path, port: int) -> None:
    """Serve the web console to this machine only, until Ctrl+C.

    Its address holds a token, which is new each time unless LAKEFALL_CONSOLE_TOKEN sets it.
    """
    from lakefall.web.local import LocalConsole

    local = LocalConsole(folder)
    server = local.listen(port)
    say(f"The console is at {local.address(server.port)}")
    say("Press Ctrl+C to stop.")
    server.serve_forever()
    say("Stopped.")
