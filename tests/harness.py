"""A project to try things on, and a warehouse of its own for each test."""

import os
import re
import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from lakefall import Lakefall
from lakefall.cli import main
from tests.apart import is_about_the_ledger

OPEN = datetime(9999, 12, 31)
ITEM = {"path": "item/{date}.csv", "key": ["k"], "columns": {"k": "text(20)", "v": "text(40)"}}
# For a test of what only a database has, such as indexes.
not_on_spark = pytest.mark.parametrize("warehouse_env", ["duckdb", "tsql"], indirect=True)


def day(number):
    """A day of January 2031, as the timestamp at which it starts."""
    return datetime(2031, 1, number)


def server():
    """LAKEFALL_TEST_SQL. Unless it names a driver, Microsoft's Linux build is taken from PyPI."""
    given = os.environ.get("LAKEFALL_TEST_SQL")
    if not given:
        pytest.skip("set LAKEFALL_TEST_SQL to run on a T-SQL server")
    if "driver=" in given.lower() or not hasattr(os, "uname") or os.uname().sysname != "Linux":
        return given
    libs = Path(str(files("mssql_python_odbc"))) / "libs/linux/debian_ubuntu" / os.uname().machine
    return f"Driver={next(libs.glob('lib/libmsodbcsql*'))};{given}"


def spark_address():
    return os.environ.get("LAKEFALL_TEST_SPARK") or pytest.skip(
        "set LAKEFALL_TEST_SPARK to run on Spark"
    )


@contextmanager
def new_warehouse(engine):
    if engine == "duckdb":
        yield {}
        return
    if engine == "spark":
        yield {"LAKEFALL_SPARK": spark_address()}
        return
    connection_string, name = server(), f"lakefall_{uuid.uuid4().hex[:12]}"
    from lakefall.db.odbc import connect

    with closing(connect(connection_string)) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield {"LAKEFALL_SQL": f"{connection_string};Database={name}"}
        finally:
            _drop(connection, name)


def _drop(connection, name):
    """A connection that was just closed may keep its database in use for a moment."""
    import pyodbc

    for _ in range(50):
        try:
            connection.execute(f"DROP DATABASE {name}")
            return
        except pyodbc.Error:
            time.sleep(0.1)
    connection.execute(f"DROP DATABASE {name}")


class Sandbox:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        (folder / "landing").mkdir(parents=True)

    @property
    def lakefall(self):
        """Reads the settings afresh, as each command does."""
        return Lakefall(self.folder, self.env, retry_waits=(0, 0, 0))

    def configure(self, files=None, **settings):
        """Writes lakefall.yml, and `files` such as models."""
        text = yaml.safe_dump(settings, sort_keys=False)
        for name, content in {"lakefall.yml": text, **(files or {})}.items():
            _write(self.folder / name, content)

    def item(self, **settings):
        """Configures the one entity `item`, with these settings over the usual ones."""
        self.configure(entities={"item": ITEM | settings})

    def put(self, path, content, at=None):
        file = _write(self.folder / "landing" / path, content)
        if at:
            os.utime(file, (at.replace(tzinfo=UTC).timestamp(),) * 2)

    def deliver(self, files):
        """Puts files in landing, and runs."""
        for path, content in files.items():
            self.put(path, content)
        return self.lakefall.run()

    def rows(self, sql):
        return self.lakefall.rows(sql).rows

    def versions(self, table="dw.item"):
        """Each version's k, v and the days of January that it starts and ends on."""
        rows = self.rows(
            f"SELECT k, v, _valid_from, _valid_to FROM {table} ORDER BY k, _valid_from"
        )
        return [(k, v, start.day, None if end == OPEN else end.day) for k, v, start, end in rows]

    def states(self):
        """The state of each path's newest asset."""
        return {asset.path: asset.state for asset in self.lakefall.status().assets}

    def execute(self, sql):
        """Changes the warehouse by hand."""

        def change(session):
            if is_about_the_ledger(sql):
                return session.ledger.database.execute(sql)
            if "LAKEFALL_SPARK" not in self.env:
                return session.engine.execute(sql)
            # Spark's dialect writes a table's name as one identifier.
            named = re.sub(
                r"\b(FROM|INTO|JOIN|UPDATE|TABLE|VIEW|EXISTS) (\w+\.\w+)", r"\1 `\2`", sql
            )
            return session.engine.execute(re.sub(r"(?<=_is_current = )1", "true", named))

        return self.lakefall.attempt(change)

    def command(self, *arguments, exit_code=0, input=None):
        """Runs the command line, and returns what it printed."""
        env = dict.fromkeys(("LAKEFALL_SQL", "LAKEFALL_SPARK", "LAKEFALL_STORAGE")) | self.env
        arguments = ["-C", str(self.folder), *arguments]
        result = CliRunner().invoke(main, arguments, input, env, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output


def _write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file
