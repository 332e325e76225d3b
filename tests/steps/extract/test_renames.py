"""Renamed entities, tables and columns go on from where they were."""

import pytest

from lakefall.core.errors import LakefallError, StorageError
from lakefall.steps.extract import follow_rename

BY_ID = {"mode": "watermark", "watermark": "id", "lookback": "1"}
APPEND = {"history": "append", "key": []}
LABEL = {"type": "text", "renamed_from": "name"}


@pytest.fixture
def log(sqlite):
    """An append entity that was extracted once, and whose source has one row more."""
    sqlite.sql("CREATE TABLE item (id int, name text)")
    sqlite.sql("INSERT INTO item VALUES (1, 'a'), (10, 'b')")
    sqlite.configure(BY_ID, **APPEND)
    sqlite.extract()
    sqlite.sql("INSERT INTO item VALUES (11, 'c')")
    return sqlite


def rename(site, name, **settings):
    site.name = name
    site.configure(BY_ID, **APPEND, **settings)


def test_an_entity_goes_on_under_its_new_name_and_under_its_old_one_again(log):
    paths = ["shop/part/{date}/{time}.parquet", "shop/item/{date}/{time}.parquet"]
    rename(log, "part", renamed_from="item", path=paths)
    extracted = log.extract()
    assert (extracted.path[:10], log.rows(extracted.path)) == ("shop/part/", [(11, "c")])
    assert not list(log.lake.list("sources/item/"))
    rename(log, "part", path=paths)
    log.sql("INSERT INTO item VALUES (12, 'd')")
    assert log.changes() == [(12, "d")]
    rename(log, "item", renamed_from="part", path=paths)
    assert log.changes() == []


def test_a_rename_can_be_followed_without_an_extract(log):
    rename(log, "part", renamed_from="item")
    follow_rename(log.project, log.project.entity("part"), log.lake)
    rename(log, "part")
    assert log.changes() == [(11, "c")]


@pytest.mark.parametrize("failing", ["/seen/", "state.json"])
def test_a_move_that_was_cut_short_is_finished(log, monkeypatch, failing):
    delete = type(log.lake).delete

    def fail(lake, path):
        if failing in path:
            raise StorageError(path)
        delete(lake, path)

    rename(log, "part", renamed_from="item")
    with monkeypatch.context() as patch:
        patch.setattr(type(log.lake), "delete", fail)
        with pytest.raises(StorageError):
            log.extract()
    assert log.changes() == [(11, "c")]
    assert not list(log.lake.list("sources/item/"))


def test_an_append_entity_with_files_but_no_watermark_is_not_appended_again_unasked(log):
    rename(log, "part")
    with pytest.raises(LakefallError, match=r"no watermark to go on from.*part --full"):
        log.extract()
    assert log.extract(full=True).rows == 3


@pytest.mark.parametrize("in_the_source_too", [False, True])
def test_a_renamed_column_neither_loses_nor_repeats_a_row(log, in_the_source_too):
    if in_the_source_too:
        log.sql("ALTER TABLE item RENAME name TO label")
    log.configure(BY_ID, columns={"id": "int", "label": LABEL}, **APPEND)
    log.extract()
    assert log.load("SELECT id, label FROM dw.item ORDER BY id") == [(1, "a"), (10, "b"), (11, "c")]


@pytest.mark.parametrize("watermark", ["id", "number"])
def test_the_watermarks_column_may_be_renamed(log, watermark):
    log.sql("ALTER TABLE item RENAME id TO number")
    columns = {"number": {"type": "int", "renamed_from": "id"}, "name": "text"}
    log.configure(BY_ID | {"watermark": watermark}, columns=columns, **APPEND)
    assert [log.changes(), log.changes()] == [[(11, "c")], []]


def test_a_keyed_entity_goes_on_after_a_column_is_renamed(log):
    log.configure(BY_ID, columns={"id": "int", "label": LABEL})
    assert log.changes() == [(11, "c")]


def test_an_append_entity_can_resume_from_a_view_of_its_table(log):
    log.sql("CREATE VIEW items AS SELECT * FROM item")
    log.configure(BY_ID | {"table": "items"}, **APPEND)
    with pytest.raises(LakefallError, match=r"`table` changed.*--resume"):
        log.extract()
    assert [log.changes(resume=True), log.changes()] == [[(11, "c")], []]
