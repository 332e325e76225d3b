"""Commands from a checkout whose settings are not those that the warehouse is prepared for."""

from datetime import datetime

import pytest

from lakefall.core.errors import Superseded
from lakefall.steps.run.pipeline import run_pipeline
from tests.harness import ITEM

FILE = "item/2031-01-01.csv"


@pytest.fixture
def loaded(local):
    local.item()
    local.deliver({FILE: "k,v\nA,1\n"})
    return local


def test_commands_that_steer_or_verify_apply_no_settings(loaded):
    loaded.item(description="Items")
    for command in (
        ["verify"],
        ["withdraw", FILE],
        ["release", FILE],
        ["reject", FILE],
        ["pause", "dw.item"],
        ["resume", "dw.item"],
        ["purge", "item", "A", "--yes"],
    ):
        assert "`lakefall prepare`" in loaded.command(*command, exit_code=2)
    assert loaded.versions() == [("A", "1", 1, None)]
    loaded.command("prepare")
    loaded.command("verify")


@pytest.mark.parametrize(
    "entities", [{"thing": ITEM | {"renamed_from": "item"}}, {"item": ITEM | {"key": ["k", "v"]}}]
)
def test_commands_that_read_work_under_settings_that_are_not_applied(loaded, entities):
    loaded.configure(entities=entities)
    assert "prepared for other settings" in loaded.command("status")
    loaded.command("lineage")
    assert FILE in loaded.command("history", *entities, "A")
    assert "A" in loaded.command("query", "SELECT k FROM dw.item")
    assert loaded.lakefall.rows("SELECT k FROM dw.item", as_of=datetime(2030, 1, 1)).rows == []


def test_a_table_that_these_settings_do_not_know_is_still_read_as_of_a_time(loaded):
    loaded.configure(entities={"item": ITEM}, schema="elsewhere")
    assert loaded.lakefall.rows("SELECT k FROM dw.item", as_of=datetime(2030, 1, 1)).rows == []


def test_a_turn_under_superseded_settings_leaves_the_rebuild_alone(loaded):
    old = loaded.lakefall
    loaded.item(columns=ITEM["columns"] | {"w": {"type": "int", "optional": True}})
    loaded.command("prepare")
    pending = loaded.lakefall.request_reload("item")
    with pytest.raises(Superseded):
        old.attempt(lambda session: run_pipeline(session, old.project.pipeline("dw.item")))
    assert [each.id for each in loaded.lakefall.status().reloads] == [each.id for each in pending]
