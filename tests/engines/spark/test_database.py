"""Statements on Spark's layers give what they give in a database."""

import random
from contextlib import contextmanager

import duckdb
import pytest

from lakefall.core.errors import UsageError
from lakefall.db.port import discarded
from lakefall.engines import open_warehouse
from lakefall.engines.spark.dialect import SPARK
from lakefall.ledger.migrations import migrate


@contextmanager
def opened(folder, env):
    with open_warehouse(folder, env) as (ledger, engine, _):
        migrate(ledger)
        yield engine


def random_statement(chance, numbers, has_key):
    column, value = chance.choice("ab"), chance.choice(["1", "2", "3", "NULL"])
    condition = f"`{column}` IS NOT DISTINCT FROM {value}"
    other = "(SELECT * FROM (VALUES (1, 2), (1, 2), (3, NULL)) AS given(`old`, `new`)) AS other"
    rows = ", ".join(
        f"({next(numbers) if has_key else 0}, {chance.randint(1, 3)}, {value})" for _ in range(3)
    )
    return chance.choice(
        [
            *[f"INSERT INTO `dw.item` VALUES {rows}"] * 2,
            f"DELETE FROM `dw.item` WHERE {condition}",
            f"UPDATE `dw.item` SET `a` = `b`, `b` = `a` WHERE NOT ({condition})",
            f"UPDATE `dw.item` AS item SET `b` = other.`new` FROM {other} WHERE item.`a` = `old`",
        ]
    )


@pytest.mark.parametrize("has_key", [True, False])
def test_random_statements_give_what_duckdb_gives(tmp_path, spark_env, has_key):
    chance, numbers, peer = random.Random(has_key), iter(range(1000)), duckdb.connect()
    everything = "SELECT * FROM `dw.item` ORDER BY 1, 2 NULLS FIRST, 3 NULLS FIRST"
    with opened(tmp_path, spark_env) as engine:

        def on_both(sql):
            engine.execute(sql)
            peer.execute(sql.replace("`", '"'))

        key = " PRIMARY KEY" if has_key else ""
        on_both(f"CREATE TABLE `dw.item` (`id` BIGINT{key}, `a` BIGINT, `b` BIGINT)")
        for _ in range(3):
            with engine.transaction():
                for _ in range(9):
                    on_both(random_statement(chance, numbers, has_key))
                expected = peer.execute(everything.replace("`", '"')).fetchall()
                assert engine.execute(everything) == expected
            with discarded(engine.transaction()):
                engine.execute("DELETE FROM `dw.item`")
            assert engine.execute(everything) == expected != []


@pytest.mark.spark_in_ci
def test_rows_are_numbered_in_order_by_several_tasks(tmp_path, spark_env):
    select = f"SELECT id, {SPARK.numbered('100', '-id % 7, id')} FROM range(0, 5000, 1, 3)"
    with opened(tmp_path, spark_env) as engine:
        session = engine.database.connection.session
        session.conf.set("spark.sql.shuffle.partitions", "5")
        session.conf.set("spark.sql.adaptive.enabled", "false")
        engine.execute(SPARK.select_into("numbered", select))
        assert len(list(tmp_path.glob(".lakefall/tables/_lakefall/scratch/*/*/part-*"))) == 5
        rows = engine.execute(f"SELECT _sk, id FROM {SPARK.temp('numbered')} ORDER BY _sk")
    assert rows == list(enumerate(sorted(range(5000), key=lambda n: (-(n % 7), n)), 101))


def test_a_query_only_reads_and_only_the_warehouse(tmp_path, spark_env):
    with opened(tmp_path, spark_env) as engine:
        engine.execute("CREATE TABLE `dw.item` (`my key` BIGINT); INSERT INTO `dw.item` SELECT 4")
        found = engine.query('SELECT dw.item."my key", version FROM dw.item, lakefall.migrations;')
        assert found.columns == ["my key", "version"]
        assert (4, 1) in found.rows
        assert engine.query("SELECT COUNT(*) FROM lakefall.reloads WHERE name > 'a'").rows == [(0,)]
        for sql in ("DELETE FROM dw.item", "SELECT 1; SELECT 2"):
            with pytest.raises(UsageError, match="takes one SELECT"):
                engine.query(sql)
        with pytest.raises(UsageError, match="there is no table or view"):
            engine.query(f"SELECT * FROM text.`{tmp_path}`")
