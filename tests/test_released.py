"""What a release stored opens whole.

Each folder in released/ is a project as the first release of that format left it, and is never
edited: its settings, its lake, any Delta tables, and its DuckDB file as EXPORT DATABASE writes it.

The pipeline `shop` has a set of parts, a correction, two forced dates, a withdrawal and the purged
key B. From format 2 on, `mart` has an adopted dimension, a fact, a row that is set aside and a held
file. It is stored once with a published copy, and once with its tables on Spark.
"""

import shutil
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from deltalake import DeltaTable

from lakefall.lake.workbench import literal
from tests.harness import Sandbox, new_warehouse
from tests.losses import lose_warehouse

pytestmark = pytest.mark.one_database
RELEASED = sorted(Path(__file__).with_name("released").iterdir())
with_a_mart = pytest.mark.parametrize(
    "stored", [each for each in RELEASED if each.name != "format-1"], ids=lambda each: each.name
)
VERSION = "SELECT MAX(version) FROM lakefall.migrations"
STOCK = [("A", "1", 1, 3), ("A", "3", 3, None)]
# A restore without the stored keys would give the second version 2.
STOCK_KEYS = "SELECT _sk, v FROM shop.stock ORDER BY _sk", [(1, "1"), (3, "3")]
SALES = (
    "SELECT f.id, c._sk, c.city FROM mart.fact_sale AS f "
    "JOIN mart.dim_customer AS c ON c._sk = f.customer_sk ORDER BY f.id"
)
STORED_SALES = [(1, 501, "Oslo"), (2, 503, "Turku"), (4, 504, "Tartu")]
HELD = "price/2041-01-04.csv"


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture
def opened(tmp_path, stored):
    """The whole project, on the engine that stored it."""
    with new_warehouse("spark" if (stored / "tables").exists() else "duckdb") as env:
        box = Sandbox(tmp_path / "project", env)
        lay_out(box, stored, "lake", "published", "tables")
        with duckdb.connect(box.folder / ".lakefall/_warehouse.duckdb") as database:
            database.execute(f"IMPORT DATABASE {literal(stored / 'warehouse')}")
        yield box


def lay_out(box, stored, *folders):
    settings = (stored / "lakefall.yml").read_text()
    if "LAKEFALL_SPARK" in box.env:
        settings = settings.replace("    publish: delta\n", "")
    (box.folder / "lakefall.yml").write_text(settings)
    places = {"models": box.folder} | dict.fromkeys(folders, box.folder / ".lakefall")
    for name, parent in places.items():
        if (stored / name).exists():
            shutil.copytree(stored / name, parent / name)


def assert_has_stock_keys(box):
    select, rows = STOCK_KEYS
    assert box.rows(select) == rows


def test_a_stored_warehouse_goes_on_with_its_keys_and_decisions(opened):
    assert_has_stock_keys(opened)
    version = opened.rows(VERSION)
    assert "build its rows again" not in opened.command("prepare", "--plan")
    assert opened.rows(VERSION) == version
    assert opened.lakefall.run().ok
    assert opened.versions("shop.stock") == STOCK
    assert_has_stock_keys(opened)
    assert opened.rows("SELECT COUNT(*), COUNT(_updated_at) FROM shop.stock_current") == [(1, 1)]

    opened.lakefall.release("stock/2031-01-02.csv")
    opened.deliver({"item/2031-01-02/a.csv": "k,v\nB,2\nC,2\n", "item/2031-01-02/_SUCCESS": ""})
    assert opened.versions("shop.stock") == [("A", "1", 1, 2), ("A", "2", 2, 3), STOCK[1]]
    assert opened.versions("shop.item") == [("A", "1", 1, None), ("C", "2", 2, None)]
    assert opened.lakefall.verify().differences == []


def test_a_stored_warehouses_keys_are_in_the_lake_once_it_is_prepared(opened):
    opened.lakefall.prepare()
    lose_warehouse(opened)
    assert opened.lakefall.reload().ok
    assert_has_stock_keys(opened)


def test_a_stored_lake_alone_restores_the_warehouse(box, stored):
    lay_out(box, stored, "lake")
    assert box.lakefall.reload().ok
    assert box.versions("shop.stock") == STOCK
    assert box.versions("shop.item") == [("A", "1", 1, None)]
    if "mart" in box.lakefall.project.pipelines:
        assert_has_stock_keys(box)
        assert box.rows(SALES) == STORED_SALES
        assert box.states()[HELD] == "held"


@with_a_mart
def test_a_stored_star_takes_a_late_file(opened, stored):
    assert opened.rows(SALES) == STORED_SALES
    assert opened.deliver({"customer/2031-01-02.csv": "id,city\nc2,Tartu\nc3,Riga\n"}).ok
    assert opened.rows(SALES) == STORED_SALES
    assert opened.rows("SELECT _sk FROM mart.dim_customer WHERE city = 'Riga'") == [(505,)]
    assert opened.rows("SELECT COUNT(*) FROM lakefall.set_aside") == [(1,)]
    assert opened.states()[HELD] == "held"

    [folder] = [name for name in ("published", "tables") if (stored / name).exists()]
    before, after = (
        DeltaTable(each / folder / "mart/dim_customer")
        for each in (stored, opened.folder / ".lakefall")
    )
    assert (after.metadata().id, after.version()) == (before.metadata().id, before.version() + 1)
    assert "Riga" in after.scan().read_all()["city"].to_pylist()


@with_a_mart
def test_a_stored_project_shows_its_past(opened):
    [withdrawal] = [each for each in opened.lakefall.log() if each.reason == "sent twice"]
    found = opened.lakefall.rows(
        "SELECT v FROM shop.stock ORDER BY v", known_at=withdrawal.at - timedelta(microseconds=1)
    )
    assert found.rows == [("1",), ("2",), ("3",)]
