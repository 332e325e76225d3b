"""What models read as `delta.<entity>`."""

from datetime import date, datetime

from lakefall.core.rows import Op
from lakefall.core.tables import Table
from lakefall.lake.workbench import quote
from lakefall.steps.run.observations import Observations, speaking
from lakefall.steps.session import Session


def delivered(session: Session, table: Table, since: date) -> str:
    """The SELECT of the rows delivered for each date from `since` on: each key's last word.

    A feed has a last word for each time, and gives its deletes too.
    """
    entity = session.project.entities[table.id.name]
    loaded = session.ledger.loads.since_day(table.id.pipeline, since)
    deliveries = speaking(entity, [each for each in loaded if each.entity == entity.name])
    if not deliveries:
        return f"SELECT {', '.join(['NULL'] * len(table.delta_columns))} WHERE false"
    seen = Observations(session, entity, deliveries)
    rows = seen.rows(deliveries)
    shares_a_date = len({each.day for each in deliveries}) < len(deliveries)
    if table.is_feed and any(map(seen.is_snapshot, deliveries)):
        # A snapshot deletes keys that any earlier file may have brought.
        every = session.ledger.loads.reaching(*table.id, datetime.min)
        known = Observations(session, entity, every).rows(every)
        seen.keep("delivered", f"SELECT DISTINCT {seen.keys} FROM ({known})")
        rows = seen.about("delivered", deliveries)
    elif table.keyed and shares_a_date and any(map(seen.is_snapshot, deliveries)):
        seen.keep("delivered", f"SELECT DISTINCT {seen.keys} FROM ({rows})")
        rows = seen.about("delivered", deliveries)
    rows = f"SELECT * FROM ({rows}) WHERE _op <> {Op.NOTHING}"
    if table.keyed:
        rows += f" QUALIFY {seen.last_word('_day', *['_time'] * bool(entity.effective_at))}"
    if table.is_feed:
        return f"SELECT {seen.columns}, _day, {_key_digest(table)}, _time, _op FROM ({rows})"
    return f"SELECT {seen.columns}, _day FROM ({rows}) WHERE _op = {Op.ROW}"


def _key_digest(table: Table) -> str:
    """One short text for a key of any columns, which only ever has to equal itself."""
    parts = (f"md5(CAST({quote(name)} AS VARCHAR))" for name in table.key)
    return f"md5({' || '.join(parts)})"
