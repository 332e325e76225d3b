"""Runs the Azure CLI."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any

from lakefall.core.errors import LakefallError, UsageError


def az(command: str, **options: str) -> Any:
    """The JSON that `az COMMAND` prints. `resource_group="g"` is passed as `--resource-group g`."""
    return json.loads(az_text(f"{command} --output json", **options) or "null")


def az_text(command: str, **options: str) -> str:
    program = shutil.which("az")
    if program is None:
        raise UsageError("the Azure CLI is not installed: see https://aka.ms/azure-cli")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = subprocess.run([program, *command.split(), *flags], capture_output=True, text=True)
    if done.returncode != 0:
        raise LakefallError(f"az {command} failed:\n{done.stderr.strip()}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Resource:
    """What a resource ID says. `name` is that of the top resource, such as a database's server."""

    subscription: str
    group: str
    name: str

    @classmethod
    def parse(cls, resource_id: str) -> "Resource":
        match resource_id.split("/"):
            case ["", "subscriptions", subscription, _, group, "providers", _, _, name, *_]:
                return cls(subscription, group, name)
        raise UsageError(f"{resource_id!r} is not a resource ID; those start with /subscriptions/")

    @property
    def scope(self) -> dict[str, str]:
        return {"subscription": self.subscription, "resource_group": self.group}
