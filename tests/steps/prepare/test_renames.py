"""`renamed_from` takes rows, keys, purges and decisions along."""

from datetime import date

import pytest

from lakefall.engines import open_warehouse
from lakefall.steps.extract.state import has_state
from tests.harness import ITEM, Sandbox
from tests.losses import back_up, lose_warehouse

FILES = {"item/2031-01-01.csv": "k,v\nA,1\nP,secret\n", "item/2031-01-02.csv": "k,v\nA,2\nB,1\n"}
LATER = {"item/2031-01-03.csv": "k,v\nC,1\nP,secret\n"}


def call_it(box, name, was=None, listed=False, **settings):
    pipelines = {"shop": {"mandatory": [name], "schema": "dw"}} if listed else {}
    box.configure(entities={name: ITEM | {"renamed_from": was} | settings}, pipelines=pipelines)


def numbered(box, name, columns="k, v"):
    return box.rows(f"SELECT _sk, {columns} FROM dw.{name} ORDER BY _sk")


def load_and_purge(box, **settings):
    call_it(box, "item", **settings)
    box.deliver(FILES)
    box.lakefall.purge("item", ["P"])
    return numbered(box, "item")


@pytest.mark.parametrize("listed", [False, True])
def test_an_entity_keeps_its_rows_keys_and_purges(box, listed):
    before = load_and_purge(box, listed=listed)
    call_it(box, "thing", listed=listed)
    assert "`renamed_from: item`" in box.command("run", exit_code=2)
    call_it(box, "thing", "item", listed)
    assert "dw.thing: take over dw.item" in box.command("prepare", "--plan")
    box.command("run")
    call_it(box, "thing", listed=listed)
    assert box.deliver(LATER).ok
    *old, (sk, *new) = numbered(box, "thing")
    assert (old, new) == (before, ["C", "1"]) and sk > before[-1][0]
    assert len(box.lakefall.status().assets) == 3


def test_renamed_twice_and_back_and_then_restored(local):
    before = load_and_purge(local)
    local.lakefall.withdraw("item/2031-01-02.csv")
    for name, was in (("thing", "item"), ("part", "thing"), ("item", "part"), ("part", "item")):
        call_it(local, name, was)
        local.command("run")
        assert numbered(local, name) == before[:1]
    call_it(local, "part")
    lose_warehouse(local)
    assert local.deliver(LATER).ok
    assert local.versions("dw.part") == [("A", "1", 1, None), ("C", "1", 3, None)]
    assert local.lakefall.verify().ok


def test_a_rename_is_applied_to_a_warehouse_that_was_lost(local):
    load_and_purge(local)
    lose_warehouse(local)
    call_it(local, "thing", "item")
    local.command("run")
    assert [k for _, k, _ in numbered(local, "thing")] == ["A", "A", "B"]


def test_a_backup_from_before_the_rename_follows_it_and_not_an_old_pause(local):
    before = load_and_purge(local)
    local.lakefall.pause("dw.item")
    put_back = back_up(local)
    call_it(local, "thing", "item")
    local.deliver(LATER)
    assert numbered(local, "thing") == before
    local.lakefall.resume("dw.thing")
    call_it(local, "thing")
    put_back()
    assert "take over dw.item" in local.command("prepare", "--plan")
    local.command("run")
    assert numbered(local, "thing")[:-1] == before
    call_it(local, "item", "thing")
    local.command("run")
    assert not local.lakefall.status().pipelines[0].paused


def test_another_entity_does_not_empty_a_table_by_taking_its_name(local):
    load_and_purge(local)
    other = {"path": "tem.csv", "columns": ITEM["columns"] | {"w": "int"}}
    pipeline = {"mandatory": ["tem"], "schema": "dw", "table_prefix": "i"}
    local.configure(entities={"tem": ITEM | other}, pipelines={"shop": pipeline})
    assert "dw.item has 3 row(s)" in local.command("run", exit_code=2)


def test_extraction_follows_a_rename_once_it_is_applied(local):
    source = {"connection": "SHOP", "table": "item"}
    settings = {"path": "item/{date}/{time}.parquet", "source": source}
    call_it(local, "item", **settings)
    local.command("prepare")
    lake = local.lakefall.storage[1]
    with lake.write("sources/item/state.json") as stream:
        stream.write(b'{"time": "2031-01-01T00:00:00"}')
    call_it(local, "thing", "item", **settings)
    local.command("prepare", "--plan")
    assert not has_state(lake, "thing")
    local.command("prepare")
    assert has_state(lake, "thing") and not has_state(lake, "item")


