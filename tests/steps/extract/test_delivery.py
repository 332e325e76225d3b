"""Paths, crashes and extracts that run at once."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from itertools import count
from subprocess import PIPE, Popen

import pytest
from azure.storage.blob import BlobLeaseClient

from lakefall import Lakefall
from lakefall.core.errors import StorageError, TransientError
from lakefall.steps.extract import scheduled_entities, state
from lakefall.storage.blob import open_containers
from lakefall.storage.port import LOCKS

AT_ONCE = {"later": timedelta()}
# The command line, held back at the lock until its input ends, and slow once it has read the state.
IN_STEP = """
import sys, time
import pyarrow.parquet
from lakefall.cli import main
from lakefall.steps.extract import step

lock_state, table = step.lock_state, step.SourceTable
step.lock_state = lambda *a: print("ready", flush=True) or sys.stdin.read() or lock_state(*a)
step.SourceTable = lambda *a: time.sleep(0.5) or table(*a)
main()
"""


@pytest.fixture
def log(sqlite):
    """An append entity, in which a lost or repeated row shows."""
    sqlite.sql("CREATE TABLE item (id int, name text)")
    sqlite.sql("INSERT INTO item VALUES (1, 'a')")
    sqlite.configure({"mode": "watermark", "watermark": "id"}, history="append", key=[])
    return sqlite


class Hooked:
    """Storage that calls `hook` before and after each file appears."""

    def __init__(self, storage, hook):
        self.storage, self.hook = storage, hook

    def __getattr__(self, name):
        return getattr(self.storage, name)

    @contextmanager
    def write(self, path):
        with self.storage.write(path) as stream:
            yield stream
            self.hook(path)
        self.hook(path)


def in_containers(site, request):
    env = request.getfixturevalue("storage_env")
    site.landing, site.lake = open_containers(env)
    site.env |= env


@pytest.fixture(params=["folders", "containers"])
def anywhere(log, request):
    if request.param == "containers":
        in_containers(log, request)
    return log


def test_paths_only_move_forward_and_replace_nothing(log):
    log.configure()
    with log.landing.write("shop/item/2031-01-02/120002.parquet") as stream:
        stream.write(b"put here by hand")
    waits = [timedelta(), timedelta(), timedelta(), timedelta(days=-1)]
    assert [log.extract(later=wait).path for wait in waits] == [
        f"shop/item/2031-01-02/12000{second}.parquet" for second in (0, 1, 3, 4)
    ]


def test_every_field_and_star_of_the_path_is_filled(log):
    log.configure(path="{year}/{month}/{day}/*_{time}.parquet")
    assert log.extract().path == "2031/01/02/item_130000.parquet"


def test_a_failure_at_any_write_loses_and_repeats_nothing(log):
    landing, lake = log.landing, log.lake
    for failing in count(1):
        log.sql("INSERT INTO item VALUES (?, 'a')", failing + 1)
        steps = count(1)

        def fail(path, steps=steps, failing=failing):
            if next(steps) == failing:
                raise StorageError(path)

        log.landing, log.lake = Hooked(landing, fail), Hooked(lake, fail)
        try:
            log.extract()
            break
        except StorageError:
            log.landing, log.lake = landing, lake
            log.extract()
    assert failing > 8
    assert sorted(log.delivered()) == [(id, "a") for id in range(1, failing + 2)]


def test_threads_that_extract_at_once_deliver_once(anywhere):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: anywhere.extract(**AT_ONCE).path, range(4)))
    assert len(paths) == 4
    assert anywhere.delivered() == [(1, "a")]


def test_processes_that_extract_at_once_deliver_once(anywhere):
    env = {k: v for k, v in os.environ.items() if k != "LAKEFALL_STORAGE"} | anywhere.env
    command = [sys.executable, "-c", IN_STEP, "-C", anywhere.folder, "extract"]
    with ExitStack() as stack:
        both = [
            stack.enter_context(Popen(command, env=env, stdin=PIPE, stdout=PIPE)) for _ in range(2)
        ]
        assert [each.stdout.readline().strip() for each in both] == [b"ready"] * 2
        for each in both:
            each.stdin.close()
        assert [each.wait() for each in both] == [0, 0]
    assert len(list(anywhere.landing.list())) == 2
    assert anywhere.delivered() == [(1, "a")]


def test_an_extract_gives_up_while_another_runs(anywhere, monkeypatch):
    monkeypatch.setattr(state, "LOCK_WAIT_SECONDS", 0)
    with (
        state.lock_state(anywhere.lake, "item"),
        pytest.raises(TransientError, match="another extract is still running"),
    ):
        anywhere.extract()
    assert anywhere.changes() == [(1, "a")]


@pytest.mark.parametrize("stalls_after", ["/seen/", ".parquet"])
def test_an_extract_that_lost_its_lease_saves_nothing(log, request, stalls_after):
    in_containers(log, request)
    landing, lake = log.landing, log.lake

    def take_over(path):
        written = lake.stat(path) or landing.stat(path)
        if stalls_after in path and written:
            log.landing, log.lake = landing, lake
            BlobLeaseClient(lake.client.get_blob_client(f"{LOCKS}sources/item")).break_lease(0)
            log.sql("INSERT INTO item VALUES (2, 'b')")
            log.extract(**AT_ONCE)

    log.landing, log.lake = Hooked(landing, take_over), Hooked(lake, take_over)
    with pytest.raises(TransientError, match="took over"):
        log.extract()
    assert log.changes() == []
    assert log.delivered() == [(1, "a"), (2, "b")]


def test_a_claim_that_an_earlier_release_left_is_in_nobodys_way(log, monkeypatch):
    monkeypatch.setattr(state, "LOCK_WAIT_SECONDS", 0)
    log.lake.create("sources/item/turn/0f3a.claim", b"extracting")
    assert [log.changes(), log.changes()] == [[(1, "a")], []]
    assert log.load("SELECT id FROM dw.item") == [(1,)]
    assert Lakefall(log.folder, {}).verify().ok


@pytest.mark.parametrize(
    ("prefix", "message"), [("state", "is damaged; delete it"), ("seen", "--full")]
)
def test_damaged_state_is_explained(log, prefix, message):
    log.extract()
    [blob] = log.lake.list(f"sources/item/{prefix}")
    log.lake.local_path(blob.path).write_text("{")
    if prefix == "seen":
        log.lake.delete(blob.path)
    with pytest.raises(StorageError, match=message):
        log.extract()


def test_a_schedule_is_in_the_entitys_zone(log):
    hour = timedelta(hours=1)
    ends = [datetime(2031, 1, 2) + hour * index for index in range(24)]
    assert not scheduled_entities(log.project, ends[0], ends[-1])
    log.configure({"schedule": "0 6 * * *"}, timezone="America/New_York")
    assert [end.hour for end in ends if scheduled_entities(log.project, end - hour, end)] == [11]
