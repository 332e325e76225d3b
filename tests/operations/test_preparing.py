"""How the commands that write catch up with the lake."""

from tests.harness import ITEM
from tests.losses import lose_warehouse


def test_prepare_tries_once_to_catch_up_a_pipeline_that_fails(local):
    settings = {"pipelines": {"p": {"mandatory": ["item"], "models": {"m": {"kind": "table"}}}}}
    local.configure({"models/m.sql": "SELECT v FROM item"}, entities={"item": ITEM}, **settings)
    assert local.deliver({"item/2031-01-01.csv": "k,v\nA,x\n"}).ok
    lose_warehouse(local)
    (local.folder / "models/m.sql").write_text("SELECT CAST(v AS int) AS n FROM item")
    assert [run.state for run in local.lakefall.prepare().runs] == ["failed"]
