"""The command that says what loaded and what did not."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from lakefall.cli.output import describe_run, open_project, say
from lakefall.operations.status import PipelineStatus, Status

PASSED_OVER_SHOWN = 50


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Every asset and pipeline, for programs.")
@click.pass_obj
def status(folder: Path, as_json: bool) -> None:
    """Show what loaded, what failed and why, and what each pipeline awaits."""
    found = open_project(folder).status()
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(found)))
    else:
        say("\n".join(status_lines(found)))


def status_lines(found: Status) -> Iterator[str]:
    if found.other_settings:
        yield (
            "The warehouse is prepared for other settings. What follows is its ledger as these "
            "settings see it; `lakefall prepare --plan` says what applying them would do."
        )
    counts = Counter(asset.state for asset in found.assets)
    yield "Files: " + (", ".join(f"{n:,} {state}" for state, n in counts.items()) or "none yet")
    for pipeline in found.pipelines:
        yield from _pipeline_lines(pipeline)
    told = {wait.line for pipeline in found.pipelines for wait in pipeline.waiting}
    told |= {f"{each.name}: {each.blocked}" for each in found.pipelines}
    newest = {(asset.entity, asset.path, asset.date): asset for asset in found.assets}
    for asset in found.assets:
        if asset.state in ("refused", "held", "missed", "unmatched"):
            if asset.state == "missed" or newest[asset.entity, asset.path, asset.date] is asset:
                yield f"{asset.state}: {asset.reason}"
        elif asset.state not in ("loaded", "replaced") and asset.reason not in told:
            yield f"{asset.state}: {asset.path}" + (f": {asset.reason}" if asset.reason else "")
    yield from (f"passed over: {e.path}: {e.reason}" for e in found.passed_over[:PASSED_OVER_SHOWN])
    if (more := len(found.passed_over) - PASSED_OVER_SHOWN) > 0:
        yield f"passed over: {more:,} more, which `lakefall status --json` lists"
    for reload in found.reloads:
        yield f"{reload.pipeline}: a reload of {reload.name} is pending"
    for message in found.poison:
        yield f"poison message {message.id} in {message.queue}: {message.cause}"


def _pipeline_lines(pipeline: PipelineStatus) -> Iterator[str]:
    name, last_run = pipeline.name, pipeline.last_run
    through = pipeline.loaded_through
    yield f"{name}: loaded through {through}" if through else f"{name}: nothing loaded yet"
    if last_run and last_run.state == "failed":
        yield describe_run(last_run)
    elif pipeline.ready:
        days = " to ".join(map(str, dict.fromkeys((pipeline.ready[0], pipeline.ready[-1]))))
        yield f"{name} {days}: {pipeline.blocked or 'ready for its next run'}"
    elif pipeline.paused:
        yield f"{name}: {pipeline.blocked}"
    yield from (wait.line for wait in pipeline.waiting)
    if pipeline.forced:
        yield f"{name}: forced to count as complete: {', '.join(map(str, pipeline.forced))}"
