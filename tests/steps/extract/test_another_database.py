"""A saved position holds for one database."""

import json
import shutil
from contextlib import closing

import pytest

from lakefall.core.errors import LakefallError, UsageError
from lakefall.db.connection_strings import address
from lakefall.db.odbc import connect
from tests.harness import new_warehouse

BY_ID = {"mode": "watermark", "watermark": "id", "lookback": "1"}
APPEND = {"history": "append", "key": []}
ROWS = [(1, "a"), (2, "b"), (10, "c")]


def fill(connection, table, rows):
    connection.execute(f"CREATE TABLE {table} (id int, name varchar(9))")
    for row in rows:
        connection.execute(f"INSERT INTO {table} VALUES (?, ?)", *row)


@pytest.fixture
def shop(sqlite):
    fill(sqlite.connection, "item", ROWS)
    return sqlite


def other_database(site, rows):
    text = site.env["SHOP_SQL"].replace("shop.db", "other.db")
    with closing(connect(text)) as connection:
        fill(connection, "item", rows)
    return text


@pytest.mark.parametrize("variable", ["SHOP_SQL", "OTHER_SQL"])
def test_a_keyed_entity_takes_a_snapshot_of_another_database(shop, variable):
    shop.configure(BY_ID)
    shop.extract()
    shop.env[variable] = other_database(shop, [(1, "other"), (10, "c")])
    shop.configure(BY_ID | {"connection": variable})
    assert "another database" in str(shop.extract())
    current = "SELECT id, name FROM dw.item_current ORDER BY id"
    assert shop.load(current) == [(1, "other"), (10, "c")]
    assert shop.changes() == []


@pytest.mark.parametrize(
    ("way_on", "rows"), [("resume", [(11, "d")]), ("full", [*ROWS, (11, "d")])]
)
def test_an_append_entity_stops_until_it_is_told_what_the_database_is(shop, way_on, rows):
    shop.configure(BY_ID, **APPEND)
    shop.extract()
    shop.env["SHOP_SQL"] = other_database(shop, [*ROWS, (11, "d")])
    for _ in range(2):
        with pytest.raises(LakefallError, match=r"another database.*item --resume.*item --full"):
            shop.extract()
    assert len(list(shop.landing.list())) == 1
    assert [sorted(shop.changes(**{way_on: True})), shop.changes()] == [rows, []]


def test_another_password_timeout_spelling_or_variable_is_no_change(shop):
    shop.configure(BY_ID, **APPEND)
    shop.env["SHOP_SQL"] += ";PWD=hunter2"
    shop.extract()
    respelled = shop.env.pop("SHOP_SQL").replace("shop.db", "./shop.db")
    shop.env["NEW_SQL"] = respelled.replace("hunter2", "hunter3;Timeout=5")
    shop.configure(BY_ID | {"connection": "NEW_SQL"}, **APPEND)
    assert shop.changes() == []
    kept = b"".join(shop.lake.local_path(blob.path).read_bytes() for blob in shop.lake.list())
    assert b"hunter" not in kept
    assert b"shop.db" not in kept


def test_a_database_that_is_restored_in_place_is_read_again(shop):
    shop.configure(BY_ID | {"watermark": "version"})
    shop.sql("ALTER TABLE item ADD version int")
    shop.sql("UPDATE item SET version = id")
    shop.sql("VACUUM INTO ?", str(shop.folder / "backup.db"))
    shop.extract()
    shop.sql("UPDATE item SET name = 'undone', version = 20 WHERE id = 1")
    shop.extract()
    shop.sql("PRAGMA journal_mode = DELETE").fetchall()
    shutil.copyfile(shop.folder / "backup.db", shop.folder / "shop.db")
    with closing(connect(shop.env["SHOP_SQL"])) as restored:
        restored.execute("INSERT INTO item VALUES (11, 'd', 30)")
    assert (1, "a") in shop.changes()


def test_on_tsql_the_database_counts_and_the_timeout_does_not(tsql):
    fill(tsql.connection, tsql.table, ROWS)
    tsql.configure(BY_ID, **APPEND)
    tsql.extract()
    tsql.env["SHOP_SQL"] += ";ConnectRetryCount=2"
    assert tsql.changes() == []
    with new_warehouse("tsql") as other:
        tsql.env["SHOP_SQL"] = other["LAKEFALL_SQL"]
        with closing(connect(other["LAKEFALL_SQL"])) as connection:
            fill(connection, tsql.table, ROWS)
        with pytest.raises(LakefallError, match="another database"):
            tsql.extract()


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Server=erp;UID=a;PWD=b", "Driver={X};server = tcp:ERP,1433;PWD={;Server=c}", True),
        ("Server=erp", "Server=erp-test", False),
        ("Server=erp", "Server=erp,1434", False),
        ("Server=erp\\a", "Server=erp\\b", False),
        ("Host=erp;Port=5432", "Host=erp;Port=5433", False),
        ("DSN=erp", "DSN=erp", False),
    ],
)
def test_the_server_is_the_one_dialled_unless_a_dsn_hides_it(one, other, same):
    assert (address(one, "node1") == address(other, "node2")) == same


def test_a_position_of_format_1_goes_on_and_then_knows_its_database(shop):
    """The state and the digest of row 10 are as the first release wrote them."""
    position = {"origin": "ac40a8997c64cdda", "columns": ["id", "name"], "watermark": 9}
    position["seen"] = "sources/item/seen/20310102120000-0"
    state = {"time": "2031-01-02T12:00:00", "position": position, "proposed": None}
    with shop.lake.write("sources/item/state.json") as stream:
        stream.write(json.dumps(state | {"awaiting": None}).encode())
    with shop.lake.write(position["seen"]) as stream:
        stream.write(bytes.fromhex("c1297cb396040b540db1d1fdda7d3e47"))
    shop.configure(BY_ID, **APPEND)
    shop.sql("INSERT INTO item VALUES (11, 'd')")
    assert shop.changes() == [(11, "d")]
    shop.env["SHOP_SQL"] = other_database(shop, [*ROWS, (11, "d")])
    with pytest.raises(LakefallError, match="another database"):
        shop.extract()


def test_a_keyed_entity_cannot_be_made_to_resume(shop):
    shop.configure(BY_ID)
    with pytest.raises(UsageError, match="history: append"):
        shop.extract(resume=True)
