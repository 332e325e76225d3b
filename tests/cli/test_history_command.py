"""`lakefall history` tells a key's versions, what changed, and where each came from."""

import pytest

from lakefall import UsageError
from tests.harness import ITEM, day


def test_each_version_names_what_changed_and_its_file(box):
    box.item(load="full", columns={"k": "text(20)", "v": "text(40)", "n": "int"})
    box.deliver(
        {
            "item/2031-01-01.csv": "k,v,n\na,red,1\nb,red,1\n",
            "item/2031-01-02.csv": "k,v,n\na,blue,1\nb,red,1\n",
            "item/2031-01-03.csv": "k,v,n\nb,red,1\n",
            "item/2031-01-05.csv": "k,v,n\na,blue,\nb,red,1\n",
        }
    )
    versions = box.lakefall.history("item", [" a "]).versions
    assert [(each.valid_from, each.valid_to, each.changed, each.path) for each in versions] == [
        (day(1), day(2), (), "item/2031-01-01.csv"),
        (day(2), day(3), ("v",), "item/2031-01-02.csv"),
        (day(5), None, ("n",), "item/2031-01-05.csv"),
    ]
    assert [line.split() for line in box.command("history", "item", "a").splitlines()[3:]] == [
        ["2031-01-01", "item/2031-01-01.csv", "v", "red"],
        ["n", "1"],
        ["2031-01-02", "item/2031-01-02.csv", "v", "red", "blue"],
        ["2031-01-03", "(ended)"],
        ["2031-01-05", "item/2031-01-05.csv", "v", "blue"],
        ["n", "NULL"],
    ]
    assert "no row with k = A" in box.command("history", "item", "A")


def test_a_key_of_several_types_finds_its_row_under_renamed_columns(box):
    columns = {"n": "int", "at": "timestamp", "d": "decimal(5,2)", "u": "uuid", "v": "text"}
    box.item(key=["n", "at", "d", "u"], columns=columns, system_columns={"_sk": "id"})
    key = ["-7", "2031-01-01T10:00:00.000001", "1.5", "0a0b0c0d-0000-4000-8000-00000000000e"]
    box.deliver({"item/2031-01-01.csv": f"n,at,d,u,v\n{','.join(key)},found\n"})
    assert "found" in box.command("history", "item", *key)


def test_a_table_without_a_past_shows_its_one_row(box):
    box.item(history="scd1")
    box.deliver({"item/2031-01-01.csv": "k,v\na,1\n", "item/2031-01-02.csv": "k,v\na,2\n"})
    [version] = box.lakefall.history("item", ["a"]).versions
    assert (version.values, version.valid_from) == ({"k": "a", "v": "2"}, None)


def test_each_pipeline_has_its_own_history(local):
    pipelines = {"all": {"optional": ["item"]}, "late": {"optional": ["item"]}}
    pipelines["late"]["valid_from"] = day(2).date()
    local.configure(entities={"item": ITEM}, pipelines=pipelines)
    local.deliver({"item/2031-01-01.csv": "k,v\na,1\n", "item/2031-01-02.csv": "k,v\na,2\n"})
    counts = [len(local.lakefall.history("item", ["a"], name).versions) for name in pipelines]
    assert counts == [2, 1]


@pytest.mark.parametrize(
    ("entity", "key", "message"),
    [
        ("iten", ["1"], "unknown entity"),
        ("item", ["1", "2"], "needs a value for k"),
        ("item", ["x"], "'x' is no int"),
        ("item", ["1"], "no table yet"),
    ],
)
def test_a_wrong_request_says_what_is_wrong(local, entity, key, message):
    local.item(columns={"k": "int"})
    with pytest.raises(UsageError, match=message):
        local.lakefall.history(entity, key)
