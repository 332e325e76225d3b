import io
from contextlib import contextmanager

import duckdb
import pytest

from lakefall.core.errors import Gone, TransientError
from lakefall.lake.workbench import literal, open_workbench
from lakefall.lake.workbench.filesystem import storage_fault
from lakefall.storage.blob import Container, open_containers

FORMATS = ["parquet", "csv"]


@pytest.fixture
def lake(storage_env):
    return open_containers(storage_env)[1]


@pytest.fixture
def bench():
    with open_workbench() as workbench:
        yield workbench


def upload(lake, tmp_path, path, rows):
    local = tmp_path / f"rows.{path.rpartition('.')[2]}"
    duckdb.sql(f"COPY (SELECT i, md5(i::TEXT) AS h FROM range({rows}) t(i)) TO '{local}'")
    lake.client.upload_blob(path, local.read_bytes())


def right_rows(bench, storage, path):
    source = f"read_{path.rpartition('.')[2]}({literal(bench.location(storage, path))})"
    return bench.connection.sql(f"SELECT count(*) FROM {source} WHERE md5(i::TEXT) = h").fetchall()


@pytest.mark.parametrize("extension", FORMATS)
def test_a_large_file_is_read_in_ranges(lake, bench, tmp_path, extension):
    upload(lake, tmp_path, f"a [1]*/large.{extension}", 300_000)
    assert right_rows(bench, lake, f"a [1]*/large.{extension}") == [(300_000,)]


@pytest.mark.parametrize("extension", FORMATS)
def test_a_small_file_costs_one_request(lake, bench, tmp_path, extension, monkeypatch):
    upload(lake, tmp_path, f"small.{extension}", 100)
    session = lake.client._config.transport.session
    requests = []
    monkeypatch.setitem(session.hooks, "response", [lambda answer, **_: requests.append(answer)])
    for _ in range(2):
        assert right_rows(bench, lake, f"small.{extension}") == [(100,)]
    assert len(requests) == 1


@pytest.mark.parametrize("extension", FORMATS)
def test_a_missing_file_is_gone(lake, bench, extension):
    with pytest.raises(duckdb.Error) as raised:
        right_rows(bench, lake, f"none.{extension}")
    assert isinstance(storage_fault(raised.value), Gone)


class Interrupted(Container):
    """Its connection drops in the middle of every file."""

    @contextmanager
    def read(self, path, version=None):
        class Stream(io.BytesIO):
            def read(self, size):
                if self.tell() < 6_000_000 < self.tell() + size:
                    raise TransientError("the connection dropped")
                return super().read(size)

        with super().read(path) as stream:
            yield Stream(stream.read())


@pytest.mark.parametrize("extension", FORMATS)
def test_a_fault_in_the_middle_of_a_scan_is_transient(lake, bench, tmp_path, extension):
    upload(lake, tmp_path, f"large.{extension}", 300_000)
    with pytest.raises(duckdb.Error) as raised:
        right_rows(bench, Interrupted(lake.client), f"large.{extension}")
    assert repr(storage_fault(raised.value)) == "TransientError('the connection dropped')"


def test_a_value_that_looks_like_a_fault_is_not_one(bench):
    value = "Traceback (most recent call last):\n  File\nGone: x"
    with pytest.raises(duckdb.Error) as raised:
        bench.connection.execute("SELECT ?::INT", [value]).fetchall()
    assert storage_fault(raised.value) is None
