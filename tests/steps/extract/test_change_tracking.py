"""Change Tracking needs SQL Server, so a table in SQLite plays CHANGETABLE for the real join."""

import pytest

from lakefall.core.errors import LakefallError, TransientError
from lakefall.steps.extract import change_tracking, database, watermark_column
from tests.scriptdom import parse_errors

TRACKED = {"mode": "change_tracking", "empty_files": False}
COLUMNS = {"gone": "bool", "id": "int", "name": "text"}
SETTINGS = {"columns": COLUMNS, "deleted_when": {"gone": "true"}}


@pytest.fixture
def tracked(sqlite, monkeypatch):
    sqlite.sql("CREATE TABLE item (id int PRIMARY KEY, name text, hidden bit)")
    sqlite.sql("CREATE TABLE log (version integer PRIMARY KEY, id int)")
    for action, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
        sqlite.sql(
            f"CREATE TRIGGER on_{action} AFTER {action} ON item "
            f"BEGIN INSERT INTO log (id) VALUES ({row}.id); END"
        )
    sqlite.sql("INSERT INTO item VALUES (1, 'bolt', 0), (2, 'nut', 0)")
    sqlite.configure(TRACKED, **SETTINGS)
    sqlite.oldest, sqlite.sent, sqlite.during_read = 0, [], lambda: None

    class Tracking(database.SourceDatabase):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.is_sql_server, self._quotes = True, "[]"

        def rows(self, sql, *parameters):
            if sql.startswith("PRAGMA"):
                return super().rows(sql)
            sqlite.sent.append(sql)
            if sql == change_tracking.VERSIONS:
                return [(sqlite.oldest, len(sqlite.sql("SELECT * FROM log").fetchall()))]
            if sql == change_tracking.PRIMARY_KEY:
                return [("id",)]
            if "[item]" not in sql or "MAX" in sql:
                return super().rows(sql)
            sqlite.during_read()
            changed = "(SELECT DISTINCT id FROM log WHERE version > ?)"
            sql = sql.replace("CHANGETABLE(CHANGES [item], ?)", changed)
            # The SQLite driver gives the result of any expression as text.
            return (
                [int(id), *rest, int(gone)] for id, *rest, gone in super().rows(sql, *parameters)
            )

    monkeypatch.setattr(database, "SourceDatabase", Tracking)
    return sqlite


def test_a_snapshot_comes_first_and_then_changes_with_deletes(tracked):
    first = tracked.extract()
    assert tracked.is_snapshot(first.path)
    assert tracked.rows(first.path) == [(1, "bolt", None), (2, "nut", None)]
    tracked.sql("UPDATE item SET name = 'screw' WHERE id = 1")
    tracked.sql("DELETE FROM item WHERE id = 2")
    tracked.sql("INSERT INTO item VALUES (3, 'washer', 0)")
    second = tracked.extract()
    assert not tracked.is_snapshot(second.path)
    assert tracked.rows(second.path) == [(1, "screw", None), (2, None, "true"), (3, "washer", None)]
    assert tracked.extract().path is None


@pytest.mark.parametrize(("oldest", "snapshot"), [(2, False), (3, True)])
def test_an_expired_version_forces_a_snapshot_even_of_no_rows(tracked, oldest, snapshot):
    tracked.extract()
    tracked.sql("DELETE FROM item")
    tracked.oldest = oldest
    extracted = tracked.extract()
    assert tracked.is_snapshot(extracted.path) == snapshot
    assert (extracted.rows, "no longer valid" in str(extracted)) == (0 if snapshot else 2, snapshot)
    assert tracked.extract().path is None


def test_no_delete_is_missed_in_the_warehouse_when_the_version_expires(tracked):
    current = "SELECT id FROM dw.item_current ORDER BY id"
    tracked.sql("INSERT INTO item VALUES (3, 'washer', 0)")
    tracked.extract()
    tracked.sql("DELETE FROM item WHERE id = 1")
    tracked.extract()
    assert tracked.load(current) == [(2,), (3,)]
    tracked.sql("DELETE FROM item WHERE id = 2")
    tracked.sql("UPDATE log SET id = 3")
    tracked.oldest = 5
    tracked.extract()
    assert tracked.load(current) == [(3,)]


