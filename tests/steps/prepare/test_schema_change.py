"""Settings that change under a loaded table."""

import pytest

from lakefall import UsageError
from tests.harness import ITEM, Sandbox

FILES = {"item/2031-01-01.csv": "k,v\nA,1\n", "item/2031-01-02.csv": "k,v,colour\nA,1,red\nB,2,\n"}


def columns(**changes):
    return {"columns": ITEM["columns"] | changes}


def test_a_new_column_is_filled_from_the_lake_and_keys_stand(box):
    box.item()
    box.deliver(FILES)
    box.item(**columns(colour={"type": "text(9)", "optional": True}))
    assert (
        box.command("prepare", "--plan")
        == "dw.item: add colour, replace its SQL, build its rows again\n"
    )
    box.command("run")
    assert box.rows("SELECT _sk, k, colour FROM dw.item ORDER BY _sk") == [
        (1, "A", None),
        (2, "B", None),
        (3, "A", "red"),
    ]
    assert box.rows("SELECT colour FROM dw.item_current WHERE k = 'A'") == [("red",)]


def test_a_wider_type_and_an_alias_let_refused_files_in(box):
    box.item(**columns(k="text(1)"))
    files = {"item/2031-01-01.csv": "k,v\nAA,1\n", "item/2031-01-02.csv": "k,v\nB,1\n"}
    assert len(box.deliver(files | {"item/2031-01-03.csv": "k,value\nB,2\n"}).refused) == 2
    box.item(**columns(k="text(2)", v={"type": "text", "aliases": ["value"]}))
    assert box.lakefall.run().ok
    assert box.versions() == [("AA", "1", 1, None), ("B", "1", 2, 3), ("B", "2", 3, None)]
    assert box.rows("SELECT _sk FROM dw.item WHERE k = 'B' AND v = '1'") == [(1,)]


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (columns(v="int"), "from text.40. to int"),
        ({"columns": {"k": "text(20)"}}, "column v is gone"),
        ({"key": ["k", "v"]}, "key changed"),
        ({"history": "scd1"}, "from scd2 to scd1"),
        ({"load": "full"}, "`load` changed"),
        (columns(colour="text(9)"), "refuse a file that is loaded"),
    ],
)
def test_a_change_that_could_lose_data_waits_for_a_reload(local, change, told):
    local.item()
    local.deliver(FILES)
    before = local.rows("SELECT * FROM dw.item ORDER BY _sk")
    local.item(**change)
    with pytest.raises(UsageError, match=f"(?s){told}.*lakefall reload item"):
        local.lakefall.run()
    assert local.rows("SELECT * FROM dw.item ORDER BY _sk") == before
    local.lakefall.reload("item")
    assert local.rows("SELECT k FROM dw.item ORDER BY k") == [("A",), ("B",)]
    assert local.lakefall.verify().ok


def test_a_reload_to_a_narrower_type_keeps_the_keys(box):
    box.item()
    box.deliver(FILES)
    box.item(**columns(v="int"), history="versioned")
    box.command("reload", "item")
    assert box.rows("SELECT _sk, v, _status FROM dw.item ORDER BY _sk") == [(1, 1, 1), (2, 2, 1)]


def test_an_empty_table_takes_any_change(local):
    local.item(**columns(v="date"))
    assert local.deliver(FILES).refused
    local.item(history="scd1")
    assert local.lakefall.run().ok
    assert local.rows("SELECT k, v FROM dw.item ORDER BY k") == [("A", "1"), ("B", "2")]


@pytest.mark.parametrize(
    ("pipeline", "table"),
    [
        ({"shop": {"schema": "mart", "table_prefix": "s_"}}, "mart.s_item"),
        ({"store": {"schema": "shop"}}, "shop.item"),
    ],
)
def test_a_table_follows_a_new_name_or_pipeline_with_its_keys(box, pipeline, table):
    box.configure(entities={"item": ITEM}, pipelines={"shop": {"mandatory": ["item"]}})
    box.deliver(FILES)
    pipelines = {name: settings | {"mandatory": ["item"]} for name, settings in pipeline.items()}
    box.configure(entities={"item": ITEM}, pipelines=pipelines)
    assert box.deliver({"item/2031-01-03.csv": "k,v\nC,3\n"}).ok
    assert box.rows(f"SELECT _sk, k FROM {table} ORDER BY _sk") == [(1, "A"), (2, "B"), (3, "C")]


def test_an_entity_that_leaves_the_settings_keeps_its_table_and_catches_up_on_return(local):
    other = {"other": ITEM | {"path": "other.csv"}}
    local.configure(entities={"item": ITEM} | other)
    local.deliver(FILES)
    local.configure(entities=other)
    local.deliver({"item/2031-01-03.csv": "k,v\nC,3\n"})
    assert len(local.versions()) == 2
    local.configure(entities={"item": ITEM} | other)
    local.lakefall.run()
    assert len(local.versions()) == 3


def test_a_dba_can_run_the_printed_sql_in_place_of_prepare(tmp_path, tsql_env):
    from lakefall.engines import open_warehouse

    box = Sandbox(tmp_path, tsql_env)
    for settings in ({}, columns(colour={"type": "text(9)", "optional": True})):
        box.item(**settings)
        script = box.command("prepare", "--sql")
        assert box.command("prepare", "--plan") != "Nothing would change.\n"
        with open_warehouse(tmp_path, tsql_env) as (_, warehouse, _):
            for batch in script.split("\nGO\n")[:-1]:
                warehouse.execute(batch)
        assert box.command("prepare", "--plan") == "Nothing would change.\n"
        assert box.deliver(FILES).ok
    assert box.rows("SELECT colour FROM dw.item_current WHERE k = 'A'") == [("red",)]


def test_a_ledger_from_a_newer_release_is_left_alone(local):
    local.item()
    local.lakefall.prepare()
    local.execute("INSERT INTO lakefall.migrations VALUES (999)")
    assert "newer Lakefall" in local.command("run", exit_code=2)
