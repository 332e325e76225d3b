"""The deploy script, against an `az` that records its command lines and gives set answers."""

import base64
import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from infra import database, deploy
from lakefall.core.errors import TransientError, WarehouseError
from lakefall.settings.load import load_project
from tests.scriptdom import parse_errors

PROJECT = "entities:\n  item: {path: 'item/{date}.csv', key: [k], columns: {k: int}}\n"
GROUPS = "/subscriptions/s/resourceGroups"
ACCOUNT = f"{GROUPS}/old/providers/Microsoft.Storage/storageAccounts/mine"
CLIENT = "00112233-4455-6677-8899-aabbccddeeff"
RECORDER = """#!/bin/sh
folder=$(dirname "$0")
printf '%s\\t' "$@" >> "$folder/calls"; echo >> "$folder/calls"
for word; do
  case $word in --parameters=@*) cp "${word#*@}" "$folder";; esac
done
cat "$folder/$1 $2 $3".* "$folder/$1 $2".* 2>/dev/null
if [ -e "$folder/$1 fails" ]; then echo "ERROR: quota" >&2; exit 1; fi
"""
# One process for all lines, because the CLI takes seconds to start.
REAL_CLI = """
import json, sys
from azure.cli.core import get_default_cli
for line in json.load(sys.stdin):
    try:
        code = get_default_cli().invoke(line)
    except SystemExit as exit:
        code = exit.code
    print(f"<<exit {code}>>", file=sys.stderr)
"""


class Health(BaseHTTPRequestHandler):
    def do_GET(self):
        known = (self.path, self.headers["x-functions-key"]) == ("/api/health", "the-key")
        self.send_response(self.server.statuses.pop(0) if known else 401)
        self.end_headers()
        self.wfile.write(b"no ODBC driver")


class Azure:
    """A subscription whose database is paused, and then keeps this machine out."""

    def __init__(self, folder, server):
        self.project, self.bin, self.server = folder / "project", folder / "bin", server
        for each in (self.project, self.bin):
            each.mkdir()
        (self.project / "lakefall.yml").write_text(PROJECT)
        (self.bin / "calls").touch()
        (self.bin / "az").write_text(RECORDER)
        (self.bin / "az").chmod(0o755)
        self.scripts = []
        self.faults = [
            TransientError("Database is not currently available. (40613)"),
            WarehouseError("Client with IP address '192.0.2.7' is not allowed to access (40615)"),
        ]
        outputs = {
            "settings": {"LAKEFALL_SQL": ""},  # So that `prepare` goes to a local warehouse.
            "appName": "app",
            "appUrl": f"http://127.0.0.1:{server.server_port}",
            "clientId": CLIENT,
            "principalId": "principal",
            "databaseId": f"{GROUPS}/g/providers/Microsoft.Sql/servers/sql/databases/db",
            "topicId": f"{GROUPS}/old/providers/Microsoft.EventGrid/systemTopics/topic",
            "subscription": dict.fromkeys(parameters_of("subscription.bicep"), "x"),
        }
        declared = re.findall(r"(?m)^output (\w+)", deploy.MAIN.read_text())
        made = {name: {"value": outputs[name]} for name in declared}
        self.answer("deployment group create", {"properties": {"outputs": made}})
        self.answer("functionapp keys list", {"functionKeys": {"default": "the-key"}})
        self.answer("group exists", False)
        self.sign_in(oid="me", upn="me@example.com")

    def answer(self, command, value):
        (self.bin / f"{command}.json").write_text(json.dumps(value))

    def sign_in(self, **claims):
        payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
        self.answer("account get-access-token", {"accessToken": f"head.{payload}.signature"})

    def run_script(self, connection_string, script):
        if self.faults:
            raise self.faults.pop(0)
        self.scripts.append(script)

    def deploy(self, *options, settings=""):
        (self.project / "azure.yml").write_text(settings)
        arguments = [str(self.project), "-g", "g", *options]
        return CliRunner().invoke(deploy.main, arguments, catch_exceptions=False)

    def lines(self):
        return [line.split("\t")[:-1] for line in (self.bin / "calls").read_text().splitlines()]

    def commands(self):
        return [" ".join(line).partition(" --")[0] for line in self.lines()]

    def parameter(self, name):
        return json.loads((self.bin / "main.json").read_text())["parameters"][name]["value"]


def parameters_of(template):
    return re.findall(r"(?m)^param (\w+)", deploy.MAIN.with_name(template).read_text())


