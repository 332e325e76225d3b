import json
import re
import subprocess
import sys

import msgspec
import pytest

from lakefall.core.clock import now
from lakefall.ledger.messages import PoisonMessage
from lakefall.web.routes import ROUTES
from tests.harness import ITEM, day


def pair(box, **pipeline):
    entities = {name: ITEM | {"path": f"{name}/{{date}}.csv"} for name in "ab"}
    box.configure(entities=entities, pipelines={"p": {"mandatory": ["a", "b"], **pipeline}})


def files(*names):
    """`a1` is a's file of 1 January."""
    return {f"{name[0]}/2031-01-0{name[1]}.csv": f"k,v\nx,{name}\n" for name in names}


def every(api, route, **query):
    items, offset = [], 0
    while offset is not None:
        page = api.get(route, offset=offset, **query)
        items, offset = items + page["items"], page["next"]
    return items


def test_a_manual_run_is_followed_at_its_status_url(api):
    pair(api.box)
    api.box.deliver(files("a1"))
    response = api.send("POST", "/api/runs?code=key", {"pipeline": "p", "force": "2031-01-01"})
    url = json.loads(response.get_body())["status_url"]
    assert (response.status_code, response.headers["Location"], api.turns) == (202, url, ["p"])
    assert api.get(url.removeprefix("/api/"))["state"] == "queued"
    api.take_turns()
    run = api.get(url.removeprefix("/api/"))
    assert (run["state"], run["added"]) == ("completed", 1)
    assert api.get("runs", pipeline="p")["items"] == [run]


def test_a_date_that_is_forced_twice_is_listed_once(api):
    pair(api.box)
    for _ in range(2):
        api.post("runs", pipeline="p", force="2031-01-01")
    assert api.get("pipelines")["items"][0]["forced"] == ["2031-01-01"]


@pytest.mark.parametrize("sync", ["pending_up_to_valid_date", "all_new_dates"])
def test_pages_add_up_to_what_status_says(api, sync):
    box = api.box
    pair(box, sync=sync)
    box.deliver(files("a1", "b1", "a2", "a3", "b3", "a4", "b4", "a5", "b5"))
    box.lakefall.withdraw("b/2031-01-05.csv")
    box.deliver({"a/2031-01-03.csv": "k,v\nx,mended\n", "b/2031-01-06.csv": "other\n1\n"})
    box.lakefall.pause("p")
    box.deliver(files("a7", "b7", "a8"))
    status = msgspec.json.decode(msgspec.json.encode(box.lakefall.status()))

    assets = every(api, "assets", limit=3)
    assert assets == sorted(status["assets"], key=lambda a: (a["date"], a["id"]), reverse=True)
    for state in ("loaded", "stored", "replaced", "refused", "withdrawn"):
        assert every(api, "assets", state=state) == [a for a in assets if a["state"] == state] != []
    chosen = every(api, "assets", entity="b", since="2031-01-03", until="2031-01-04")
    assert [each["path"] for each in chosen] == ["b/2031-01-04.csv", "b/2031-01-03.csv"]
    assert every(api, "pipelines", limit=1) == status["pipelines"]


def test_withdraw_and_release_take_effect_at_the_turn_that_they_start(api):
    api.box.item()
    api.box.deliver({"item/2031-01-01.csv": "k,v\nx,1\n"})
    assert api.post("withdraw", path="item/2031-01-01.csv") == {"pipelines": ["dw.item"]}
    api.take_turns()
    assert api.box.versions() == []
    api.post("release", path="item/2031-01-01.csv")
    api.take_turns()
    assert api.box.versions() == [("x", "1", 1, None)]


def test_one_exact_delivery_is_withdrawn_however_often_it_is_asked(local_api):
    api, box = local_api, local_api.box
    box.item(path="item.csv")
    for number in (1, 2, 3):
        box.put("item.csv", f"k,v\nA,{number}\n", at=day(number))
        box.lakefall.run()
    second = {"path": "item.csv", "delivery": api.get("assets")["items"][1]["id"]}
    [file] = api.get("previews/withdraw", **second)["files"]
    assert (file["effect"], file["date"]) == ("unload", "2031-01-02")
    for _ in range(2):
        api.post("withdraw", **second)
        api.take_turns()
        assert box.versions() == [("A", "1", 1, 3), ("A", "3", 3, None)]
    assert "no delivery 99" in api.post("withdraw", 404, path="item.csv", delivery=99)["detail"]
    assert "is not held" in api.post("reject", 409, **second)["detail"]
    api.post("release", **second)
    api.take_turns()
    assert len(box.versions()) == 3


def test_resuming_loads_what_arrived_during_the_pause(api):
    api.box.item()
    api.post("pause", 200, pipeline="dw.item")
    api.box.deliver({"item/2031-01-01.csv": "k,v\nx,1\n"})
    assert api.box.versions() == []
    api.post("resume", 200, pipeline="dw.item")
    api.take_turns()
    assert api.box.versions() == [("x", "1", 1, None)]


def test_a_reload_is_pending_until_the_next_run_and_can_be_cancelled(api):
    api.box.item()
    api.box.deliver({"item/2031-01-01.csv": "k,v\nx,1\n"})
    api.box.execute("UPDATE dw.item SET v = 'by hand'")
    [reload] = api.post("reloads", tables=["item"])["reloads"]
    assert (api.get("reloads")["items"], api.turns) == ([reload], [])
    assert api.send("DELETE", f"/api/reloads/{reload['id']}").status_code == 204
    api.box.lakefall.run()
    assert api.box.versions() == [("x", "by hand", 1, None)]

    api.post("reloads", tables=["item"])
    api.box.lakefall.run()
    assert (api.box.versions(), api.get("reloads")["items"]) == ([("x", "1", 1, None)], [])


