"""A busy project of format 1 opens with every row as it was.

stored/format-1 is as the first release left it, and is never edited. It has:

- stock: a snapshot, and a correction of it that is held;
- sale: a Total row and a workbook with rival sheets, both loaded, and both refused by this
  release; a row that was set aside; and the purged key ZED, which stock has too;
- note: a file whose long last row was lost;
- visit: the same bytes twice on one day, at an undated path, loaded twice;
- slow: a paused pipeline with `first_new_date`, which has loaded one date of three;
- pair: an incomplete date, loaded because a date beyond all files was forced.
"""

import io
import re
import shutil
from pathlib import Path

import duckdb
import openpyxl
import pytest
import yaml

from lakefall import UsageError
from lakefall.lake.workbench import literal
from tests.harness import day
from tests.losses import back_up, kept, lose_warehouse

pytestmark = pytest.mark.one_database
STORED = Path(__file__).with_name("stored") / "format-1"
TABLES = {
    "shop.stock": "k, v, _valid_from, _valid_to",
    "shop.sale": "k, n, _valid_from, _valid_to",
    "shop.note": "k, v, _valid_from, _valid_to",
    "shop.visit": "k",
    "slow.step": "k, v, _valid_from, _valid_to",
    'pair."left"': "k, v, _valid_from, _valid_to",
    "lakefall.set_aside": "path, line, reason",
}
TOTAL, RIVALS, LONG = "sale/2031-01-01.csv", "sale/2031-01-02.xlsx", "note/2031-01-01.csv.gz"


@pytest.fixture
def old(local):
    shutil.copy(STORED / "lakefall.yml", local.folder)
    shutil.copytree(STORED / "lake", local.folder / ".lakefall/lake")
    with duckdb.connect(local.folder / ".lakefall/_warehouse.duckdb") as database:
        database.execute(f"IMPORT DATABASE {literal(STORED / 'warehouse')}")
    return local


def contents(box):
    return {
        table: sorted(box.rows(f"SELECT {columns} FROM {table}"))
        for table, columns in TABLES.items()
    }


def test_no_row_changes_at_the_upgrade_at_a_reload_of_all_or_in_a_restore(old):
    before, put_back = contents(old), back_up(old)
    assert [len(rows) for rows in before.values()] == [31, 7, 1, 2, 1, 1, 1]
    assert old.lakefall.run().ok
    assert contents(old) == before
    states = old.states()
    assert states["stock/2031-01-01.csv"] == "held"
    for event in (lambda: None, put_back, lambda: lose_warehouse(old)):
        event()
        assert old.lakefall.reload().ok
        assert (contents(old), old.states()) == (before, states)


def test_the_ledger_stands_in_for_damaged_decisions(old):
    before = contents(old)
    for file in old.folder.glob(".lakefall/lake/decisions/*"):
        file.write_text("{")
    old.lakefall.prepare()
    (old.folder / ".lakefall/lake/format.json").write_text("{")
    lose_warehouse(old)
    assert old.deliver({"sale/2031-01-04.csv": "k,n\nZED,1\n"}).ok
    assert contents(old) == before


def test_the_lake_alone_gives_the_rows_of_its_typed_copies(old):
    before = contents(old)
    lose_warehouse(old)
    old.lakefall.reload()
    after = contents(old)
    for table in ("shop.sale", "shop.note", "shop.visit", 'pair."left"', "lakefall.set_aside"):
        assert after[table] == before[table]


def test_reading_leaves_the_ledger_and_the_lake_as_they_were(old):
    files = sorted(old.folder.glob(".lakefall/lake/**/*"))
    assert "held" in old.command("status")
    assert "Total" in old.command("history", "sale", "Total")
    assert "31" in old.command("query", "SELECT COUNT(*) AS n FROM shop.stock")
    plan = old.command("prepare", "--plan").splitlines()
    assert {line.partition(": ")[2] for line in plan} == {"replace its SQL"}
    assert old.rows("SELECT MAX(version) FROM lakefall.migrations") == [(1,)]
    assert sorted(old.folder.glob(".lakefall/lake/**/*")) == files


def test_verify_names_the_files_that_would_differ_and_only_a_reload_by_name_reads_them(old):
    before = contents(old)
    named = {re.split("[:,]", line)[0] for line in old.lakefall.verify().differences}
    assert named == {TOTAL, RIVALS, LONG}
    with pytest.raises(UsageError, match=r"(?s)`footer`.*`sheet`|`sheet`.*`footer`"):
        old.lakefall.reload("sale")
    assert contents(old) == before

    settings = yaml.safe_load((STORED / "lakefall.yml").read_text())
    settings["entities"]["sale"] |= {"footer": "Total.*", "sheet": "Sheet"}
    old.configure(**settings)
    assert old.lakefall.reload("sale", "note").ok
    after = contents(old)
    assert [row[0] for row in after["shop.note"]] == ["A", "Z"]
    assert after["shop.sale"] == [row for row in before["shop.sale"] if row[0] != "Total"]
    assert old.lakefall.verify().ok
    lose_warehouse(old)
    assert old.lakefall.reload().ok
    assert contents(old) == after


def test_a_purge_takes_only_its_key_from_files_that_this_release_reads_otherwise(old):
    expected = contents(old)
    expected["shop.sale"].remove(("YAK", 5, day(1), expected["shop.sale"][0][3]))
    assert old.lakefall.purge("sale", ["YAK"]).ok
    assert old.lakefall.purge("note", ["nobody"]).ok
    assert contents(old) == expected
    assert kept(old, TOTAL, "original").read_text().split() == ["k,n", "A,1", "B,2", "Total,15"]
    sheets = openpyxl.load_workbook(io.BytesIO(kept(old, RIVALS, "original").read_bytes()))
    assert [[k for k, _ in sheet.values if k] for sheet in sheets] == [["k", "C"], ["k", "D"]]
    lose_warehouse(old)
    assert old.lakefall.reload().ok
    assert contents(old) == expected


def test_a_lost_typed_copy_is_not_made_again_with_other_rows(old):
    old.lakefall.prepare()
    before = contents(old)
    kept(old, LONG, "rows-*").unlink()
    assert "`lakefall reload note` loads those" in old.command("reload", exit_code=1)
    assert contents(old) == before
    assert old.lakefall.reload("note").ok
    assert len(contents(old)["shop.note"]) == 2
