"""Whether a pipeline's tables pass their checks, as they stand in the open transaction."""

from collections.abc import Sequence

import msgspec

from lakefall.core.tables import Table, TableId
from lakefall.steps.session import Session

ROWS_NAMED = 5


def passes(session: Session, tables: Sequence[Table]) -> bool:
    """`tables` are of one pipeline."""
    names = {table.id.name for table in tables if table.checked}
    found = session.ledger.findings.failures(tables[0].id.pipeline) if names else ()
    return not any(failure.source in names for failure in found)


def failed_checks(session: Session, tables: Sequence[Table]) -> str:
    """Every check that fails, with its count and some of its rows."""
    findings, lines = session.ledger.findings, []
    failures = findings.failures(tables[0].id.pipeline)
    for table in tables:
        for _, reason, day, rows in (each for each in failures if each.source == table.id.name):
            since = f", the first in its result for {day}" if day else ""
            lines.append(f"{table.name} failed a check: {reason}: {rows:,} row(s){since}")
            named = findings.failing_rows(table.id, reason, ROWS_NAMED)
            lines += [f"  {reason}: {row}" for row in named]
    return "\n".join(lines)


class Judged:
    """Which code each table was last judged by. A new check must see the rows already loaded."""

    def __init__(self, session: Session, pipeline: str, tables: Sequence[Table]) -> None:
        self._ledger, self._pipeline = session.ledger, pipeline
        self._name = f"judged {pipeline}"
        self._now = {t.id.name: t.code for t in tables if t.checked or t.kind == "staging"}
        stored = self._ledger.state.get(self._name) or "{}"
        self._before = msgspec.json.decode(stored, type=dict[str, str])

    @property
    def stale(self) -> set[str]:
        return {name for name, code in self._now.items() if self._before.get(name) != code}

    def note(self) -> None:
        """Call it in the transaction that judges the stale tables."""
        if self._now != self._before:
            for name in self._before.keys() - self._now.keys():
                self._ledger.findings.forget(TableId(self._pipeline, name))
            self._ledger.state.set(self._name, msgspec.json.encode(self._now).decode())
