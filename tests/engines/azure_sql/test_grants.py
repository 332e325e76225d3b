"""`grants` reach the pipeline's own tables, and nothing else in their schema."""

import json

import pytest

from lakefall.engines.azure_sql.dialect import IS_STAND_IN
from lakefall.engines.azure_sql.engine import AzureSqlEngine, as_batches
from lakefall.engines.azure_sql.grants import grant_script, grants, revoke_script
from lakefall.steps.prepare.review import look_ahead
from tests.harness import ITEM, Sandbox
from tests.scriptdom import parse_errors


def configure(box, entities=("a", "b"), width=40, **granted):
    """Two pipelines share the schema `dw`, and one has a model in another."""
    columns = {"k": "text(20)", "v": f"text({width})"}
    entity = {name: ITEM | {"path": f"{name}/{{date}}.csv", "columns": columns} for name in "abc"}
    models = {"shown": {"kind": "view", "schema": "reports"}}
    pipelines = {
        "mine": {"schema": "dw", "optional": list(entities), "models": models, "grants": granted},
        "theirs": {"schema": "dw", "optional": ["c"]},
    }
    chosen = {name: entity[name] for name in (*entities, "c")}
    box.configure({"models/shown.sql": "SELECT k FROM a"}, entities=chosen, pipelines=pipelines)


def readable(box, role):
    """The objects that the server lets the role read."""
    if box.execute(f"SELECT 1 WHERE {IS_STAND_IN}"):
        lists = "SELECT oid, relacl FROM pg_catalog.pg_class WHERE relacl IS NOT NULL UNION ALL "
        lists += "SELECT oid, proacl FROM pg_catalog.pg_proc WHERE proacl IS NOT NULL"
        sql = (
            f"SELECT OBJECT_NAME(CAST(o.oid AS int)) FROM ({lists}) AS o CROSS APPLY "
            "pg_catalog.aclexplode(o.relacl) AS a "
            f"WHERE a.grantee = DATABASE_PRINCIPAL_ID('{role}')"
        )
    else:
        sql = (
            "SELECT o.name FROM sys.objects AS o JOIN sys.database_permissions AS p "
            "ON p.class = 1 AND p.major_id = o.object_id "
            "OR p.class = 3 AND p.major_id = o.schema_id "
            f"WHERE p.state = 'G' AND p.grantee_principal_id = DATABASE_PRINCIPAL_ID('{role}')"
        )
    return {name for (name,) in box.execute(sql)}


def family(*names):
    return {name + suffix for name in names for suffix in ("", "_current", "_as_of")}


def test_a_star_names_each_of_the_pipelines_objects_and_no_schema(local):
    configure(local, everyone=["*"], few=["b"])
    project = local.lakefall.project
    wanted = grants(project, look_ahead(project, AzureSqlEngine, {})[0])
    assert set(wanted) == {
        ("everyone", "[reports].[shown]"),
        *(("everyone", f"[dw].[{name}]") for name in family("a", "b")),
        ("few", "[dw].[b]"),
        ("few", "[dw].[b_current]"),
    }
    assert "SCHEMA::" not in local.lakefall.prepare_sql()


def test_granting_and_revoking_parse_whatever_the_names():
    odd = [("it's [odd]", what) for what in ("[s].[it's]", '[s]."a]_as_of"')]
    statements = grant_script(odd) + revoke_script([*odd, ("r", "SCHEMA::[it's]")], [])
    assert parse_errors(as_batches(statements)) == ""


def test_a_grant_on_the_schema_gives_way_and_grants_follow_the_settings(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    configure(box)
    box.lakefall.prepare()
    box.execute("CREATE TABLE dw.salaries (n int)")
    box.execute("CREATE ROLE analysts")
    box.execute("GRANT SELECT ON SCHEMA::dw TO analysts")
    recorded = json.dumps([["analysts", "SCHEMA::[dw]"], ["analysts", "SCHEMA::[gone]"]])
    box.execute(f"UPDATE lakefall.state SET value = '{recorded}' WHERE name = 'grants'")
    assert {"salaries", "c"} <= readable(box, "analysts")

    configure(box, analysts=["*"], clerks=["a"])
    box.lakefall.prepare()
    assert readable(box, "analysts") == family("a", "b") | {"shown"}
    assert readable(box, "clerks") == {"a", "a_current"}

    # `b` leaves, and `a` is made again in the very change that takes it from the clerks.
    configure(box, ["a"], width=80, analysts=["*"])
    box.lakefall.prepare()
    assert readable(box, "analysts") == family("a") | {"shown"}
    assert readable(box, "clerks") == set()


def test_a_dbas_deny_outlasts_grants_and_a_wider_column(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    configure(box, analysts=["*"])
    if box.execute(f"SELECT 1 WHERE {IS_STAND_IN}"):
        pytest.skip("Babelfish has no DENY")
    box.lakefall.prepare()
    box.execute("DENY SELECT ON dw.a (v) TO analysts; DENY SELECT ON dw.b_current TO analysts")
    denied = (
        "SELECT OBJECT_NAME(major_id), COL_NAME(major_id, minor_id) "
        "FROM sys.database_permissions WHERE state = 'D' ORDER BY 1"
    )
    for granted in ({"analysts": ["*"]}, {}):
        configure(box, width=80, **granted)
        box.lakefall.prepare()
        assert box.execute(denied) == [("a", "v"), ("b_current", None)]
