"""What the merge needs for `history: append`, where each file's rows come and go whole."""

from collections.abc import Sequence
from datetime import datetime

from lakefall.core.assets import Delivery, in_order
from lakefall.core.rows import Op
from lakefall.core.tables import Table
from lakefall.readiness.plan import Step
from lakefall.steps.run.observations import Observations
from lakefall.steps.session import Session


def appended_changes(session: Session, table: Table, step: Step) -> str:
    gone = {part.id for delivery in step.removed for part in delivery.parts}
    again = step.added
    if gone and session.project.entities[table.id.name].complete_on:
        # Another marker may have found the same parts.
        loaded = session.ledger.loads.reaching(*table.id, datetime.min)
        again += tuple(each for each in loaded if any(part.id in gone for part in each.parts))
    selects = [appended_rows(session, table, again)] if again else []
    if gone:
        blanks = "NULL, " * (len(table.columns) + 1)
        selects.append(f"SELECT {blanks}{Op.NOTHING}, unnest({sorted(gone)})")
    return " UNION ALL ".join(selects)


def appended_rows(session: Session, table: Table, deliveries: Sequence[Delivery]) -> str:
    parts = {part.id: Delivery(part, (part,)) for each in deliveries for part in each.parts}
    files = sorted(parts.values(), key=in_order)
    seen = Observations(session, session.project.entities[table.id.name], files)
    rows = f"({seen.rows(files)}) WHERE _op = {Op.ROW}"
    return f"SELECT {seen.columns}, _time, _op, _asset_id FROM {rows}"
