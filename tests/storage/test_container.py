import gzip
import io
import random
import socket

import pytest
from azure.storage.blob import ContainerClient, ContentSettings

from lakefall.core.errors import Gone, StorageError, TransientError, UsageError
from lakefall.storage.blob import BLOCK_SIZE, Container, open_containers

LARGE = random.Random(1).randbytes(2 * BLOCK_SIZE + 17)


@pytest.fixture
def container(storage_env):
    return open_containers(storage_env)[0]


def put(container, path, content):
    with container.write(path) as stream:
        stream.write(content)
    return container.stat(path)


@pytest.mark.parametrize("size", [0, 1, BLOCK_SIZE, len(LARGE)])
def test_a_file_reads_back_as_written(container, size):
    blob = put(container, "a/b.bin", LARGE[:size])
    assert blob.size == size
    assert blob.modified.tzinfo is None
    assert list(container.list("a/")) == [blob]
    with container.read(blob.path, blob.version) as stream:
        assert stream.read() == LARGE[:size]


def test_a_stream_seeks_across_blocks(container):
    put(container, "large", LARGE)
    with container.read("large") as stream:
        assert stream.seek(-8, io.SEEK_END) == len(LARGE) - 8
        assert stream.read(100) == LARGE[-8:]
        stream.seek(BLOCK_SIZE - 3)
        assert stream.read(BLOCK_SIZE + 6) == LARGE[BLOCK_SIZE - 3 : 2 * BLOCK_SIZE + 3]


@pytest.mark.parametrize("path", ["a b/#1 100%.csv", "a%20b?.csv", "données/日本語+😀.csv"])
def test_odd_names_are_kept(container, path):
    put(container, path, b"x")
    assert [blob.path for blob in container.list()] == [path]


@pytest.mark.parametrize("replacement", [b"", b"new"])
def test_an_overwritten_version_is_gone(container, replacement):
    old = put(container, "f", b"old")
    put(container, "f", replacement)
    with pytest.raises(Gone, match="overwritten"), container.read("f", old.version):
        pass


def test_a_read_never_mixes_two_versions(container):
    put(container, "f", LARGE)
    with container.read("f") as stream:
        stream.read(10)
        put(container, "f", LARGE[::-1])
        with pytest.raises(Gone):
            stream.read()


def test_a_failed_write_leaves_the_old_file(container):
    old = put(container, "f", b"old")
    with pytest.raises(ZeroDivisionError), container.write("f") as stream:
        stream.write(LARGE)
        raise ZeroDivisionError
    with container.read("f", old.version) as stream:
        assert stream.read() == b"old"


def test_a_missing_file(container):
    assert container.stat("none") is None
    container.delete("none")
    with pytest.raises(Gone, match="none does not exist"), container.read("none"):
        pass


def test_gzip_content_encoding_is_not_unpacked(container):
    packed = gzip.compress(b"id\n1\n" * 100)
    settings = ContentSettings(content_encoding="gzip")
    container.client.upload_blob("f.csv.gz", packed, content_settings=settings)
    with container.read("f.csv.gz") as stream:
        assert stream.read() == packed


def test_folders_of_a_hierarchical_namespace_are_not_files(container):
    container.client.upload_blob("folder", b"", metadata={"hdi_isfolder": "true"})
    assert list(container.list()) == []
    assert container.stat("folder") is None


def test_pages_cover_the_prefix_once(container):
    for path in ["a/1", "a/2", "a/3", "b/1"]:
        put(container, path, b"x")
    first, marker = container.page("a/", None, 2)
    rest, end = container.page("a/", marker, 2)
    assert ([blob.path for blob in first + rest], end) == (["a/1", "a/2", "a/3"], None)


def test_a_missing_container_is_not_taken_for_a_missing_file(storage_env):
    landing, _ = open_containers(storage_env | {"LAKEFALL_LANDING_CONTAINER": "absent"})
    with pytest.raises(StorageError, match=r"absent.*ContainerNotFound") as raised:
        list(landing.list())
    assert not isinstance(raised.value, Gone)
    with pytest.raises(StorageError, match="ContainerNotFound"), landing.read("f"):
        pass


def test_a_refused_connection_is_transient_and_shows_no_secret():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/account/landing?sv=1&sig=secret"
        with pytest.raises(TransientError) as raised:
            Container(ContainerClient.from_container_url(url, retry_total=0)).stat("f")
    assert "secret" not in str(raised.value)


def test_a_wrong_setting_is_explained_and_not_echoed():
    with pytest.raises(UsageError, match="account URL") as raised:
        open_containers({"LAKEFALL_STORAGE": "AccountKey secret"})
    assert "secret" not in str(raised.value)
