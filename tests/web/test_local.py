"""An action in the local console has the outcome that it has on the command line."""

import json
import threading
import time
from datetime import timedelta
from http.client import HTTPConnection

import pytest

from lakefall.core.clock import now
from lakefall.operations import purge
from lakefall.operations.actions import RequestRun
from lakefall.operations.background import ThreadDispatcher
from tests.harness import ITEM
from tests.losses import lose_warehouse

PAIR = {name: ITEM | {"path": f"{name}/{{date}}.csv"} for name in "ab"}
ROW = "k,v\nx,1\n"


@pytest.fixture
def console(local, serve):
    """Sends a request, with a body for a POST, and waits for the work that it starts."""
    local.item()
    server = serve(local)

    def send(route, body=None):
        headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
        connection = HTTPConnection("127.0.0.1", server.port)
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, f"/api/{route}", content, headers)
        response = connection.getresponse()
        answer = json.load(response)
        assert response.status < 300, answer
        while body and send("activity")["busy"]:
            time.sleep(0.02)
        return answer

    return send


def test_a_run_tells_of_a_missed_deadline(local, console):
    due = now() - timedelta(hours=1)
    pipeline = {"mandatory": ["item"], "expect_by": f"{due:%H:%M}"}
    local.configure(entities={"item": ITEM}, pipelines={"p": pipeline})
    console("runs", {"pipeline": "p"})
    assert ("DeadlineMissed",) in local.rows("SELECT kind FROM lakefall.outbox")


def test_a_run_on_a_lost_warehouse_brings_the_other_pipelines_back(local, console):
    local.configure(entities=PAIR)
    local.deliver({"a/2031-01-01.csv": ROW, "b/2031-01-01.csv": ROW})
    lose_warehouse(local)
    console("runs", {"pipeline": "dw.a"})
    assert local.versions("dw.a") == local.versions("dw.b") == [("x", "1", 1, None)]


def test_a_file_is_withdrawn_from_a_lost_warehouse(local, console):
    local.deliver({"item/2031-01-01.csv": ROW, "item/2031-01-02.csv": "k,v\nx,2\n"})
    lose_warehouse(local)
    console("withdraw", {"path": "item/2031-01-02.csv"})
    assert local.versions() == [("x", "1", 1, None)]


def test_a_run_finishes_a_purge_that_was_cut_short(local, console, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    local.deliver({"item/2031-01-01.csv": f"{ROW}y,1\n"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(purge, "purge_lake", crash)
        local.lakefall.purge("item", ["y"])
    console("runs", {"pipeline": "dw.item"})
    assert local.versions() == [("x", "1", 1, None)]
    assert local.lakefall.verify().ok


def test_a_withdrawal_loads_no_further_date_where_a_run_takes_one(local, console):
    pipeline = {"mandatory": ["item"], "sync": "first_new_date"}
    local.configure(entities={"item": ITEM}, pipelines={"p": pipeline})
    local.deliver({f"item/2031-01-0{n}.csv": f"k,v\nx,{n}\n" for n in (1, 2, 3)})
    local.lakefall.run()
    preview = console("previews/withdraw?path=item/2031-01-02.csv")
    console("withdraw", {"path": "item/2031-01-02.csv"})
    assert local.versions("p.item") == [("x", "1", 1, None)]
    assert [file["effect"] for file in preview["files"]] == ["unload"]


def test_two_requests_for_one_queued_run_load_one_date(local):
    pipeline = {"mandatory": ["item"], "sync": "first_new_date"}
    pipeline["trigger"] = {"schedule": "0 0 29 2 *"}
    local.configure(entities={"item": ITEM}, pipelines={"p": pipeline})
    local.deliver({f"item/2031-01-0{n}.csv": f"k,v\nx,{n}\n" for n in (1, 2, 3)})
    lakefall, both_asked = local.lakefall, threading.Event()
    dispatcher = ThreadDispatcher(
        lambda work, report: both_asked.wait() and lakefall.attempt(work, report, writes=True)
    )
    runs = {lakefall.perform(RequestRun("p"), dispatcher).id for _ in range(2)}
    both_asked.set()
    while dispatcher.activity.busy:
        time.sleep(0.02)
    assert (len(runs), local.versions("p.item")) == (1, [("x", "1", 1, None)])