def test_a_restored_database_a_new_column_or_a_request_forces_a_snapshot(tracked):
    tracked.extract()
    tracked.sql("DELETE FROM log")
    assert tracked.extract().snapshot
    tracked.configure(TRACKED, **SETTINGS | {"columns": COLUMNS | {"hidden": "bool"}})
    assert tracked.extract().snapshot
    assert tracked.extract(full=True).snapshot
    assert not tracked.extract().snapshot


def test_a_version_is_not_applied_to_another_database(tracked):
    tracked.extract()
    tracked.sql("VACUUM INTO ?", str(tracked.folder / "other.db"))
    tracked.env["SHOP_SQL"] = tracked.env["SHOP_SQL"].replace("shop.db", "other.db")
    extracted = tracked.extract()
    assert (extracted.rows, extracted.snapshot) == (2, True)
    assert "another database" in str(extracted)
    assert tracked.extract().path is None


def test_a_cleanup_during_the_read_delivers_nothing_and_the_next_read_is_whole(tracked):
    tracked.extract()
    tracked.sql("DELETE FROM item WHERE id = 2")
    tracked.during_read = lambda: setattr(tracked, "oldest", 3)
    with pytest.raises(TransientError, match="cleaned up"):
        tracked.extract()
    assert len(list(tracked.landing.list())) == 1
    assert tracked.extract().snapshot


def test_a_soft_delete_column_of_the_source_also_marks_hard_deletes(tracked):
    columns = {"id": "int", "hidden": "bool"}
    tracked.configure(TRACKED, columns=columns, deleted_when={"hidden": "true"})
    assert tracked.changes() == [(1, "0"), (2, "0")]
    tracked.sql("UPDATE item SET hidden = 1 WHERE id = 1")
    tracked.sql("DELETE FROM item WHERE id = 2")
    assert tracked.changes() == [(1, "1"), (2, "true")]
    assert tracked.load("SELECT id, _is_current FROM dw.item ORDER BY id") == [(1, 0), (2, 0)]


def test_a_table_that_is_not_tracked_is_explained(tracked):
    tracked.oldest = None
    with pytest.raises(LakefallError, match="Change Tracking is off"):
        tracked.extract()


def test_a_key_that_a_delete_would_not_bring_is_refused(tracked):
    tracked.configure(TRACKED, key=["name"], **SETTINGS)
    with pytest.raises(LakefallError, match="`key` to be the primary key: id"):
        tracked.extract()


def test_another_database_is_sent_to_watermarks(sqlite):
    sqlite.sql("CREATE TABLE item (id int, name text)")
    sqlite.configure(TRACKED, **SETTINGS)
    with pytest.raises(LakefallError, match="needs SQL Server"):
        sqlite.extract()


def test_the_primary_key_is_read_from_the_catalog(tsql):
    tsql.sql(
        "CREATE TABLE $item (a int NOT NULL, b int NOT NULL, c int UNIQUE, PRIMARY KEY (b, a))"
    )
    assert sorted(row[0] for row in tsql.sql(change_tracking.PRIMARY_KEY, tsql.table)) == ["a", "b"]


def test_the_statements_are_valid_tsql(tracked):
    tracked.extract()
    tracked.extract()
    tracked.configure({"mode": "watermark", "watermark": "id"})
    tracked.extract()
    statements = {*tracked.sent, watermark_column.ROWVERSION_CUTOFF, database.ROW_VERSIONS}
    statements |= {database.CREATED, database.FORK}
    assert any("CHANGETABLE" in sql for sql in statements)
    assert not parse_errors(";\n".join(statements).replace("?", "@value"))
