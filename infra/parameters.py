"""The parameters of main.bicep: the project's azure.yml, and what can be found out."""

import base64
import json
import re
from pathlib import Path
from typing import Any

import yaml

from infra.az import Resource, az
from lakefall.core.errors import Mistake, SettingsError, UsageError
from lakefall.settings.document import suggest
from lakefall.settings.project import Project

MAIN = Path(__file__).with_name("main.bicep")
FILE_NAME = "azure.yml"


def find_parameters(project: Project) -> dict[str, Any]:
    chosen = _read(project.folder / FILE_NAME)
    found: dict[str, Any] = {
        "writesLanding": any(entity.source for entity in project.entities.values())
    }
    if "admin" not in chosen:
        found["admin"] = _signed_in()
    if database := chosen.get("existingDatabase"):
        Resource.parse(str(database))
    if account := chosen.get("existingStorage"):
        found["existingTopic"] = _system_topic(str(account))
    return found | chosen


def _read(file: Path) -> dict[str, Any]:
    try:
        chosen = yaml.safe_load(file.read_bytes()) if file.exists() else None
    except yaml.YAMLError as error:
        raise SettingsError(Mistake(str(error), FILE_NAME)) from error
    if not isinstance(chosen, dict | None):
        raise SettingsError(Mistake("must map parameters of main.bicep to their values", FILE_NAME))
    known = re.findall(r"^param (\w+)", MAIN.read_text(), re.MULTILINE)
    for name in chosen or {}:
        if name not in known:
            hint = suggest(str(name), known)
            raise SettingsError(Mistake(f"unknown parameter {name!r}; {hint}", FILE_NAME))
    return chosen or {}


def _signed_in() -> dict[str, str]:
    """Read from the token, because asking the directory takes a permission that CI seldom has."""
    token = az("account get-access-token")["accessToken"]
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    if person := claims.get("upn") or claims.get("unique_name"):
        return {"name": person, "objectId": claims["oid"], "type": "User"}
    client = claims["appid"]
    return {"name": client, "objectId": claims["oid"], "type": "Application", "clientId": client}


def _system_topic(account_id: str) -> str:
    """The name of the one system topic that an account can have, or nothing."""
    account = Resource.parse(account_id)
    for topic in az("eventgrid system-topic list", **account.scope):
        if topic["source"].lower() != account_id.lower():
            continue
        if not (topic.get("identity") or {}).get("principalId"):
            raise UsageError(
                f"the system topic {topic['name']} of {account.name} needs a system-assigned "
                "identity to write dead letters; turn it on under the topic's Identity"
            )
        return str(topic["name"])
    return ""
