from contextlib import closing
from datetime import datetime, timedelta
from uuid import uuid4

import pyarrow.parquet as pq
import pyodbc
import pytest
import yaml

from lakefall import Lakefall
from lakefall.db.odbc import connect
from lakefall.settings.load import load_project
from lakefall.steps.extract import extract
from lakefall.storage.folder import Folder
from tests.harness import server


class Site:
    """A source database, and a project whose entity `item` is extracted from it."""

    def __init__(self, folder, connection_string, connection, table):
        self.folder, self.connection, self.table = folder, connection, table
        self.env = {"SHOP_SQL": connection_string}
        self.landing, self.lake = Folder(folder / "landing"), Folder(folder / ".lakefall/lake")
        self.name, self.now = "item", datetime(2031, 1, 2, 12)

    def sql(self, statement, *parameters):
        return self.connection.execute(statement.replace("$item", self.table), *parameters)

    def configure(self, source=None, **settings):
        entity = {
            "path": "shop/item/{date}/{time}.parquet",
            "key": ["id"],
            "columns": {"id": "int", "name": "text"},
            "source": {"connection": "SHOP_SQL", "table": self.table} | (source or {}),
        }
        text = yaml.safe_dump({"entities": {self.name: entity | settings}}, sort_keys=False)
        (self.folder / "lakefall.yml").write_text(text, encoding="utf-8")
        self.project = load_project(self.folder)

    def extract(self, later=timedelta(hours=1), **options):
        self.now += later
        entity = self.project.entity(self.name)
        return extract(self.project, entity, self.landing, self.lake, self.env, self.now, **options)

    def file(self, path):
        with self.landing.read(path) as stream:
            return pq.read_table(stream)

    def rows(self, path):
        return sorted((tuple(row.values()) for row in self.file(path).to_pylist()), key=repr)

    def changes(self, **options):
        return self.rows(self.extract(**options).path)

    def delivered(self):
        return sorted(
            (row for blob in self.landing.list() for row in self.rows(blob.path)), key=repr
        )

    def load(self, query):
        lakefall = Lakefall(self.folder, {})
        report = lakefall.run()
        assert report.ok, report
        return lakefall.rows(query).rows

    def is_snapshot(self, path):
        with self.landing.read(path) as stream:
            return pq.read_metadata(stream).metadata.get(b"lakefall.snapshot") == b"true"


@pytest.fixture
def sqlite(tmp_path):
    if "SQLite3" not in pyodbc.drivers():
        pytest.skip("needs the SQLite ODBC driver: apt-get install libsqliteodbc")
    text = f"Driver=SQLite3;Database={tmp_path / 'shop.db'};BigInt=1;StepAPI=1;SyncPragma=OFF"
    with closing(connect(text)) as connection:
        connection.execute("PRAGMA journal_mode = WAL").fetchall()
        yield Site(tmp_path, text, connection, "item")


@pytest.fixture
def tsql(tmp_path):
    text = server()
    with closing(connect(text)) as connection:
        site = Site(tmp_path, text, connection, f"dbo.item_{uuid4().hex}")
        yield site
        site.sql("DROP TABLE IF EXISTS $item")


@pytest.fixture(params=["sqlite", "tsql"])
def site(request):
    """Has the table `$item`, with a timestamp `changed` and a number `serial`."""
    site = request.getfixturevalue(request.param)
    site.sql("CREATE TABLE $item (id int, name nvarchar(50), changed datetime, serial bigint)")
    return site
