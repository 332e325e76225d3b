"""A Delta copy follows its tables, and only what changed is written again."""

import os
import sys
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow
import pytest
from deltalake import DeltaTable

from lakefall.core.clock import now
from lakefall.operations.adoption.request import Adoption
from lakefall.operations.background import ThreadDispatcher
from lakefall.operations.steering import Withdraw
from tests.harness import ITEM
from tests.steps.publish.copies import (
    TABLES,
    assert_in_step,
    configure,
    data_files,
    items,
    manifest,
    read,
    root,
    start_star,
    versions,
)

TYPES = {
    "k": "int",
    "Net price (EUR)": "decimal(38,10)",
    "Net_price__EUR_": "float",
    "a,b;c={d}": "bool",
    "漢字.é": "text",
    "born": "date",
    "seen": "timestamp",
    "id": "uuid",
}
TYPED = (
    'k,Net price (EUR),Net_price__EUR_,"a,b;c={d}",漢字.é,born,seen,id\n'
    "-9223372036854775808,1234567890123456789012345678.0123456789,1e-300,true,😀 x,0001-01-01,"
    "1582-10-10 01:02:03.000004,0F8FAD5B-D9CB-469F-A165-70867728950E\n"
    "2,,,,,,,\n"
)
ODD = "SELECT k, CAST(seen AS time) AS clock, CAST(0x00FF AS varbinary(4)) AS bytes FROM item"


def publish_every_type(box):
    headers = {name: {"type": kind, "from": name} for name, kind in TYPES.items()}
    # Two headers that differ only in their punctuation would be taken for one.
    headers["Net_price__EUR_"] = {"type": "float", "from": "ratio"}
    entity = ITEM | {"history": "scd1", "columns": headers}
    configure(box, {"item": entity}, {"odd": {"kind": "table"}}, {"odd": ODD})
    assert box.deliver({"item/2031-01-01.csv": TYPED.replace("Net_price__EUR_", "ratio")}).ok


def test_every_kind_of_table_follows_runs_repairs_and_reloads(box):
    start_star(box)
    assert manifest(root(box))["tables"].keys() == TABLES
    assert_in_step(box)
    first = versions(root(box))
    *_, creation = DeltaTable(root(box) / "p/item").history()
    assert creation["operationParameters"]["location"] == "./"

    box.deliver({"price/2031-01-03.csv": "k,v\nAnn,high\n"})
    assert_in_step(box)
    moved = {name for name, version in versions(root(box)).items() if version != first[name]}
    assert moved == {"p.price", "p.staged"}

    box.deliver({"sale/2031-01-04.csv": "k,item,at\n3,Cy,2031-01-04\n"})
    box.deliver(items(2, Ann="late", Cy="new"))  # It gives the fact of Cy a member.
    assert_in_step(box)
    assert box.lakefall.withdraw("item/2031-01-02.csv").ok
    assert_in_step(box)
    assert box.lakefall.reload("dim_item", truncate=True).ok
    assert_in_step(box)
    assert box.lakefall.verify().ok


def test_types_and_names_are_those_that_every_reader_takes(box):
    publish_every_type(box)
    assert_in_step(box)
    rows = pyarrow.table(DeltaTable(root(box) / "p/item").scan(predicate="k < 0")).to_pylist()
    assert {name: rows[0][name] for name in list(rows[0])[: len(TYPES)]} == {
        "k": -(2**63),
        "Net_price__EUR__": Decimal("1234567890123456789012345678.0123456789"),
        "Net_price__EUR_": 1e-300,
        "a_b_c__d_": True,
        "漢字.é": "😀 x",
        "born": date(1, 1, 1),
        "seen": datetime(1582, 10, 10, 1, 2, 3, 4, UTC),
        "id": "0f8fad5b-d9cb-469f-a165-70867728950e",
    }
    assert manifest(root(box))["tables"]["p.item"]["renamed_columns"] == {
        "Net price (EUR)": "Net_price__EUR__",
        "a,b;c={d}": "a_b_c__d_",
    }
    assert (-(2**63), "01:02:03.000004", b"\0\xff") in read(root(box), "p/odd")


