"""Names, types, memory and errors."""

import traceback
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import pytest

from lakefall.core.errors import LakefallError, UsageError
from lakefall.db.connection_strings import without_secrets
from lakefall.steps.extract import parquet
from lakefall.steps.extract.database import SourceDatabase


def test_a_full_read_delivers_the_declared_columns_of_every_row(site):
    site.configure({"empty_files": False}, load="full")
    assert site.changes() == []
    site.sql("INSERT INTO $item VALUES (1, ?, NULL, 7), (2, NULL, NULL, 8)", "Zoë 漢 ")
    assert site.changes() == site.changes() == [(1, "Zoë 漢 "), (2, None)]


def test_only_a_full_read_on_request_ends_the_keys_of_an_incremental_entity(site):
    site.configure()
    assert [site.extract().snapshot, site.extract(full=True).snapshot] == [False, True]


def test_a_row_that_a_locking_scan_misses_is_in_the_snapshot(sqlite, monkeypatch):
    """SQLite's scans are exact, so the row is put in place only when the first has passed."""
    sqlite.sql("CREATE TABLE item (id int, name text)")
    sqlite.sql("INSERT INTO item VALUES (1, 'bolt')")
    sqlite.configure(load="full")
    rows = SourceDatabase.rows

    def locking_rows(database, sql):
        database.scans_exactly = False
        yield from rows(database, sql)
        if "FROM" in sql:
            sqlite.sql("UPDATE item SET name = 'changed'")
            sqlite.sql("INSERT INTO item VALUES (2, 'moved')")

    monkeypatch.setattr(SourceDatabase, "rows", locking_rows)
    assert sqlite.changes() == [(1, "bolt"), (2, "moved")]


def test_columns_match_as_headers_do(site):
    site.sql("INSERT INTO $item VALUES (1, 'bolt', NULL, 7)")
    label, note = {"type": "text", "aliases": ["NAME"]}, {"type": "text", "optional": True}
    site.configure(key=["Id"], columns={"Id": "int", "label": label, "note": note})
    assert site.file(site.extract().path).to_pylist() == [{"Id": 1, "label": "bolt"}]


def test_odd_names_stay_names_in_sqlite(sqlite):
    sqlite.sql("""CREATE TABLE "a.b""; DROP" ("order" int, "it's ""x""?" text)""")
    sqlite.sql("""INSERT INTO "a.b""; DROP" VALUES (1, 'bolt')""")
    source = {"table": '[a.b"; DROP]', "mode": "watermark", "watermark": "order"}
    sqlite.configure(source, key=["order"], columns={"order": "int", """it's "x"?""": "text"})
    assert [sqlite.changes(), sqlite.changes()] == [[(1, "bolt")], []]


def test_odd_names_stay_names_in_tsql(tsql):
    tsql.sql("CREATE TABLE $item ([order] int, [it's odd?] varchar(9))")
    tsql.sql("INSERT INTO $item VALUES (1, 'bolt')")
    source = {"mode": "watermark", "watermark": "order"}
    tsql.configure(source, key=["order"], columns={"order": "int", "it's odd?": "text"})
    assert [tsql.changes(), tsql.changes()] == [[(1, "bolt")], []]


