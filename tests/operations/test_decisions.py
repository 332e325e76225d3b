"""Withdraw, release, reject and force do what they say, and each can be undone."""

from datetime import date

import pytest

from lakefall import UsageError
from tests.harness import ITEM, day

PATH = "item/2031-01-01.csv"
PAIR = {name: ITEM | {"path": f"{name}/{{date}}.csv"} for name in ("head", "line")}
ROW = "k,v\nA,x\n"


def snapshot(keys, value="x"):
    return "k,v\n" + "".join(f"{key},{value}\n" for key in range(keys))


def current(box):
    return box.rows("SELECT v, COUNT(*) FROM dw.item_current GROUP BY v")


def states(box):
    return [asset.state for asset in box.lakefall.status().assets]


def test_withdraw_and_release_leave_a_held_resend_held_and_reject_drops_it_alone(box):
    box.item(load="full")
    box.deliver({PATH: snapshot(30)})
    box.deliver({PATH: snapshot(1, "cut off")})
    box.command("withdraw", PATH)
    assert current(box) == []
    assert "held: " in box.command("release", PATH)
    assert (current(box), states(box)) == ([("x", 30)], ["loaded", "held"])
    box.command("reject", PATH)
    assert (current(box), states(box)) == ([("x", 30)], ["loaded", "withdrawn"])
    assert "is not held" in box.command("reject", PATH, exit_code=2)


def test_release_undoes_the_last_withdrawal_and_no_earlier_rejection(local):
    local.item(load="full")
    local.deliver({PATH: snapshot(30)})
    local.deliver({PATH: snapshot(1, "cut off")})
    for command in ("reject", "withdraw", "release"):
        local.command(command, PATH)
    assert (current(local), states(local)) == ([("x", 30)], ["loaded", "withdrawn"])
    local.command("release", PATH)
    assert states(local) == ["loaded", "held"]
    local.command("release", PATH)
    assert current(local) == [("cut off", 1)]


def test_a_snapshot_that_was_released_is_not_held_again_after_a_withdrawal(local):
    local.item(load="full")
    local.deliver({PATH: snapshot(30), "item/2031-01-02.csv": snapshot(1)})
    for command in ("release", "withdraw", "release"):
        local.command(command, "item/2031-01-02.csv")
    assert current(local) == [("x", 1)]


@pytest.mark.parametrize("paused", [False, True])
def test_a_correction_is_taken_back_so_that_its_predecessor_returns(local, paused):
    local.item()
    for value in ("first", "second", "third"):
        local.deliver({PATH: f"k,v\nA,{value}\n"})
    if paused:
        local.command("pause", "dw.item")
    for returns in ("second", "first"):
        local.command("withdraw", PATH, "--correction")
        assert current(local) == [(returns, 1)]
    assert "no correction in force" in local.command("withdraw", PATH, "--correction", exit_code=2)
    local.command("release", PATH)
    assert current(local) == [("second", 1)]


def test_a_delivery_that_is_named_goes_from_every_entity_that_it_feeds(local):
    local.configure(entities=dict.fromkeys(("item", "twin"), ITEM | {"path": "item.csv"}))
    for number in (1, 2, 3):
        local.put("item.csv", f"k,v\nA,{number}\n", at=day(number))
        local.lakefall.run()
    second = next(each for each in local.lakefall.status().assets if each.date == day(2).date())
    local.command("withdraw", "item.csv", "--delivery", str(second.id))
    assert local.versions() == local.versions("dw.twin") == [("A", "1", 1, 3), ("A", "3", 3, None)]


@pytest.mark.parametrize("folder", ["item/2031-01-01", "item"])
def test_a_touched_marker_does_not_bring_a_withdrawn_set_back(local, folder):
    local.item(path=f"{folder.replace('2031-01-01', '{date}')}/*.csv", complete_on="_SUCCESS")

    def mark(number):
        local.put(f"{folder}/_SUCCESS", "", at=day(number))
        local.lakefall.run()
        return current(local)

    local.put(f"{folder}/a.csv", ROW, at=day(1))
    assert mark(1) == [("x", 1)]
    local.command("withdraw", f"{folder}/a.csv")
    assert mark(2) == []
    local.put(f"{folder}/a.csv", "k,v\nA,y\n", at=day(3))
    assert mark(3) == [("y", 1)]


def test_a_forced_date_counts_once_there_is_a_file_that_late_and_can_be_undone(box):
    box.configure(entities=PAIR, pipelines={"p": {"mandatory": ["head", "line"]}})
    box.command("run", "p", "--force", "2031-01-02")
    box.deliver({"head/2031-01-01.csv": ROW})
    assert box.versions("p.head") == []
    assert "p: forced to count as complete: 2031-01-02" in box.command("status")
    box.deliver({"head/2031-01-03.csv": "k,v\nA,y\n"})
    assert box.versions("p.head") == [("A", "x", 1, None)]

    box.command("unforce", "p", "2031-01-02")
    assert (box.versions("p.head"), "forced" in box.command("status")) == ([], False)
    with pytest.raises(UsageError, match="is not forced"):
        box.lakefall.unforce("p", day(2).date())


def test_a_decision_in_a_paused_pipeline_loads_nothing_that_came_meanwhile(local):
    local.item()
    local.deliver({PATH: ROW, "item/2031-01-02.csv": "k,v\nB,x\n"})
    local.command("pause", "dw.item")
    local.deliver({PATH: "k,v\nA,corrected\n", "item/2031-01-03.csv": "k,v\nC,x\n"})
    local.command("withdraw", "item/2031-01-02.csv")
    assert local.versions() == [("A", "x", 1, None)]


@pytest.mark.parametrize(
    "command",
    [
        ["pause", "nope"],
        ["resume", "nope"],
        ["unforce", "nope", "2031-01-01"],
        ["run", "nope"],
        ["run", "--force", "2030-01-01"],
        ["reload", "nope"],
        ["purge", "nope", "A", "--yes"],
    ],
    ids=" ".join,
)
def test_a_command_that_the_settings_refute_makes_no_warehouse(local, command):
    pipeline = {"mandatory": ["item"], "valid_from": date(2031, 1, 1)}
    local.configure(entities={"item": ITEM}, pipelines={"p": pipeline})
    local.command(*command, exit_code=2)
    assert not (local.folder / ".lakefall").exists()


def test_a_request_that_the_settings_refute_makes_no_warehouse(local):
    pipeline = {"mandatory": ["item"], "valid_from": date(2031, 1, 1)}
    local.configure(entities={"item": ITEM}, pipelines={"p": pipeline})
    with pytest.raises(UsageError, match="unknown pipeline"):
        local.lakefall.request_run("nope")
    with pytest.raises(UsageError, match="has no date 2030-01-01"):
        local.lakefall.request_run("p", force=date(2030, 1, 1))
    with pytest.raises(UsageError, match="unknown table"):
        local.lakefall.request_reload("nope")
    assert not (local.folder / ".lakefall").exists()