def test_rows_set_aside_are_listed_with_their_file_and_line(api):
    api.box.item(bad_rows="50%", columns={"k": "text(5)", "v": "int"})
    api.box.deliver({"item/2031-01-01.csv": "k,v\nx,1\ny,two\nz,3\n"})
    [row] = api.get("set-aside")["items"]
    assert (row["path"], row["line"]) == ("item/2031-01-01.csv", 3)
    assert "two" in row["row"]


def test_a_poison_message_is_listed_until_it_is_retried(api):
    api.box.item()
    message = PoisonMessage("abc", "intake", "{}", "out of memory", now())
    api.box.lakefall.attempt(lambda session: session.ledger.poison.add(message))
    assert [each["cause"] for each in api.get("poison")["items"]] == ["out of memory"]
    assert api.post("poison/abc/retry")["id"] == "abc"
    assert api.get("poison")["items"] == []


def test_bad_requests_get_a_problem_and_change_nothing(api):
    pair(api.box, valid_from="2031-01-01")
    api.box.deliver(files("a1", "b1"))
    before = api.box.lakefall.status()
    for status, method, path, body in [
        (400, "POST", "runs", b"{"),
        (400, "POST", "runs", b'{"pipeline": "\xff"}'),
        (400, "POST", "runs", []),
        (400, "POST", "runs", {"pipeline": "p", "forse": "2031-01-02"}),
        (400, "POST", "runs", {"pipeline": "p", "force": "tomorrow"}),
        (400, "POST", "runs?force=2031-01-02", {"pipeline": "p"}),
        (400, "POST", "reloads", {"tables": []}),
        (400, "POST", "withdraw", {"path": "a\0"}),
        (400, "GET", "runs?limit=0", b""),
        (400, "GET", "runs?limit=1&limit=2", b""),
        (400, "GET", f"runs?offset={10**30}", b""),
        (400, "GET", "assets?state=lost", b""),
        (404, "POST", "runs", {"pipeline": "q"}),
        (404, "POST", "withdraw", {"path": "a'; --"}),
        (404, "POST", "reloads", {"tables": ["a", "c"]}),
        (404, "POST", "poison/none/retry", b""),
        (404, "DELETE", "reloads/none", b""),
        (404, "GET", "runs/none", b""),
        (404, "GET", "assets?entity=c", b""),
        (404, "GET", "nothing", b""),
        (405, "GET", "withdraw", b""),
        (409, "POST", "release", {"path": "a/2031-01-01.csv"}),
        (409, "POST", "runs", {"pipeline": "p", "force": "2030-01-01"}),
        (413, "POST", "runs", b" " * 200_000),
    ]:
        response = api.send(method, f"/api/{path}", body)
        assert response.headers["Content-Type"] == "application/problem+json", path
        assert response.status_code == json.loads(response.get_body())["status"] == status, path
    as_text = api.send("POST", "/api/pause", {"pipeline": "p"}, {"Content-Type": "text/plain"})
    assert as_text.status_code == 415
    assert (api.box.lakefall.status(), api.turns) == (before, [])


def test_health_fails_until_the_warehouse_is_prepared(api):
    api.box.item()
    health = api.get("health", 503)
    assert health["database"]["ok"] and "lakefall prepare" in health["schema_version"]["detail"]
    api.box.lakefall.prepare()
    assert api.get("health")["ok"]


def test_a_database_that_cannot_be_opened_gives_away_no_password(local_api):
    local_api.box.item()
    local_api.box.env["LAKEFALL_SQL"] = "Driver={none};UID=me;PWD=hunter2"
    health, problem = local_api.get("health", 503), local_api.get("runs", 500)
    assert health["storage"]["ok"] and not health["database"]["ok"]
    assert "hunter2" not in json.dumps([health, problem])


def test_an_unexpected_error_is_logged_without_its_message(local_api, caplog):
    class Broken(list):
        def append(self, pipeline):
            raise RuntimeError("hunter" + "2")

    local_api.box.item()
    local_api.turns = Broken()
    problem = local_api.post("runs", 500, pipeline="dw.item")
    assert "RuntimeError" in caplog.text
    assert "hunter2" not in caplog.text + json.dumps(problem)


def test_the_openapi_document_covers_each_route_and_resolves(local_api):
    local_api.box.item()
    document = local_api.get("openapi.json")
    operations = [each for path in document["paths"].values() for each in path.values()]
    assert len({each["operationId"] for each in operations if each["summary"]}) == len(ROUTES)
    named = re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))
    assert set(named) <= set(document["components"]["schemas"])
    [parameter] = document["paths"]["/api/runs/{id}"]["get"]["parameters"]
    assert (parameter["in"], parameter["required"]) == ("path", True)


def test_importing_the_api_loads_no_heavy_library():
    code = "import sys, lakefall.web.hosted; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"duckdb", "pandas", "pyarrow", "sqlglot"} & set(loaded)


def test_health_names_a_container_that_is_missing(local_api, storage_env):
    local_api.box.item()
    local_api.box.env.update(storage_env)
    local_api.box.lakefall.prepare()
    assert local_api.get("health")["ok"]
    local_api.box.env["LAKEFALL_LANDING_CONTAINER"] = "absent"
    storage = local_api.get("health", 503)["storage"]
    assert not storage["ok"] and "absent" in storage["detail"]
