"""From a source table to history, through the functions and through the command line."""

import json
from datetime import timedelta

import pytest
import yaml
from click.testing import CliRunner

from lakefall.cli import main
from tests.azure.host import running_host

PROJECT = """
entities:
  item:
    path: shop/item/{date}/{time}.parquet
    key: id
    columns: {id: int, name: text(50), gone: bool}
    deleted_when: {gone: true}
    source:
      {connection: SHOP_SQL, table: item, mode: watermark, watermark: changed, schedule: 0 6 * * *}
  stock:
    path: shop/stock/{date}/{time}.parquet
    key: id
    columns: {id: int}
    source:
      {connection: SHOP_SQL, table: stock, mode: watermark, watermark: id, schedule: 0 6 * * *}
pipelines:
  shop: {mandatory: [item, stock]}
"""


@pytest.fixture
def shop(sqlite):
    sqlite.sql("CREATE TABLE item (id int, name text, gone bit, changed timestamp)")
    sqlite.sql("CREATE TABLE stock (id int)")
    sqlite.sql("INSERT INTO stock VALUES (1)")
    sqlite.sql("INSERT INTO item VALUES (1, 'bolt', 0, '2020-01-01'), (2, 'nut', 0, '2020-01-01')")
    (sqlite.folder / "lakefall.yml").write_text(PROJECT)
    return sqlite


def lakefall(shop, *arguments):
    env = {"LAKEFALL_SQL": None, "LAKEFALL_STORAGE": None} | shop.env
    return CliRunner().invoke(main, ["-C", str(shop.folder), *arguments], env=env)


def test_three_days_of_changes_reach_history_through_the_timer_and_blob_events(
    shop, monkeypatch, app_env
):
    days = [
        [],
        [
            "INSERT INTO item VALUES (3, 'tie', 0, '2020-01-01')",
            "UPDATE item SET name = 'screw', changed = '2020-01-02 09:00:00' WHERE id = 1",
        ],
        [
            "INSERT INTO item VALUES (4, 'late', 0, '2020-01-02 08:55:00')",
            "UPDATE item SET gone = 1, changed = '2020-01-03 09:00:00' WHERE id = 2",
        ],
    ]
    with running_host(shop.folder, monkeypatch, app_env | shop.env) as host:
        host.deploy(**yaml.safe_load(PROJECT))
        host.tick()
        landing, announced = host.app.landing, set()
        for statements in days:
            for statement in statements:
                shop.sql(statement)
            host.tick(days=1)
            host.drain()
            new = set(landing.list()) - announced
            assert len(new) == 2
            host.deliver(
                *(
                    host.event(b.path, api="PutBlob", eTag=b.version, contentLength=b.size)
                    for b in new
                )
            )
            host.drain()
            announced |= new
        rows = host.rows("SELECT id, name, _valid_from, _valid_to FROM shop.item ORDER BY _sk")
    first = rows[0][2].date()
    day = {first + timedelta(days=index): index + 1 for index in range(3)}
    assert host.errors == []
    assert [
        (id, name, day[start.date()], day.get(end.date())) for id, name, start, end in rows
    ] == [
        (1, "bolt", 1, 2),
        (2, "nut", 1, 3),
        (1, "screw", 2, None),
        (3, "tie", 2, None),
        (4, "late", 3, None),
    ]


def test_a_full_extract_from_the_command_line_ends_the_keys_that_left(shop):
    assert lakefall(shop, "extract").output.startswith("item: 2 rows to shop/item/")
    shop.sql("DELETE FROM item WHERE id = 2")
    assert lakefall(shop, "extract", "stock").output.startswith("stock: 0 rows to")
    assert "1 row as a snapshot" in lakefall(shop, "extract", "item", "--full").output
    assert lakefall(shop, "extract").exit_code == lakefall(shop, "run").exit_code == 0
    found = lakefall(shop, "query", "SELECT id FROM shop.item_current", "--format", "json")
    assert json.loads(found.output) == [{"id": 1}]


def test_one_failing_source_holds_up_no_other(shop):
    shop.sql("DROP TABLE item")
    done = lakefall(shop, "extract")
    assert done.exit_code == 1
    assert "no such table" in done.stderr
    assert done.stdout.startswith("stock: 1 row to")


@pytest.mark.parametrize(
    ("arguments", "project", "message"),
    [
        (["itme"], PROJECT, "did you mean 'item'"),
        (["--full"], PROJECT, "needs the name of an entity"),
        ([], "entities: {a: {path: a.csv, key: id, columns: {id: int}}}", "no entity has"),
        (["a"], "entities: {a: {path: a.csv, key: id, columns: {id: int}}}", "a has no `source`"),
    ],
    ids=["unknown entity", "full of all", "no sources", "no source"],
)
def test_a_wrong_request_exits_2(shop, arguments, project, message):
    (shop.folder / "lakefall.yml").write_text(project)
    done = lakefall(shop, "extract", *arguments)
    assert (done.exit_code, message in done.stderr) == (2, True)
