"""`after_load`: the user's own SQL, in the load's transaction."""

from harness import ITEM, Sandbox

ENTITIES = {"header": ITEM | {"path": "header/{date}.csv"}}


def configure(box, files=None, **pipelines):
    box.configure(files, entities=ENTITIES, pipelines=pipelines)


def deliver(box, **days):
    """Each file holds one key: the number of its day."""
    files = {f"{name}/2031-01-0{n}.csv": f"k,v\n{n},x\n" for name in days for n in days[name]}
    return box.deliver(files)


def loaded(box, table):
    return [int(k) for (k,) in box.rows(f"SELECT k FROM {table} ORDER BY k")]


def events(box, kind):
    found = box.lakefall.attempt(lambda session: session.ledger.outbox.unpublished(100))
    return [event.data for event in found if event.kind == kind]


def test_after_load_runs_in_the_transaction_and_a_failure_rolls_the_date_back(box):
    script = "INSERT INTO sales.audit SELECT MAX(CAST(v AS int)) FROM sales.header"
    configure(
        box, {"audit.sql": script}, sales={"mandatory": ["header"], "after_load": "audit.sql"}
    )
    box.lakefall.prepare()
    box.execute("CREATE TABLE sales.audit (n int)")
    files = {"header/2031-01-01.csv": "k,v\n1,7\n", "header/2031-01-02.csv": "k,v\n2,seven\n"}
    [run] = box.deliver(files).runs
    assert run.state == "failed" and "after_load audit.sql failed" in run.error
    assert (loaded(box, "sales.header"), box.rows("SELECT n FROM sales.audit")) == ([1], [(7,)])
    assert "after_load audit.sql failed" in box.command("status")
    assert events(box, "RunFailed") == [
        {"run_id": run.id, "pipeline": "sales", "error": "WarehouseError"}
    ]
    assert box.deliver({"header/2031-01-02.csv": "k,v\n2,8\n"}).ok
    assert loaded(box, "sales.header") == [1, 2]


def test_after_load_calls_a_stored_procedure(tmp_path, tsql_env):
    box = Sandbox(tmp_path, tsql_env)
    configure(box, sales={"mandatory": ["header"], "after_load": "sales.count_up"})
    box.lakefall.prepare()
    box.execute("CREATE TABLE sales.audit (n int)")
    count = "INSERT INTO sales.audit SELECT COUNT(*) FROM sales.header"
    box.execute(f"CREATE PROCEDURE sales.count_up AS {count}")
    deliver(box, header=[1, 2])
    assert box.rows("SELECT n FROM sales.audit ORDER BY n") == [(1,), (2,)]