@pytest.mark.usefixtures("small_files")
@pytest.mark.parametrize("history", ["scd2", "scd1"])
def test_a_change_rewrites_only_the_files_that_hold_it(local, history):
    configure(local, {"item": ITEM | {"history": history}})
    local.deliver(items(1, **{f"k{n:03}": "old" for n in range(100)}))
    before = data_files(root(local))
    local.deliver(items(2, k050="new"))
    assert len(before) > 10
    # The file of the row, and for a new version the last one too.
    assert len(data_files(root(local)) - before) == {"scd2": 2, "scd1": 1}[history]
    assert_in_step(local)

    before, last = data_files(root(local)), manifest(root(local))
    assert local.lakefall.reload().ok
    assert local.lakefall.publish().ok
    assert (data_files(root(local)), manifest(root(local))) == (before, last)


@pytest.mark.usefixtures("small_files")
def test_tables_without_surrogate_keys_are_rewritten_in_part_too(local):
    log = ITEM | {"path": "log/{date}.csv", "history": "append", "key": []}
    listed = {"listed": "SELECT k, v FROM item UNION ALL SELECT k, v FROM item"}
    configure(local, {"item": ITEM, "log": log}, {"listed": {"kind": "table"}}, listed)
    logs = {f"log/2031-01-{day:02}.csv": "k,v\n" + f"a,{day}\n" * 3 for day in range(1, 13)}
    local.deliver(logs | items(1, **{f"k{n:03}": "old" for n in range(100)}))
    before = {path: data_files(root(local), path) for path in ("p/log", "p/listed")}
    assert (len(before["p/log"]), len(before["p/listed"]) > 8) == (4, True)

    local.deliver(items(13, k050="new") | {"log/2031-01-05.csv": "k,v\nb,corrected\n"})
    for path, files in before.items():
        assert 0 < len(data_files(root(local), path) - files) <= 3
    assert_in_step(local)


def test_a_row_that_only_gets_another_file_is_followed(box):
    configure(box, {"item": ITEM | {"history": "scd1"}})
    box.deliver(items(1, a="same"))
    box.deliver(items(2, a="same"))
    before = read(root(box), "p/item")
    box.lakefall.withdraw("item/2031-01-01.csv")
    assert read(root(box), "p/item") != before
    assert_in_step(box)


@pytest.mark.usefixtures("small_files")
def test_a_dimensions_own_keys_may_be_far_apart(box):
    entity = ITEM | {"columns": {"k": "int", "v": "text(9)"}}
    model = {"kind": "dimension", "history": "scd1", "surrogate_key": "k"}
    configure(box, {"item": entity}, {"dim": model}, {"dim": "SELECT k AS BK_item, k FROM item"})
    keys = [-(2**63), -3, 0, 2**63 - 1, *(7**n for n in range(20))]
    assert box.deliver(items(1, **{str(key): "v" for key in keys})).ok
    assert_in_step(box)
    assert len(data_files(root(box), "p/dim")) <= 4


def test_turning_it_on_reloads_nothing_and_what_it_missed_is_caught_up(local):
    log = {"item": ITEM | {"history": "append", "key": []}}
    configure(local, log, publish=None)
    local.deliver(items(1, a=" padded "))
    assert not root(local).exists()
    configure(local, log)
    assert not local.lakefall.run().runs
    assert_in_step(local)

    # The same number of rows from the same file, with other values.
    other = {"item": log["item"] | {"null_values": [" padded ", "padded"]}}
    configure(local, other, publish=None)
    assert local.lakefall.reload("item").ok
    configure(local, other)
    local.lakefall.run()
    assert [row[:2] for row in read(root(local), "p/item")] == [("a", None)]


def test_a_copy_follows_new_columns_and_renames_and_a_retired_table_stays(local):
    other = ITEM | {"path": "other/{date}.csv"}
    configure(local, {"item": ITEM, "other": other})
    local.deliver(items(1, a="1") | {"other/2031-01-01.csv": "k,v\nb,2\n"})
    wider = ITEM | {"columns": {"k": "text(20)", "w": {"type": "text", "from": "v"}}}
    wider["columns"]["w"]["renamed_from"] = "v"
    configure(local, {"item": wider, "other": other})
    assert local.lakefall.run().ok
    assert DeltaTable(root(local) / "p/item").schema().to_arrow().names[:2] == ["k", "w"]
    assert_in_step(local)

    retired = read(root(local), "p/other")
    configure(local, {"article": wider | {"renamed_from": "item"}})
    assert local.lakefall.run().ok
    assert_in_step(local)
    assert sorted(each.name for each in (root(local) / "p").iterdir()) == ["article", "other"]
    assert read(root(local), "p/other") == retired


