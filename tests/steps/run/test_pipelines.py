"""When dates load: mandatory files, sync modes, triggers and deadlines."""

from datetime import date, datetime, timedelta

import pytest

from lakefall.core.clock import now
from lakefall.core.errors import Busy
from lakefall.operations.deadlines import check_deadlines
from lakefall.steps.run.pipeline import run_pipeline
from tests.dates import deliver, events, loaded
from tests.harness import ITEM, Sandbox, day

ENTITIES = {name: ITEM | {"path": f"{name}/{{date}}.csv"} for name in ("header", "detail")}
BOTH = {"mandatory": ["header", "detail"]}


def configure(box, files=None, **pipelines):
    box.configure(files, entities=ENTITIES, pipelines=pipelines)


def test_a_date_waits_for_its_mandatory_files_and_status_says_why(box):
    configure(box, sales=BOTH)
    box.put("header/2031-01-02.csv", "k,v\n2,x\n", at=datetime(2031, 1, 2, 6, 10))
    line = "sales 2031-01-02: waiting for detail (header arrived 06:10)"
    assert line in box.command("run")
    assert line in box.command("status")
    assert loaded(box, "sales.header") == []
    box.deliver({"detail/2031-01-02.csv": "k,v\n"})
    assert loaded(box, "sales.header") == [2]


def test_an_entity_feeds_pipelines_of_every_sync_mode(box):
    modes = {"pending": "pending_up_to_valid_date", "whole": "all_new_dates"}
    modes |= {"earliest": "first_new_date", "latest": "last_new_date", "idle": "ignored"}
    configure(box, **{name: BOTH | {"sync": mode} for name, mode in modes.items()})
    deliver(box, header=[1, 2, 3, 4, 5], detail=[1, 3, 4])
    expected = {
        "pending": [1, 2, 3, 4],
        "whole": [1, 3, 4],
        "earliest": [1],
        "latest": [4],
        "idle": [],
    }
    assert {name: loaded(box, f"{name}.header") for name in modes} == expected
    assert [run.pipeline for run in box.lakefall.run().runs] == ["earliest"]
    assert loaded(box, "earliest.header") == [1, 3]
    [second] = [
        asset for asset in box.lakefall.status().assets if asset.path == "header/2031-01-02.csv"
    ]
    assert (second.state, second.pipelines["pending"], second.pipelines["whole"]) == (
        "loaded",
        "loaded",
        "stored",
    )


def test_withdrawing_a_mandatory_file_unloads_what_loaded_because_of_it(box):
    configure(box, sales=BOTH)
    deliver(box, header=[1, 2, 3], detail=[1, 3])
    box.lakefall.withdraw("detail/2031-01-03.csv")
    assert loaded(box, "sales.header") == [1]
    assert box.states()["header/2031-01-02.csv"] == "stored"
    box.lakefall.release("detail/2031-01-03.csv")
    assert loaded(box, "sales.header") == [1, 2, 3]


def test_force_completes_a_date_and_the_ledger_records_it(box):
    configure(box, sales=BOTH)
    deliver(box, header=[1, 2])
    box.command("run", "sales", "--force", "2031-01-01")
    assert loaded(box, "sales.header") == [1]
    assert box.rows("SELECT action, target, detail FROM lakefall.decisions") == [
        ("force", "sales", "2031-01-01")
    ]


def test_a_pipeline_takes_only_the_dates_that_it_is_valid_for(local):
    configure(local, sales=BOTH | {"valid_from": date(2031, 1, 2), "valid_until": date(2031, 1, 3)})
    deliver(local, header=[1, 2, 3, 4], detail=[1, 2, 3, 4])
    assert loaded(local, "sales.header") == [2, 3]
    assert "sales does not take this date" in local.command("status")


def test_a_paused_pipeline_loads_nothing_new_but_obeys_a_withdrawal(box):
    configure(box, sales=BOTH)
    deliver(box, header=[1, 2], detail=[1, 2])
    box.command("pause", "sales")
    assert "paused" in deliver(box, header=[3], detail=[3]).waiting[0]
    box.lakefall.withdraw("header/2031-01-01.csv", wait=False)
    box.lakefall.run()
    assert loaded(box, "sales.header") == [2]
    box.command("resume", "sales")
    box.lakefall.run()
    assert loaded(box, "sales.header") == [2, 3]


