from contextlib import contextmanager

import pytest

from lakefall.core.errors import Gone, TransientError
from lakefall.formats.reading import convert_file
from lakefall.storage.blob import open_containers

# More than is kept on local disk.
LARGE = "k,v\n" + "".join(f"{n},{'x' * 1000}\n" for n in range(17_000))


@pytest.fixture
def files(files, storage_env):
    files.lake = open_containers(storage_env)[1]
    return files


class Failing:
    """A lake whose `action` fails on paths that start with `prefix`, once they are open."""

    def __init__(self, lake, action, prefix):
        self._lake, self._action, self._prefix = lake, action, prefix

    def __getattr__(self, name):
        return self._open if name == self._action else getattr(self._lake, name)

    @contextmanager
    def _open(self, path):
        with getattr(self._lake, self._action)(path) as stream:
            if path.startswith(self._prefix):
                setattr(stream, self._action, self._fail)
            yield stream

    def _fail(self, *_):
        raise TransientError("the network is down")


def paths(lake):
    return sorted(blob.path for blob in lake.list())


def test_a_large_file_goes_through_the_lake_and_leaves_only_its_copy(files):
    reading = files.read(LARGE + "0,a,b\n" + LARGE.split("\n")[1], bad_rows="1%")
    assert (reading.rows, [each.line for each in reading.findings]) == (17_000, [17_002])
    assert len(files.typed()) == 17_000
    assert paths(files.lake) == ["original", "typed"]


def test_parquet_is_read_from_the_lake(files):
    assert files.rows(files.parquet(k=["A"], v=["x"]), "a.parquet") == [("A", "x")]
    assert "cannot be read" in files.refusal(b"PAR1", "a.parquet")


@pytest.mark.parametrize("action", ["read", "write"])
def test_a_fault_of_storage_is_no_refusal(files, action):
    files.put(LARGE)
    lake = Failing(files.lake, action, "scratch/")
    with pytest.raises(TransientError):
        convert_file(files.entity(), "a.csv", lake, "original", "typed")
    assert paths(files.lake) == ["original"]


def test_a_missing_original_is_no_refusal(files):
    with pytest.raises(Gone):
        convert_file(files.entity(), "a.parquet", files.lake, "original", "typed")