def test_holds_and_sets_of_parts_go_along(local):
    sets = {"path": "item/{date}/*.csv", "complete_on": "_OK", "load": "full"}
    call_it(local, "item", **sets)
    rows = "".join(f"{number},1\n" for number in range(200))
    for day, text in ((1, rows), (2, "0,1\n")):
        local.deliver(
            {f"item/2031-01-0{day}/a.csv": f"k,v\n{text}", f"item/2031-01-0{day}/_OK": ""}
        )
    before, states = numbered(local, "item"), local.states()
    assert states["item/2031-01-02/_OK"] == "held"
    call_it(local, "thing", "item", **sets)
    local.lakefall.run()
    assert (numbered(local, "thing"), local.states()) == (before, states)
    local.lakefall.release("item/2031-01-02/_OK")
    assert local.rows("SELECT k FROM dw.thing_current") == [("0",)]


def test_a_pipeline_under_another_name_keeps_its_forced_dates(local):
    entities = {"item": ITEM, "other": ITEM | {"path": "other/{date}.csv"}}
    both = {"mandatory": list(entities), "schema": "dw"}
    local.configure(entities=entities, pipelines={"shop": both})
    local.deliver(FILES)
    local.lakefall.run(force=date(2031, 1, 2))
    before = numbered(local, "item")
    for name in ("store", "shop"):
        local.configure(entities=entities, pipelines={name: both})
        local.command("run")
        assert numbered(local, "item") == before != []
        assert local.lakefall.status().pipelines[0].forced == [date(2031, 1, 2)]


def test_columns_keep_their_values_and_a_key_its_purges(box):
    columns = {"k": "text(20)", "v": "text(40)", "at": "date"}
    box.item(columns=columns, effective_at="at")
    box.deliver({"item/2031-01-05.csv": "k,v,at\nA,1,2031-01-01\nP,1,2031-01-01\nA,2,2031-01-02\n"})
    box.lakefall.purge("item", ["P"])
    before = numbered(box, "item")
    names = {"k": "code", "v": "label", "at": "since"}
    settings = {"key": ["code"], "effective_at": "since"}
    box.item(columns={names[old]: kind for old, kind in columns.items()}, **settings)
    assert "renamed_from" in box.command("run", exit_code=2)
    renamed = {names[old]: {"type": kind, "renamed_from": old} for old, kind in columns.items()}
    box.item(columns=renamed, **settings)
    box.command("run")
    aliased = {names[old]: {"type": kind, "aliases": [old]} for old, kind in columns.items()}
    box.item(columns=aliased, **settings)
    assert box.deliver({"item/2031-01-06.csv": "code,label,since\nP,2,2031-01-06\n"}).ok
    assert numbered(box, "item", "code, label") == before


def star(box, name="dim", key="BK_k", entity="item", was=None, **dimension):
    lookup = {"dim_sk": {"dimension": name, "match": {"k": key}}}
    models = {
        name: {"kind": "dimension", "history": "scd1"} | dimension,
        "fact": {"kind": "fact", "key": ["k"], "dimensions": lookup},
    }
    box.configure(
        {
            f"models/{name}.sql": f"SELECT k AS {key}, v FROM {entity}",
            "models/fact.sql": f"SELECT k, v FROM {entity}",
        },
        entities={entity: ITEM | {"renamed_from": was}},
        pipelines={"dw": {"mandatory": [entity], "models": models}},
    )


def load_star(box):
    """The keys are not those that a fresh build gives."""
    star(box)
    for path in reversed(FILES):
        box.deliver({path: FILES[path]})
    return numbered(box, "dim", "v"), numbered(box, "fact", "k, dim_sk")


def test_a_dimension_and_its_key_column_keep_their_keys(box):
    before = load_star(box)
    star(box, "member")
    assert "`renamed_from: dim`" in box.command("run", exit_code=2)
    star(box, key="BK_code")
    assert "renamed_from" in box.command("run", exit_code=2)
    star(
        box, "member", "BK_code", renamed_from="dim", columns={"BK_code": {"renamed_from": "BK_k"}}
    )
    box.command("run")
    assert (numbered(box, "member", "v"), numbered(box, "fact", "k, dim_sk")) == before
    assert box.lakefall.verify().ok


def test_a_dba_can_run_the_sql_of_a_rename(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    before = load_star(box)
    star(box, entity="thing")
    assert "`renamed_from: item`" in box.command("prepare", "--sql", exit_code=2)
    star(box, "member", entity="thing", was="item", renamed_from="dim")
    script = box.command("prepare", "--sql")
    with open_warehouse(tmp_path, tsql_env) as (_, warehouse, _):
        for batch in script.split("\nGO\n")[:-1]:
            warehouse.execute(batch)
    box.command("run")
    assert (numbered(box, "member", "v"), numbered(box, "fact", "k, dim_sk")) == before
    assert len(box.lakefall.status().assets) == 2
