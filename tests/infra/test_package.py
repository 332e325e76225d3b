import json
import subprocess
import zipfile
from pathlib import Path

from infra.package import write_package
from lakefall import Lakefall
from lakefall.azure.queues import Extract, Intake, Turn
from lakefall.core.assets import lake_key
from lakefall.core.clock import now
from tests.azure.host import FUNCTIONS, running_host
from tests.harness import ITEM

PATH = "item/2031-01-01.csv"


def test_microsofts_worker_indexes_the_zip_and_invokes_every_trigger(
    tool, tmp_path, monkeypatch, storage_env
):
    python, folder, unpacked = tool("worker", "python"), tmp_path / "mine", tmp_path / "wwwroot"
    folder.mkdir()
    with running_host(folder, monkeypatch, storage_env) as host:
        host.deploy(
            {"models/total.sql": "SELECT COUNT(*) AS n FROM item", ".env": "a secret"},
            entities={"item": ITEM},
            pipelines={"p": {"mandatory": ["item"], "models": {"total": {"kind": "table"}}}},
        )
        write_package(host.app.project, tmp_path / "app.zip")
        with zipfile.ZipFile(tmp_path / "app.zip") as package:
            package.extractall(unpacked)
            own = [name for name in package.namelist() if name.startswith("project/")]
        assert own == ["project/lakefall.yml", "project/models/total.sql"]

        event = host.upload(PATH, "k,v\nA,1\n", cloud=True)
        calls = [
            ("register", event),
            ("register", host.upload("item/2031-01-02.csv", "k,v\n")),
            ("intake", Intake(lake_key("item", PATH, event["data"]["eTag"])).text),
            ("run", Turn("p").text),
            ("extract", Extract("item", now()).text),
            *((f"{name}_poison", "damaged") for name in ("intake", "run", "extract")),
            ("tick", {"IsPastDue": False}),
            ("api", "/api/health"),
            ("console", "/console/"),
        ]
        monkeypatch.delenv("LAKEFALL_PROJECT")
        command = [python, "-E", Path(__file__).with_name("worker.py"), unpacked]
        done = subprocess.run(
            command, input=json.dumps(calls), cwd=unpacked, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        outcome = json.loads(done.stdout)
        assert outcome["functions"] == sorted(FUNCTIONS) == sorted(dict(calls))
        assert [each["error"] for each in outcome["results"]] == [None] * len(calls)
        assert [each["status"] for each in outcome["results"][-2:]] == [200, 404]
        assert "timer_failed" not in done.stderr and host.app.lake.stat("azure/timer.msgpack")

        deployed = Lakefall(unpacked / "project", storage_env)
        assert deployed.rows("SELECT n FROM p.total").rows == [(1,)]
        assert (len(deployed.status().assets), len(deployed.status().poison)) == (2, 3)
