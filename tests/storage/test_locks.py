"""Locks in a folder and in a container, between threads and real processes."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

import pytest
from azure.storage.blob import BlobLeaseClient

from lakefall.core.errors import Busy, StorageError
from lakefall.storage import lease
from lakefall.storage.blob import open_containers
from lakefall.storage.folder import Folder
from lakefall.storage.port import LOCKS

SHORTEST_LEASE = 15
HOLDER = f"""
import os, pathlib, sys
from lakefall.storage import blob, folder, lease

lease.LEASE_SECONDS, lease.RENEW_SECONDS = {SHORTEST_LEASE}, 1
place = sys.argv[1]
lake = folder.Folder(pathlib.Path(place)) if place else blob.open_containers(os.environ)[1]
with lake.lock("a/b", 0):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.fixture(params=["folder", "container"])
def lake(request, tmp_path):
    if request.param == "folder":
        return Folder(tmp_path / "lake")
    return open_containers(request.getfixturevalue("storage_env"))[1]


def is_free(lake, name="a/b", wait=0):
    try:
        with lake.lock(name, wait) as still_held:
            return still_held()
    except Busy:
        return False


def test_a_lock_keeps_out_others_of_its_name_until_its_block_ends(lake):
    with pytest.raises(ZeroDivisionError), lake.lock("a/b", 0) as still_held:
        assert (is_free(lake, wait=0.3), is_free(lake, "a/c"), still_held()) == (False, True, True)
        raise ZeroDivisionError
    assert is_free(lake)


def test_threads_that_wait_lose_no_update(lake):
    lake.create("tally", b"")

    def add_one(_):
        with lake.lock("new", 60):
            with lake.read("tally") as stream:
                before = stream.read()
            with lake.write("tally") as stream:
                stream.write(before + b"|")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert lake.stat("tally").size == 12


def test_a_lock_is_none_of_the_files(lake):
    with lake.lock("a/b", 0):
        assert (list(lake.list()), lake.stat(f"{LOCKS}a/b")) == ([], None)


def test_a_killed_holder_frees_a_folders_lock_at_once(tmp_path):
    with Popen([sys.executable, "-c", HOLDER, tmp_path], stdin=PIPE, stdout=PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        assert not is_free(Folder(tmp_path))
        holder.kill()
    assert is_free(Folder(tmp_path))


@pytest.mark.slow
def test_a_lease_outlasts_its_term_while_its_holder_lives_and_lapses_once_killed(storage_env):
    lake, env = open_containers(storage_env)[1], os.environ | storage_env
    with Popen([sys.executable, "-c", HOLDER, ""], env=env, stdin=PIPE, stdout=PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        assert not is_free(lake, wait=SHORTEST_LEASE + 2)
        holder.kill()
    assert is_free(lake, wait=60)


@pytest.mark.slow
def test_a_holder_that_stalled_goes_on_only_if_nobody_came_between(storage_env, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", SHORTEST_LEASE)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    lake = open_containers(storage_env)[1]
    with lake.lock("unwanted", 0) as unwanted, lake.lock("wanted", 0) as wanted:
        time.sleep(SHORTEST_LEASE + 1)
        assert is_free(lake, "wanted")
        assert (unwanted(), wanted()) == (True, False)


def test_a_holder_that_lost_its_lease_leaves_the_next_ones_alone(storage_env):
    lake = open_containers(storage_env)[1]
    other = BlobLeaseClient(lake.client.get_blob_client(f"{LOCKS}a/b"))
    with lake.lock("a/b", 0) as still_held:
        other.break_lease(0)
        other.acquire(60)
        assert not still_held()
    assert not is_free(lake)


def test_a_missing_container_is_not_taken_for_a_lock_that_is_held(storage_env):
    _, lake = open_containers(storage_env | {"LAKEFALL_LAKE_CONTAINER": "absent"})
    with pytest.raises(StorageError, match="ContainerNotFound"):
        is_free(lake)
