"""`python -m infra.deploy PROJECT --resource-group NAME`. Every step may be run again."""

import json
import tempfile
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from azure.identity import AzureCliCredential

from infra import database
from infra.az import Resource, az, az_text
from infra.package import write_package
from infra.parameters import MAIN, find_parameters
from lakefall import Lakefall
from lakefall.cli.output import show
from lakefall.core.errors import LakefallError, UsageError
from lakefall.settings.project import Project
from lakefall.storage.azure_identity import use_credential

# New role assignments take up to ten minutes to apply, and the app is unhealthy until they do.
HEALTH_ATTEMPTS, HEALTH_PAUSE_SECONDS = 40, 15


@dataclass(frozen=True)
class Deployment:
    project: Project
    group: str
    scratch: Path

    def what_if(self) -> None:
        if not self._group_exists():
            click.echo(f"The resource group {self.group} and everything in it would be created.")
            return
        template = self._template(MAIN, find_parameters(self.project))
        click.echo(az_text("deployment group what-if", resource_group=self.group, **template))

    def apply(self, location: str | None) -> None:
        click.echo("1/6 Infrastructure")
        made = self._infrastructure(location)
        settings, app = made["settings"], made["appName"]
        with database.reachable(settings["LAKEFALL_SQL"], Resource.parse(made["databaseId"])):
            click.echo("2/6 Database user")
            script = database.user_script(self.project, app, made["clientId"])
            database.run_script(settings["LAKEFALL_SQL"], script)
            click.echo("3/6 Code")
            self._code(app)
            click.echo("4/6 Tables and procedures")
            show(Lakefall(self.project.folder, settings).prepare())
        click.echo("5/6 Event subscription")
        template = self._template(MAIN.with_name("subscription.bicep"), made["subscription"])
        az("deployment group create", **Resource.parse(made["topicId"]).scope, **template)
        click.echo("6/6 Health check")
        keys = az("functionapp keys list", resource_group=self.group, name=app)
        _await_health(made["appUrl"], keys["functionKeys"]["default"])
        click.echo(f"\n{made['appUrl']} is healthy. The object ID of its identity is")
        click.echo(f"{made['principalId']}. To point `lakefall` at it:\n")
        for name, value in settings.items():
            click.echo(f"export {name}='{value}'")

    def _infrastructure(self, location: str | None) -> dict[str, Any]:
        template = self._template(MAIN, find_parameters(self.project))
        if not self._group_exists():
            if location is None:
                raise UsageError(f"there is no resource group {self.group}; give it a --location")
            az("group create", name=self.group, location=location)
        done = az("deployment group create", resource_group=self.group, **template)
        return {name: output["value"] for name, output in done["properties"]["outputs"].items()}

    def _code(self, app: str) -> None:
        package = self.scratch / "app.zip"
        write_package(self.project, package)
        az(
            "functionapp deployment source config-zip",
            resource_group=self.group,
            name=app,
            src=str(package),
            build_remote="true",
        )

    def _group_exists(self) -> bool:
        return bool(az("group exists", name=self.group))

    def _template(self, template: Path, parameters: dict[str, Any]) -> dict[str, str]:
        """Parameters go in a file, where no shell can change them."""
        file = self.scratch / f"{template.stem}.json"
        values = {name: {"value": value} for name, value in parameters.items()}
        file.write_text(json.dumps({"parameters": values}, default=str))
        name = f"lakefall-{template.stem}"
        return {"name": name, "template_file": str(template), "parameters": f"@{file}"}


def _await_health(url: str, key: str) -> None:
    request = urllib.request.Request(f"{url}/api/health", headers={"x-functions-key": key})
    for _ in range(HEALTH_ATTEMPTS):
        try:
            with urllib.request.urlopen(request, timeout=120):
                return
        except urllib.error.HTTPError as error:
            answer = f"{error.code} {error.read().decode(errors='replace')}"
        except OSError as error:
            answer = str(error)
        time.sleep(HEALTH_PAUSE_SECONDS)
    raise LakefallError(f"{url}/api/health still answers: {answer}")


@click.command()
@click.argument("project", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--resource-group", "-g", required=True, help="Created if it does not exist.")
@click.option("--location", "-l", help="The region of a new resource group.")
@click.option("--what-if", is_flag=True, help="Show what would change, and change nothing.")
def main(project: Path, resource_group: str, location: str | None, what_if: bool) -> None:
    """Deploy the Lakefall project in the folder PROJECT to the subscription of `az login`."""
    use_credential(AzureCliCredential())
    try:
        lakefall = Lakefall(project, {})
        lakefall.validate()
        with tempfile.TemporaryDirectory() as scratch:
            deployment = Deployment(lakefall.project, resource_group, Path(scratch))
            if what_if:
                deployment.what_if()
            else:
                deployment.apply(location)
    except LakefallError as error:
        click.echo(f"error: {error}", err=True)
        raise SystemExit(error.exit_code) from error


if __name__ == "__main__":
    main()
