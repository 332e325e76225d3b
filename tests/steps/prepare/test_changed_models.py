"""Models under new settings, or a new release."""

import pytest

from lakefall import SettingsError
from lakefall.tables import describing
from tests.harness import ITEM

FILES = {"item/2031-01-01.csv": "k,v\nA,1\n", "item/2031-01-02.csv": "k,v\nA,2\nB,0\n"}
YEARLY = {"schedule": "0 0 29 2 *"}


def configure(box, item=ITEM, **models):
    """Each model is its kind, its SELECT and maybe more settings."""
    box.configure(
        {f"models/{name}.sql": select for name, (_, select, *_) in models.items()},
        entities={"item": item},
        pipelines={
            "dw": {
                "mandatory": ["item"],
                "models": {n: dict(*more, kind=kind) for n, (kind, _, *more) in models.items()},
            }
        },
    )


def two_pipelines(box, columns):
    table = {"kind": "table"}
    box.configure(
        {"models/own.sql": f"SELECT {columns} FROM item", "models/far.sql": "SELECT * FROM dw.own"},
        entities={"item": ITEM},
        pipelines={
            "dw": {"mandatory": ["item"], "trigger": YEARLY, "models": {"own": table}},
            "mart": {"trigger": {"after_any": ["dw"]}, "models": {"far": table}},
        },
    )


def test_a_changed_table_is_full_as_soon_as_it_has_its_new_shape(box):
    from lakefall.steps.prepare.step import prepare

    two_pipelines(box, "k")
    box.deliver(FILES)
    box.lakefall.run("dw")
    box.lakefall.pause("mart")
    box.put("item/2031-01-03.csv", "k,v\nC,3\n")
    two_pipelines(box, "k, v")
    box.lakefall.attempt(prepare, writes=True)
    assert box.rows("SELECT k, v FROM mart.far ORDER BY k") == [("A", "2"), ("B", "0")]
    box.command("run")
    assert box.rows("SELECT k, v FROM dw.own ORDER BY k") == [("A", "2"), ("B", "0")]


@pytest.mark.parametrize(
    "changed",
    [
        ("table", "SELECT k, 1 / CAST(v AS int) AS n FROM item"),
        ("table", "SELECT k, v FROM item", {"checks": [{"condition": "v <> '0'"}]}),
    ],
)
def test_a_changed_table_that_cannot_be_built_keeps_its_rows(box, changed):
    configure(box, report=("table", "SELECT k FROM item"))
    box.deliver(FILES)
    configure(box, report=changed)
    for command in (["prepare", "--plan"], ["run"]):
        told = box.command(*command, exit_code=1)
        assert "dw.report" in told and "Nothing has changed" in told
    assert box.rows("SELECT * FROM dw.report ORDER BY k") == [("A",), ("B",)]


def test_a_release_that_would_change_a_models_rows_waits_for_a_reload(box, monkeypatch):
    configure(box, dim=("dimension", "SELECT k AS BK_k, v FROM item"))
    box.deliver(FILES)
    select = "SELECT * FROM dw.dim ORDER BY _sk"
    before = box.rows(select)

    def upgrade():
        monkeypatch.setattr(describing, "MODEL_EDITION", describing.MODEL_EDITION + 1)
        box.execute("UPDATE lakefall.state SET value = CONCAT(value, 'x') WHERE name = 'prepared'")

    upgrade()
    box.command("run")
    assert box.rows(select) == before
    box.execute("UPDATE dw.dim SET v = 'old meaning' WHERE BK_k = 'B'")
    upgrade()
    assert "dw.dim has 3 row(s)" in box.command("run", exit_code=2)
    box.command("reload", "dim")
    assert box.rows("SELECT v FROM dw.dim WHERE BK_k = 'B'") == [("0",)]


def test_a_view_is_made_again_only_with_what_it_stands_on(box):
    views = {"low": ("view", "SELECT k, v FROM item"), "high": ("view", "SELECT k FROM low")}
    configure(box, **views)
    box.deliver(FILES)
    box.execute("DROP VIEW IF EXISTS dw.high")
    box.execute("CREATE VIEW dw.high AS SELECT 'by hand' AS k")
    configure(box, ITEM | {"description": "Items"}, first=("table", "SELECT k FROM item"), **views)
    box.command("run")
    assert box.rows("SELECT k FROM dw.high") == [("by hand",)]
    box.command("reload", "high")
    assert box.rows("SELECT k FROM dw.high ORDER BY k") == [("A",), ("B",)]
    configure(box, ITEM | {"columns": ITEM["columns"] | {"v": "text(99)"}}, **views)
    box.command("run")
    assert box.rows("SELECT k FROM dw.high ORDER BY k") == [("A",), ("B",)]


@pytest.mark.parametrize("action", ["fail", "set_aside"])
def test_a_relationship_on_a_surrogate_key_sees_every_version(local, action):
    check = {"relationship": {"to": "dim", "match": {"member": "_sk"}}, "action": action}
    configure(
        local,
        dim=("dimension", "SELECT k AS BK_k, v FROM item"),
        versions=("table", "SELECT _sk AS member FROM history.dim", {"checks": [check]}),
    )
    assert local.deliver(FILES).ok
    assert local.rows("SELECT COUNT(*) FROM dw.versions WHERE member > 0") == [(3,)]


@pytest.mark.parametrize(
    ("select", "check"),
    [
        ("SELECT k FROM over_new", {"unique": ["k"]}),
        ("SELECT k FROM item", {"relationship": {"to": "new", "match": {"k": "k"}}}),
    ],
)
def test_no_check_that_depends_on_staging_may_fail_a_run(local, select, check):
    models = {
        "new": ("staging", "SELECT k FROM delta.item", {"checks": [{"not_null": ["k"]}]}),
        "over_new": ("view", "SELECT k FROM new"),
    }
    configure(local, **models, report=("table", select, {"checks": [check]}))
    with pytest.raises(SettingsError, match="staging model 'new'") as raised:
        local.lakefall.validate()
    assert len(raised.value.problems) == 1
    configure(local, **models, report=("table", select, {"checks": [check | {"action": "warn"}]}))
    local.lakefall.validate()
