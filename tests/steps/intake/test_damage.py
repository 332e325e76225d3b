"""Each loss in the lake is mended or named, and the way out that is named works."""

import re
from itertools import count

import pytest

from lakefall.core.errors import Damaged
from lakefall.storage.folder import Folder
from tests.harness import Sandbox
from tests.losses import back_up, kept, lose_landing, lose_warehouse

FIRST, SECOND = "item/2031-01-01.csv", "item/2031-01-02.csv"
FILES = {FIRST: "k,v\nA,1\nZED,1\nB,1\n", SECOND: "k,v\nA,2\n"}
ALL = [("A", "1", 1, 2), ("A", "2", 2, None), ("B", "1", 1, None), ("ZED", "1", 1, None)]
WITHOUT_SECOND = [("A", "1", 1, None), *ALL[2:]]


@pytest.fixture
def loaded(local):
    local.item()
    local.deliver(FILES)
    return local


def cut(file):
    file.write_bytes(file.read_bytes()[:-4])


def lose(file):
    file.unlink()


def entries(box, text):
    journal = sorted(box.folder.glob(".lakefall/lake/journal/*"))
    return [file for file in journal if text in file.read_text()]


@pytest.mark.parametrize("harm", [cut, lose])
def test_verify_writes_the_journal_again_from_the_ledger(loaded, harm):
    loaded.lakefall.withdraw(SECOND)
    loaded.lakefall.pause("dw.item")
    for file in entries(loaded, "item")[:-1]:
        harm(file)
    assert loaded.lakefall.verify().ok
    lose_warehouse(loaded)
    lose_landing(loaded)
    assert loaded.lakefall.reload().ok
    assert loaded.versions() == WITHOUT_SECOND


def test_a_damaged_entry_that_no_ledger_has_read_is_named_and_can_be_given_up(loaded):
    loaded.lakefall.withdraw(SECOND)
    [entry] = entries(loaded, SECOND)
    cut(entry)
    lose_warehouse(loaded)
    lose_landing(loaded)
    with pytest.raises(Damaged, match=f"{entry.name} .* delete it"):
        loaded.lakefall.run()
    lose(entry)
    assert entry.name in loaded.lakefall.reload().differences[0]
    assert loaded.versions() == WITHOUT_SECOND
    assert loaded.lakefall.release(SECOND).ok
    assert loaded.versions() == ALL


@pytest.mark.parametrize("pattern", ["manifest.json", "read-*", "rows-*", "original"])
def test_a_restore_does_without_any_one_part_of_a_file(loaded, pattern):
    cut(kept(loaded, FIRST, pattern))
    lose_warehouse(loaded)
    lose_landing(loaded)
    assert loaded.lakefall.reload().ok
    assert loaded.versions() == ALL


def test_the_lost_manifest_of_a_purged_file_is_named_and_written_again(loaded):
    loaded.lakefall.purge("item", ["ZED"])
    lose_landing(loaded)
    lose(kept(loaded, FIRST, "manifest.json"))
    [difference] = loaded.lakefall.verify().differences
    assert difference.startswith(f"{FIRST}: its manifest")
    assert loaded.lakefall.reload("item").ok
    assert loaded.lakefall.verify().ok


def test_a_damaged_original_is_copied_again_from_landing_without_purged_keys(loaded):
    loaded.lakefall.purge("item", ["ZED"])
    cut(original := kept(loaded, FIRST, "original"))
    [difference] = loaded.lakefall.verify().differences
    assert re.match(f"{FIRST}: its original.* is damaged.*`lakefall reload item`", difference)
    assert loaded.lakefall.reload("item").ok
    assert original.read_text().split() == ["k,v", "A,1", "B,1"]
    assert loaded.lakefall.verify().ok


def test_a_file_that_has_lost_its_original_and_its_copy_stops_a_reload_until_withdrawn(loaded):
    lose_landing(loaded)
    cut(kept(loaded, SECOND, "original"))
    lose(kept(loaded, SECOND, "rows-*"))
    printed = loaded.command("reload", exit_code=1)
    assert loaded.versions() == ALL
    loaded.command(*re.search(r"`lakefall (withdraw [^`]*)`", printed)[1].split())
    assert loaded.versions() == WITHOUT_SECOND
    assert loaded.lakefall.verify().ok


def test_a_typed_copy_with_other_rows_is_made_again(loaded):
    kept(loaded, FIRST, "rows-*").write_bytes(kept(loaded, SECOND, "rows-*").read_bytes())
    report = loaded.lakefall.verify()
    assert report.differences == []
    assert report.warnings == [f"{FIRST}: its typed copy was lost, and made again"]


def test_a_backup_that_knows_a_typed_copy_from_before_a_purge_rebuilds_from_todays(loaded):
    put_back = back_up(loaded)
    loaded.lakefall.purge("item", ["ZED"])
    put_back()
    assert loaded.lakefall.reload().ok
    assert loaded.versions() == ALL[:-1]


class Crash(BaseException):
    pass


def crash_at(patched, number):
    """Stops the process just before that write to a folder."""
    writes, real = count(1), Folder._drafted

    def drafted(*arguments):
        if next(writes) == number:
            raise Crash
        return real(*arguments)

    patched.setattr(Folder, "_drafted", drafted)


@pytest.mark.parametrize("then_lost", [False, True])
def test_a_crash_between_any_two_writes_of_intake_loses_nothing(tmp_path, monkeypatch, then_lost):
    for number in count(1):
        box = Sandbox(tmp_path / str(number), {})
        box.item()
        try:
            with monkeypatch.context() as patched:
                crash_at(patched, number)
                box.deliver({SECOND: FILES[SECOND]})
            break
        except Crash:
            if then_lost:
                lose_warehouse(box)
        assert box.lakefall.run().ok
        assert box.versions() == [("A", "2", 2, None)]
        assert box.lakefall.verify().ok
    assert number > 6
