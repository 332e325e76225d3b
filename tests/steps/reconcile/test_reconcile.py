"""The ledger follows the lake, after a backup is put back and after the warehouse is lost."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakefall.lake.journal import Journal
from lakefall.lake.records import Choice, Entry
from lakefall.steps.reconcile.step import reconcile
from lakefall.storage.folder import Folder
from tests.harness import ITEM, Sandbox, day, new_warehouse
from tests.losses import back_up, lose_landing, lose_warehouse


def files(entity, *days):
    return {f"{entity}/2031-01-0{n}.csv": f"k,v\nA,{n}\n" for n in days}


@pytest.mark.parametrize(
    "command",
    [["run"], ["prepare"], ["pause", "dw.item"], ["withdraw", "item/2031-01-04.csv"]],
    ids=lambda command: command[0],
)
def test_any_writing_command_brings_a_backup_up_to_the_lake(local, command):
    local.item()
    local.deliver(files("item", 2) | {"item/2031-01-01.csv": "k,v\nA,1\nZED,1\n"})
    put_back = back_up(local)
    local.deliver(files("item", 3) | {"item/2031-01-04.csv": "k,v\nA,3\n"})
    local.lakefall.withdraw("item/2031-01-02.csv")
    local.lakefall.purge("item", ["ZED"])
    (local.folder / "landing/item/2031-01-03.csv").unlink()
    put_back()

    local.command(*command)
    assert local.versions() == [("A", "1", 1, 3), ("A", "3", 3, None)]
    assert not any(b"ZED" in each.read_bytes() for each in local.folder.glob(".lakefall/*.duck*"))
    assert local.lakefall.verify().ok


def test_verify_says_that_a_backup_is_behind_and_run_catches_up(local):
    local.item()
    local.deliver(files("item", 1, 2))
    put_back = back_up(local)
    local.lakefall.withdraw("item/2031-01-02.csv")
    put_back()
    assert "should not have item/2031-01-02.csv" in local.command("verify", exit_code=1)
    assert local.lakefall.run().ok
    assert local.versions() == [("A", "1", 1, None)]
    assert local.lakefall.verify().ok


@pytest.mark.parametrize("engine", ["duckdb", "tsql"])
def test_a_restore_gives_the_tables_that_were_lost(local, engine):
    names = ("held", "paused", "timed", "first", "last", "failed", "rough")
    entities = {name: ITEM | {"path": name + "/{date}.csv"} for name in names}
    entities["held"] |= {"load": "full"}
    entities["failed"] |= {"checks": [{"unique": ["v"], "action": "fail"}]}
    entities["rough"] |= {"columns": {"k": "text(9)", "v": "int"}, "bad_rows": "50%"}
    entities["parts"] = ITEM | {"path": "parts/{date}/*.csv", "complete_on": "_SUCCESS"}
    local.configure(
        {"models/copied.sql": "SELECT k, v FROM shop.parts"},
        entities=entities,
        pipelines={
            "shop": {"optional": ["held", "rough", "parts"]},
            "after": {"trigger": {"after_any": ["shop"]}, "models": {"copied": {"kind": "table"}}},
            "p": {"optional": ["paused"]},
            "t": {"optional": ["timed"], "trigger": {"schedule": "0 0 29 2 *"}},
            "f": {"mandatory": ["first"], "sync": "first_new_date"},
            "l": {"mandatory": ["last"], "sync": "last_new_date"},
            "x": {"optional": ["failed"]},
        },
    )
    local.deliver(
        {"held/2031-01-01.csv": "k,v\n" + "".join(f"S{n},1\n" for n in range(30))}
        | {"rough/2031-01-01.csv": "k,v\nA,1\nB,x\nC,3\n", "parts/2031-01-01/_SUCCESS": ""}
        | {f"parts/2031-01-01/{k}.csv": f"k,v\n{k},1\n" for k in "AB"}
        | {path: text for n in ("paused", "timed", "failed") for path, text in files(n, 1).items()}
        | files("first", 1, 2, 3, 4)
        | files("last", 1, 2)
    )
    local.lakefall.run("t")
    local.lakefall.pause("p")
    local.deliver(
        {"held/2031-01-01.csv": "k,v\nS0,cut\n", "failed/2031-01-02.csv": "k,v\nB,1\n"}
        | {"parts/2031-01-02/A.csv": "k,v\nA,unmarked\n"}
        | files("paused", 2)
        | files("timed", 2)
        | files("last", 3, 4)
    )

    def contents():
        tables = ("shop.held", "shop.rough", "shop.parts", "p.paused", "t.timed", "x.failed")
        return {table: local.versions(table) for table in (*tables, 'f."first"', 'l."last"')} | {
            "copied": local.rows('SELECT k, v FROM "after".copied ORDER BY k'),
            "set aside": local.rows("SELECT path, line, reason FROM lakefall.set_aside"),
            "states": local.states(),
        }

    before = contents()
    assert [len(rows) for rows in before.values()][:-1] == [30, 2, 2, 1, 1, 1, 2, 2, 2, 1]
    assert before["states"]["held/2031-01-01.csv"] == "held"
    lose_warehouse(local)
    lose_landing(local)
    with new_warehouse(engine) as local.env:
        local.lakefall.reload()
        assert contents() == before


def test_reconciling_asks_the_lake_only_for_what_is_new(local, monkeypatch):
    local.item()
    local.deliver(files("item", *range(1, 9)))
    local.lakefall.attempt(reconcile)
    put_back = back_up(local)
    local.lakefall.pause("dw.item")
    calls = Counter()

    def counted(name, real):
        return lambda *arguments: calls.update([name]) or real(*arguments)

    for name in ("list", "stat", "read"):
        monkeypatch.setattr(Folder, name, counted(name, getattr(Folder, name)))
    assert not local.lakefall.attempt(reconcile)
    assert calls == {"stat": 1}
    put_back()
    assert local.lakefall.attempt(reconcile)
    assert calls == {"stat": 2, "read": 2}


@pytest.mark.parametrize("where", ["folder", "blob"])
def test_competing_writers_lose_no_entry_and_leave_no_gap(request, tmp_path, where):
    env = request.getfixturevalue("storage_env") if where == "blob" else {}
    box = Sandbox(tmp_path, env)
    box.item()
    lake = box.lakefall.storage[1]

    def write(name):
        journal = Journal(lake)
        for n in range(5):
            journal.append(Entry(choices=(Choice(name, str(n)),)), after=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert Journal(lake).numbers() == list(range(1, 21))
    written = [entry.choices[0] for _, entry in Journal(lake).read(range(1, 21))]
    for name in "abcd":
        assert [each.lake_key for each in written if each.pipeline == name] == list("01234")


def test_a_backup_from_before_a_file_was_overwritten_keeps_both_deliveries(local):
    local.item(path="item.csv")
    local.lakefall.prepare()
    put_back = back_up(local)
    for n in (1, 2):
        local.put("item.csv", f"k,v\nA,{n}\n", at=day(n))
        local.lakefall.run()
    put_back()
    assert local.lakefall.run().ok
    assert local.versions() == [("A", "1", 1, 2), ("A", "2", 2, None)]
