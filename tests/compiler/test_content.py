"""A model's `content` follows what its user wrote, and nothing that Lakefall generates."""

import pytest

from lakefall.engines.azure_sql.engine import AzureSqlEngine
from lakefall.engines.duckdb.engine import DuckDbEngine
from lakefall.steps.prepare.blueprint import draw
from lakefall.tables.describing import MODEL_EDITION
from tests.tables.stars import DIMENSION, FACT, configure

VIEW = {"kind": "view", "sql": "SELECT id, k, [at] FROM sale"}
OVER_VIEW = FACT | {"sql": "SELECT * FROM rows"}


def fact_of(box, engine=DuckDbEngine, fact=None, rows=None):
    configure(box, dim=DIMENSION, rows=VIEW | (rows or {}), fact=OVER_VIEW | (fact or {}))
    tables = (each.table for each in draw(box.lakefall.project, engine))
    return next(table for table in tables if table.id.name == "fact")


@pytest.mark.parametrize(
    ("edit", "matters"),
    [
        ({"engine": AzureSqlEngine}, False),
        ({"fact": {"description": "Sales", "columns": {"k": {"description": "Buyer"}}}}, False),
        ({"rows": {"relationships": [{"to": "customer", "match": {"k": "k"}}]}}, False),
        ({"fact": {"sql": "SELECT * FROM rows WHERE id > 0"}}, True),
        ({"fact": {"key": ["id", "k"]}}, True),
        ({"fact": {"checks": [{"not_null": ["k"], "action": "set_aside"}]}}, True),
        ({"rows": {"sql": VIEW["sql"] + " WHERE id > 0"}}, True),
        ({"rows": {"columns": {"id": "decimal(9,1)"}}}, True),
    ],
)
def test_content_changes_with_what_decides_the_rows(local, edit, matters):
    before, after = fact_of(local), fact_of(local, **edit)
    assert (before.content != after.content, after.edition) == (matters, MODEL_EDITION)