def test_settings_that_change_rows_in_place_are_followed(local):
    selects = {"dim": "SELECT k AS BK_item, v FROM item"}
    configure(local, models={"dim": {"kind": "dimension"}}, selects=selects)
    local.deliver(items(1, a="1"))
    for change in ({"unknown": {"v": "n/a"}}, {"open_end": None}, {"unknown": False}):
        before = read(root(local), "p/dim")
        configure(local, models={"dim": {"kind": "dimension", **change}}, selects=selects)
        assert local.lakefall.prepare().ok
        assert read(root(local), "p/dim") != before
        assert_in_step(local)


def test_a_table_that_was_dropped_by_hand_is_told_and_keeps_its_copy(local):
    configure(local)
    local.deliver(items(1, a="1"))
    local.execute("DROP TABLE p.item")
    assert "the Delta copy of p could not be published" in local.command("publish", exit_code=1)
    assert len(read(root(local), "p/item")) == 1


def test_an_adopted_table_is_published(local):
    configure(local)
    (file := local.folder / "old.csv").write_text("sk,k,v,since\n51,a,Ghent,2020-01-01\n")
    assert local.lakefall.adopt("item", Adoption(source=str(file), sk="sk", valid_from="since")).ok
    assert [row[:2] for row in read(root(local), "p/item")] == [("a", "Ghent")]


def test_a_failed_check_publishes_nothing(local):
    configure(local, {"item": ITEM | {"checks": [{"unique": ["v"]}]}})
    local.deliver(items(1, a="1"))
    before = manifest(root(local))
    assert not local.deliver(items(2, b="1")).ok
    assert manifest(root(local)) == before


def test_old_versions_can_be_read_for_a_week_and_then_go(local):
    configure(local)
    for day in range(1, 13):
        local.deliver(items(day, a=day))
    folder, week_ago = root(local), (now() - timedelta(days=7, hours=1)).replace(tzinfo=UTC)
    assert [len(read(folder, "p/item", version)) for version in (0, 11)] == [1, 12]

    for file in filter(os.path.isfile, folder.rglob("*")):
        os.utime(file, (week_ago.timestamp() - (file.suffix == ".parquet"),) * 2)
    local.deliver(items(13, a=13))
    # The twelfth was in force until now, so it stays.
    assert sorted(int(each.stem) for each in folder.glob("_manifests/p/*")) == [12, 13]
    assert len(data_files(folder)) == 2
    assert min(each.name for each in folder.glob("p/item/_delta_log/0*")).startswith(f"{10:020}")
    assert [len(read(folder, "p/item", version)) for version in (11, 12)] == [12, 13]


def test_a_folder_that_is_anothers_is_left_alone(local):
    configure(local)
    (theirs := root(local) / "p/item/_delta_log/00000000000000000000.json").parent.mkdir(
        parents=True
    )
    theirs.write_text("{}")
    local.put("item/2031-01-01.csv", "k,v\na,1\n")
    assert "has files that Lakefall did not write" in local.command("run", exit_code=1)
    local.lakefall.purge("item", ["a"])
    assert [each for each in root(local).rglob("*") if each.is_file()] == [theirs]


def test_without_the_extra_the_load_goes_on_and_the_copy_waits(local, monkeypatch):
    configure(local)
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "deltalake", None)
        told = local.command("validate", exit_code=2)
        assert "`publish: delta` of the pipeline p needs the extra `delta`" in told
        local.put("item/2031-01-01.csv", "k,v\na,1\n")
        assert "[delta]" in local.command("run", exit_code=1)
        assert local.versions("p.item") == [("a", "1", 1, None)]
        assert "could not be published" in local.command("status", "--check", exit_code=1)
    assert "published manifest 1" in local.command("run")
    local.command("status", "--check")
    assert_in_step(local)


def test_publish_needs_a_pipeline_that_has_it(local):
    configure(local, publish=None)
    assert "no pipeline has" in local.command("publish", exit_code=2)
    assert "p has no `publish: delta`" in local.command("publish", "p", exit_code=2)
    configure(local, publish="iceberg")
    assert "delta" in local.command("validate", exit_code=2)


def test_the_local_console_publishes_what_its_actions_change(local):
    configure(local)
    local.deliver(items(1, a="1"))
    lakefall = local.lakefall
    console = ThreadDispatcher(lambda work, report: lakefall.attempt(work, report, writes=True))
    lakefall.perform(Withdraw("item/2031-01-01.csv", None, False), console)
    while console.activity.busy:
        time.sleep(0.02)
    assert (console.activity.error, read(root(local), "p/item")) == (None, {})