@pytest.fixture
def azure(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Health) as server:
        server.statuses = [503, 200]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        azure = Azure(tmp_path, server)
        monkeypatch.setenv("PATH", f"{azure.bin}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(deploy, "use_credential", lambda credential: None)
        monkeypatch.setattr(deploy, "HEALTH_PAUSE_SECONDS", 0)
        monkeypatch.setattr(database, "PAUSE_SECONDS", 0)
        monkeypatch.setattr(database, "run_script", azure.run_script)
        yield azure
        server.shutdown()


def test_a_first_deployment_subscribes_after_the_code_and_closes_the_firewall(azure):
    result = azure.deploy("--location", "westeurope")
    assert result.exit_code == 0, result.output
    assert azure.commands() == [
        "account get-access-token",
        "group exists",
        "group create",
        "deployment group create",
        "sql server firewall-rule create",
        "functionapp deployment source config-zip",
        "sql server firewall-rule delete",
        "deployment group create",
        "functionapp keys list",
    ]
    assert "--start-ip-address=192.0.2.7" in azure.lines()[4]
    assert "--resource-group=old" in azure.lines()[7]
    assert azure.parameter("admin") == {"name": "me@example.com", "objectId": "me", "type": "User"}
    assert "SID = 0x33221100554477668899aabbccddeeff" in azure.scripts[-1]
    assert (azure.project / ".lakefall").is_dir()
    assert "the-key" not in result.output


def test_a_failed_step_is_explained_and_still_closes_the_firewall(azure):
    (azure.bin / "functionapp fails").touch()
    result = azure.deploy("--location", "westeurope")
    assert (result.exit_code, "ERROR: quota" in result.output) == (1, True)
    assert azure.commands()[-1] == "sql server firewall-rule delete"


def test_an_app_that_stays_unhealthy_fails_the_deployment(azure):
    azure.server.statuses = [503] * deploy.HEALTH_ATTEMPTS
    result = azure.deploy("--location", "westeurope")
    assert (result.exit_code, "503 no ODBC driver" in result.output) == (1, True)


@pytest.mark.parametrize("exists", [True, False])
def test_what_if_only_reads(azure, exists):
    azure.answer("group exists", exists)
    assert azure.deploy("--what-if").exit_code == 0
    reads = ["account get-access-token", "deployment group what-if"] * exists
    assert (azure.commands(), azure.scripts) == (["group exists", *reads], [])


def test_an_application_can_deploy_onto_an_existing_account_and_its_topic(azure):
    azure.sign_in(oid="ci", appid=CLIENT)
    topic = {"name": "theirs", "source": ACCOUNT.upper(), "identity": {"principalId": "p"}}
    azure.answer("eventgrid system-topic list", [{"source": "another"}, topic])
    assert azure.deploy("-l", "westeurope", settings=f"existingStorage: {ACCOUNT}").exit_code == 0
    assert azure.parameter("existingTopic") == "theirs"
    assert azure.parameter("admin")["clientId"] == CLIENT


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("sftpp: true", "unknown parameter 'sftpp'.*sftp"),
        ("[1]", "must map parameters"),
        ("a: [", "azure.yml"),
        ("existingStorage: mine", "not a resource ID"),
        ("existingDatabase: mine", "not a resource ID"),
        (f"existingStorage: {ACCOUNT}", "theirs of mine needs a system-assigned identity"),
        ("", "give it a --location"),
    ],
)
def test_wrong_settings_change_nothing(azure, settings, says):
    azure.answer("eventgrid system-topic list", [{"name": "theirs", "source": ACCOUNT}])
    result = azure.deploy(settings=settings)
    assert result.exit_code == 2
    assert re.search(says, result.output)
    assert not [command for command in azure.commands() if "create" in command]


def test_the_app_owns_the_database_only_if_the_project_needs_that(azure):
    def script():
        return database.user_script(load_project(azure.project), "app", CLIENT)

    assert "db_owner DROP" in script()
    scaling = "pipelines: {p: {mandatory: [item], scale_up: {to: GP_Gen5_8}}}"
    (azure.project / "lakefall.yml").write_text(PROJECT + scaling)
    assert "db_owner ADD" in script()
    assert parse_errors(script()) == ""


@pytest.mark.slow
def test_the_real_cli_accepts_every_command_line(azure, tool, offline, bicep_env):
    azure.answer("eventgrid system-topic list", [])
    azure.deploy("-l", "westeurope", settings=f"existingStorage: {ACCOUNT}")
    azure.answer("group exists", True)
    azure.deploy("--what-if")
    sources = "".join(file.read_text() for file in deploy.MAIN.parent.glob("*.py"))
    assert set(azure.commands()) == set(re.findall(r'\baz(?:_text)?\(\s*"([a-z -]+)"', sources))

    kept = [tuple(re.sub(r"@.*/", f"@{azure.bin}/", w) for w in line) for line in azure.lines()]
    lines = [*dict.fromkeys(kept), ("group", "exists", "--name=g", "--misspelled=1")]
    env = bicep_env | {
        "AZURE_CONFIG_DIR": str(azure.bin / "config"),
        "AZURE_CORE_COLLECT_TELEMETRY": "no",
        "AZURE_BICEP_USE_BINARY_FROM_PATH": "true",
    }
    command = [*offline, tool("az", "python"), "-c", REAL_CLI]
    done = subprocess.run(command, input=json.dumps(lines), env=env, capture_output=True, text=True)
    *good, bad = re.findall(r"(?s)(.*?)<<exit (\d+)>>", done.stderr)
    assert bad[1] == "2"
    for line, (said, code) in zip(lines[:-1], good, strict=True):
        assert (code, "az login" in said) == ("1", True), (line, said)