def test_tsql_values_arrive_exactly(tsql):
    guid = "0e984725-c51c-4bf4-9960-e1c80e27aba0"
    cases = [
        ("bigint", "9223372036854775807", 2**63 - 1),
        ("decimal(38, 10)", f"{'9' * 28}.0000000001", Decimal(f"{'9' * 28}.0000000001")),
        ("money", "12.3456", Decimal("12.3456")),
        ("float", "0.1", 0.1),
        ("bit", "1", True),
        ("date", "'9999-12-31'", date.max),
        ("datetime2", "'2031-01-02 03:04:05.123456'", datetime(2031, 1, 2, 3, 4, 5, 123456)),
        ("datetimeoffset", "'2031-01-02 03:04:05 -03:30'", "2031-01-02T03:04:05-03:30"),
        ("time", "'03:04:05'", "03:04:05"),
        ("uniqueidentifier", f"'{guid}'", guid),
        ("varbinary(4)", "0x00ff", "00ff"),
        ("nvarchar(max)", "N'😀'", "😀"),
    ]
    kinds, literals, values = zip(*cases, strict=True)
    names = [f"c{index}" for index in range(len(cases))]
    tsql.sql(f"CREATE TABLE $item ({', '.join(map('{} {}'.format, names, kinds))})")
    tsql.sql(f"INSERT INTO $item VALUES ({', '.join(literals)})")
    tsql.sql("INSERT INTO $item (c0) VALUES (NULL)")
    declared = {"c0": "int", "c1": "decimal(38,10)", "c2": "decimal(9,4)", "c3": "float"}
    declared |= {"c4": "bool", "c5": "date", "c6": "timestamp", "c7": "timestamp", "c9": "uuid"}
    columns = dict.fromkeys(names, "text") | declared
    tsql.configure(
        {"mode": "watermark", "watermark": "c1"}, columns=columns, history="append", key=[]
    )
    assert tsql.changes() == [values, (None,) * len(cases)]
    loaded = tsql.load("SELECT c0, c1, c7, CAST(c9 AS text) FROM dw.item WHERE c4")
    assert loaded == [(*values[:2], datetime(2031, 1, 2, 6, 34, 5), guid)]


def test_memory_does_not_grow_with_the_rows_even_when_all_of_them_tie(sqlite, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 50_000)
    sqlite.sql("CREATE TABLE item (id int, name text, serial int)")
    sqlite.configure({"mode": "watermark", "watermark": "serial"})
    sqlite.extract()
    sqlite.sql("""
        INSERT INTO item WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)
        SELECT i, 'name ' || i, 1 FROM n
    """)
    sqlite.extract()
    tracemalloc.start()
    try:
        counts = [sqlite.extract(full=True).rows, sqlite.extract().rows]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert counts == [20_000, 0]
    assert peak < 1_000_000


@pytest.mark.parametrize(
    ("source", "columns", "message"),
    [
        ({"table": "absent"}, {}, "item: absent: .*absent"),
        ({}, {"nmae": "text"}, "no column 'nmae'; did you mean 'name'"),
        (
            {},
            {"both": {"type": "text", "aliases": ["name", "serial"]}},
            "'name' and 'serial' both match",
        ),
    ],
)
def test_a_table_that_differs_from_the_settings_is_explained(site, source, columns, message):
    site.configure(source, columns={"id": "int"} | columns)
    with pytest.raises(LakefallError, match=message):
        site.extract()
    assert not list(site.landing.list())


def test_a_driver_that_would_cut_integers_is_refused(sqlite):
    sqlite.sql("CREATE TABLE item (id integer, name text)")
    sqlite.configure()
    sqlite.env["SHOP_SQL"] = sqlite.env["SHOP_SQL"].replace("BigInt=1;", "")
    with pytest.raises(LakefallError, match="add BigInt=1"):
        sqlite.extract()


def test_a_missing_variable_is_named_by_its_line(sqlite):
    sqlite.configure({"connection": "hunter2"})
    with pytest.raises(UsageError, match=r"lakefall.yml:\d+: item: the environment") as raised:
        sqlite.extract()
    assert "hunter2" not in str(raised.value)


def test_a_secret_that_the_driver_echoes_reaches_no_message_or_traceback(sqlite):
    secret = "hunter" + "2"
    sqlite.configure()
    sqlite.env["SHOP_SQL"] = f"Driver=/absent/{secret};PWD={secret}"
    with pytest.raises(LakefallError, match=r"/absent/\*\*\*") as raised:
        sqlite.extract()
    assert secret not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("login", "echo", "masked"),
    [
        ("UID=sa;PWD={a;b}}c}", "usage by 'sa' with a;b}c", "usage by '***' with ***"),
        ("Password = one;two ", "bad attribute two after one", "bad attribute *** after ***"),
        ("TrustStorePassword=abc", "abc is wrong", "*** is wrong"),
        ("Token=ab==", "ab== expired", "*** expired"),
    ],
)
def test_secrets_are_masked_however_they_are_written(login, echo, masked):
    assert without_secrets(f"erp: {echo}", f"Server=erp;{login}") == f"erp: {masked}"