def test_a_scheduled_pipeline_waits_for_a_tick_or_to_be_named(box):
    tick = now() - timedelta(hours=12)
    configure(box, sales=BOTH | {"trigger": {"schedule": f"0 {tick.hour} * * *"}})
    assert "waiting for its schedule" in deliver(box, header=[1], detail=[1]).waiting[0]
    assert loaded(box, "sales.header") == []
    box.execute(f"UPDATE lakefall.changes SET created_at = '{tick.date() - timedelta(days=1)}'")
    box.lakefall.run()
    deliver(box, header=[2], detail=[2])
    assert loaded(box, "sales.header") == [1]
    box.lakefall.run("sales")
    assert loaded(box, "sales.header") == [1, 2]


@pytest.mark.parametrize(("trigger", "after_one"), [("after_any", [(1,)]), ("after_all", [])])
def test_a_pipeline_runs_after_others_and_reads_their_tables(box, trigger, after_one):
    keys = "SELECT k FROM heads.header UNION ALL SELECT k FROM lines.detail"
    configure(
        box,
        {"models/total.sql": f"SELECT COUNT(*) AS n FROM ({keys}) AS u"},
        mart={"trigger": {trigger: ["heads", "lines"]}, "models": {"total": {"kind": "table"}}},
        heads={"mandatory": ["header"]},
        lines={"mandatory": ["detail"]},
    )
    deliver(box, header=[1])
    assert box.rows("SELECT n FROM mart.total") == after_one
    deliver(box, detail=[1])
    assert box.rows("SELECT n FROM mart.total") == [(2,)]
    box.lakefall.withdraw("detail/2031-01-01.csv")
    assert box.rows("SELECT n FROM mart.total") == [(1,)]


def test_a_missed_deadline_raises_one_event_that_names_what_is_missing(box):
    configure(
        box,
        sales=BOTH
        | {"expect_by": "06:30", "timezone": "Europe/Brussels", "valid_from": date(2031, 1, 1)},
    )
    deliver(box, header=[1, 2], detail=[1])
    for time in ("2031-01-02 05:29", "2031-01-02 05:31", "2031-01-02 09:00"):
        moment = datetime.fromisoformat(time)
        box.lakefall.attempt(lambda session, moment=moment: check_deadlines(session, moment))
        missed = [{"pipeline": "sales", "day": "2031-01-02", "missing": ["detail"]}]
        assert events(box, "DeadlineMissed") == (missed if moment.minute != 29 else [])


def test_grants_are_given_and_taken_back(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    configure(box, sales=BOTH | {"grants": {"analysts": ["*"], "clerks": ["header"]}})
    script = box.lakefall.prepare_sql()
    assert "GRANT SELECT ON [sales].[detail] TO [analysts]" in script
    assert "GRANT SELECT ON [sales].[header_current] TO [clerks]" in script
    assert "[detail] TO [clerks]" not in script
    box.lakefall.prepare()
    assert box.execute("SELECT DATABASE_PRINCIPAL_ID('clerks')") != [(None,)]
    configure(box, sales=BOTH | {"grants": {"analysts": ["*"]}})
    assert "REVOKE SELECT ON [sales].[header] FROM [clerks]" in box.lakefall.prepare_sql()
    assert box.lakefall.prepare().ok


def test_no_more_pipelines_run_at_once_than_max_parallel(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    box.configure(entities=ENTITIES, max_parallel=2)
    lakefall = box.lakefall
    lakefall.prepare()

    def take_a_turn():
        pipeline = lakefall.project.pipeline("dw.header")
        return lakefall.attempt(lambda session: run_pipeline(session, pipeline, wait=0))

    def others_running(session):
        with session.ledger.lock("place 2", 0):
            assert take_a_turn() == []
            with session.ledger.lock("place 1", 0), pytest.raises(Busy):
                take_a_turn()

    lakefall.attempt(others_running)


def test_a_requested_run_is_queued_once_and_completes_under_its_id(local):
    configure(local, sales=BOTH | {"trigger": {"schedule": "0 0 29 2 *"}})
    deliver(local, header=[1], detail=[1])
    queued = local.lakefall.request_run("sales")
    assert local.lakefall.request_run("sales").id == queued.id
    [run] = local.lakefall.run().runs
    assert (run.id, run.state, run.files, run.last_day) == (
        queued.id,
        "completed",
        2,
        day(1).date(),
    )
