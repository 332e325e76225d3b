"""Paths, crashes and extracts that run at once."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count

import pytest

from lakefall.core.errors import StorageError, TransientError
from lakefall.steps.extract import due, turn
from lakefall.storage.blob import open_containers

AT_ONCE = {"later": timedelta()}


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


def age_claims(site):
    for blob in site.lake.list("sources/item/turn/"):
        os.utime(site.lake.local_path(blob.path), (0, 0))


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
            age_claims(log)
            log.extract()
    assert failing > 8
    assert sorted(log.delivered()) == [(id, "a") for id in range(1, failing + 2)]


@pytest.mark.parametrize("where", ["folders", "containers"])
def test_extracts_at_once_take_turns(log, where, request):
    if where == "containers":
        log.landing, log.lake = open_containers(request.getfixturevalue("storage_env"))
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: log.extract(**AT_ONCE).path, range(4)))
    assert len(paths) == 4
    assert log.delivered() == [(1, "a")]


def test_a_running_extract_keeps_its_turn_and_a_dead_one_loses_it(log, monkeypatch):
    monkeypatch.setattr(turn, "WAIT_SECONDS", 0)
    with turn.take_turn(log.lake, "item"):
        with pytest.raises(TransientError, match="another extract is still running"):
            log.extract()
        age_claims(log)
        assert log.changes() == [(1, "a")]


def test_a_long_extract_renews_its_claim(log, monkeypatch):
    monkeypatch.setattr(turn, "RENEW_SECONDS", 0.01)
    with turn.take_turn(log.lake, "item") as held:
        first = log.lake.stat(held.claim).modified
        looks = (time.sleep(0.01) or log.lake.stat(held.claim).modified for _ in range(3000))
        assert any(renewed > first for renewed in looks)


def test_an_extract_that_stalled_past_its_turn_delivers_nothing(log):
    lake = log.lake

    def take_over(path):
        if "/seen/" in path and log.lake is not lake:
            log.lake = lake
            age_claims(log)
            log.sql("INSERT INTO item VALUES (2, 'b')")
            log.extract(**AT_ONCE)

    log.lake = Hooked(lake, take_over)
    with pytest.raises(TransientError, match="took over"):
        log.extract()
    assert log.changes() == []
    assert log.delivered() == [(1, "a"), (2, "b")]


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
    assert not due(log.project, ends[0], ends[-1])
    log.configure({"schedule": "0 6 * * *"}, timezone="America/New_York")
    assert [end.hour for end in ends if due(log.project, end - hour, end)] == [11]
