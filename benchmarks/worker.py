"""One worker of the Functions host. Prints a line when ready, and starts at a line of input."""

import json
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from lakefall.azure.app import App
from lakefall.azure.handlers import on_message
from lakefall.azure.queues import Intake, Message, Turn
from lakefall.db.azure_sql import AzureSql


def drain(app: App, kind: type[Message]) -> None:
    queue = app.queues.client(kind.queue)
    while message := queue.receive_message(visibility_timeout=7200):
        on_message(app, kind, message.content.encode(), 1)
        queue.delete_message(message)


def run_without_sending(app: App) -> int:
    """Runs as usual, but counts the staged rows and drops them instead of sending them."""
    rows, execute = 0, AzureSql.execute

    def dropping(warehouse: AzureSql, sql: str, *parameters: object) -> object:
        nonlocal rows
        if "OPENJSON" not in sql:
            return execute(warehouse, sql, *parameters)
        rows += str(parameters[0]).count("],[") + 1
        return []

    with patch.object(AzureSql, "execute", dropping):
        drain(app, Turn)
    return rows


def main(folder: str, step: str) -> None:
    app = App(Path(folder), os.environ)
    import_module("function_app")
    import_module("lakefall.formats.reading")
    import_module("duckdb")
    print("ready", flush=True)
    input()
    rows = run_without_sending(app) if step == "run" else drain(app, Intake)
    # `ru_maxrss` would include what the parent held when it started this process.
    [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    print(json.dumps({"rows": rows, "memory": int(peak) * 1024, "cpu": sum(os.times()[:2])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
