"""Whatever fails, is killed or races, nothing is lost and nothing loads twice.

LAKEFALL_KILLS sets how many processes are killed on each engine.
"""

import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import pytest

from lakefall import Lakefall
from lakefall.azure.failures import FunctionFailed
from lakefall.core.errors import TransientError
from tests.azure.host import running_host
from tests.harness import ITEM, OPEN, Sandbox, day
from tests.order.faults import Faults

KILLS = int(os.environ.get("LAKEFALL_KILLS", 4))
CLICK = {"path": "item/{date}.csv", "history": "append", "columns": ITEM["columns"]}
# Each file feeds a history, and a table that would show any row that loaded twice.
SHOP = {
    "entities": {"item": ITEM, "click": CLICK},
    "pipelines": {"shop": {"mandatory": ["item", "click"]}},
}


class Crash(BaseException):
    """Nothing in the library catches it."""


def date_of(number):
    return date(2031, 1, 1) + timedelta(number)


def value_of(number):
    return str(number // 2 % 2)  # Repeats that a late file must part again.


def file_of(number):
    return f"item/{date_of(number)}.csv", f"k,v\nA,{value_of(number)}\n"


def check(box, numbers):
    """The tables hold exactly the files with these numbers."""
    numbers = sorted(numbers)
    starts = [n for i, n in enumerate(numbers) if not i or value_of(n) != value_of(numbers[i - 1])]
    ends = [*map(date_of, starts[1:]), OPEN.date()]
    versions = box.rows("SELECT v, _valid_from, _valid_to FROM shop.item ORDER BY _valid_from")
    assert [(v, start.date(), end.date()) for v, start, end in versions] == [
        (value_of(number), date_of(number), end) for number, end in zip(starts, ends, strict=True)
    ]
    assert box.rows("SELECT v FROM shop.click ORDER BY v") == sorted(zip(map(value_of, numbers)))


def check_runs(box, files):
    """Each file was loaded by one run, into two tables, and each run was told of once."""
    runs = box.rows("SELECT state, files FROM lakefall.runs")
    assert {state for state, _ in runs} == {"completed"}
    assert sum(loaded for _, loaded in runs) == 2 * files
    assert box.rows("SELECT kind FROM lakefall.outbox") == [("RunCompleted",)] * len(runs)


@pytest.mark.parametrize("error", [TransientError, Crash])
@pytest.mark.one_database
def test_a_fault_at_every_boundary_is_mended_by_a_retry_or_a_rerun(box, monkeypatch, error):
    box.configure(**SHOP)
    lakefall = Lakefall(box.folder, box.env, retry_waits=[0] * 200)
    faults = Faults(monkeypatch, error)
    faults.in_the_warehouse_and_lake()

    def until_done(command, *arguments):
        while True:
            with suppress(Crash):
                return command(*arguments)

    for number in (0, 4, 5):
        box.put(*file_of(number))
    assert until_done(lakefall.run).ok
    check(box, [0, 4, 5])
    box.put(*file_of(2))
    assert until_done(lakefall.run).ok
    check(box, [0, 2, 4, 5])
    assert until_done(lakefall.withdraw, file_of(4)[0]).ok
    check(box, [0, 2, 5])
    check_runs(box, files=4)
    writes = {"ledger write", "lake write", "commit"}
    assert faults.kinds == {"staging", "merge", *writes, *(f"{kind} reply" for kind in writes)}


@pytest.mark.one_database
def test_a_retried_withdrawal_takes_out_one_delivery_of_an_undated_path(local, monkeypatch):
    local.item(path="item/delta.csv")
    for number in (1, 2, 3):
        local.put("item/delta.csv", f"k,v\nA,{number}\n", at=day(number))
        local.lakefall.run()
    Faults(monkeypatch, TransientError).in_the_warehouse_and_lake()
    assert Lakefall(local.folder, {}, retry_waits=[0] * 200).withdraw("item/delta.csv").ok
    assert local.versions() == [("A", "1", 1, 2), ("A", "2", 2, None)]


@pytest.mark.parametrize("error", [TransientError, RuntimeError])
def test_a_fault_at_every_queue_send_loses_no_file(tmp_path, monkeypatch, storage_env, error):
    with running_host(tmp_path, monkeypatch, storage_env) as host:
        host.deploy(**SHOP)
        faults = Faults(monkeypatch, error)
        faults.in_the_queues()
        # The first event is never sent again after its failure, so only the timer can find it.
        for number in (4, 0, 2):
            with suppress(FunctionFailed):
                host.deliver(host.upload(*file_of(number)))
        for _ in range(4):
            host.drain()
            host.tick(minutes=5)
        host.drain()
        check(host, [0, 2, 4])
        check_runs(host, files=3)
        assert host.rows("SELECT * FROM lakefall.poison") == []
        assert faults.kinds == {"queue send", "queue send reply"}


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.one_database
def test_a_run_that_is_killed_at_any_moment_is_finished_by_the_next(box):
    box.configure(**SHOP)
    chance = random.Random(9)
    numbers = chance.sample(range(2 * KILLS), 2 * KILLS)
    script = Path(__file__).with_name("doomed.py")
    for index in range(KILLS):
        for number in numbers[2 * index : 2 * index + 2]:
            box.put(*file_of(number))
        moment = str(chance.randrange(1, 90)), str(chance.random() / 50)
        done = subprocess.run([sys.executable, script, box.folder, *moment], env=environment(box))
        assert done.returncode in (-signal.SIGKILL, 0 if index else None)
    assert box.lakefall.run().ok
    check(box, numbers)
    check_runs(box, files=len(numbers))


def test_eight_workers_race_on_one_pipeline(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    box.configure(**SHOP)
    numbers = random.Random(8).sample(range(8), 8)

    def work(index):
        """Each delivers a file, and then hears of all those that are there by then."""
        lakefall, (path, content) = box.lakefall, file_of(numbers[index])
        with lakefall.storage[0].write(path) as stream:
            stream.write(content.encode())
        return lakefall.load([lakefall.storage[0].stat(path)]).ok and lakefall.run().ok

    with ThreadPoolExecutor(8) as workers:
        assert list(workers.map(work, range(8))) == [True] * 8
    check(box, numbers)
    check_runs(box, files=8)


@pytest.mark.one_database
def test_three_commands_race_on_one_duckdb_file(local):
    local.configure(**SHOP)
    for number in range(6):
        local.put(*file_of(number))
    command = [sys.executable, "-m", "lakefall", "-C", local.folder, "run"]
    processes = [subprocess.Popen(command, env=environment(local)) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    check(local, range(6))
    check_runs(local, files=6)


def environment(box):
    return {k: v for k, v in os.environ.items() if not k.startswith("LAKEFALL_")} | box.env
