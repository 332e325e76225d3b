"""Rows that were set aside, or that broke a check.

What reading a file found has no `pipeline`. What a table's checks found has the `day` of the
model's result, or none if it is about the rows that stand.
"""

from collections.abc import Mapping, Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import astuple

from lakefall.core.assets import Asset
from lakefall.core.rows import Finding
from lakefall.core.tables import END_OF_TIME, FINDING_COLUMNS, TableId
from lakefall.db.port import Database, copy_rows, insert_rows
from lakefall.ledger.store import Store

NEVER_MENDED = END_OF_TIME.date()
# The columns of a table's findings, and conditions on them.
COLUMNS = ", ".join(column.name for column in FINDING_COLUMNS)
FAILS = f"fails_until = '{NEVER_MENDED}'"
DOES_NOT_FAIL = f"(fails_until IS NULL OR fails_until < '{NEVER_MENDED}')"
STANDING = "day IS NULL AND action <> 'set_aside'"
_OF_FILE = "pipeline IS NULL AND asset_id = ?"
_OF_FINDING = ("line", "action", "reason", "row_text", "row_count")


class Outdated(Struct):
    """Which of a table's findings a unit of work replaces, besides those that fail the run."""

    all: bool = False
    standing: bool = False
    harmless: bool = False
    # What the results from this date on found or mended.
    since: date | None = None

    @property
    def conditions(self) -> list[str]:
        chosen = {FAILS: True, STANDING: self.standing, DOES_NOT_FAIL: self.harmless}
        chosen |= {f"{day} >= '{self.since}'": True for day in ("day", "fails_until") if self.since}
        return ["1 = 1"] if self.all else [each for each, applies in chosen.items() if applies]

    def spares(self, day: date | None) -> bool:
        """Whether what was found in the result of this date still counts."""
        return day is not None and not self.all and (self.since is None or day < self.since)

    @property
    def remaining(self) -> str:
        return f"CASE WHEN {' OR '.join(self.conditions)} THEN 0 ELSE 1 END = 1"


class Findings(Store):
    table = "findings"

    def replace_for(self, asset: Asset, findings: Sequence[Finding]) -> None:
        self._delete(_OF_FILE, asset.id)
        rows = [(asset.entity, asset.id, asset.day, *astuple(each)) for each in findings]
        columns = f"source, asset_id, day, {', '.join(_OF_FINDING)}"
        insert_rows(self._database, f"lakefall.findings ({columns})", rows)

    def of(self, asset: Asset) -> list[Finding]:
        """What reading a file found, in the order of its lines."""
        rest = f"WHERE {_OF_FILE} ORDER BY line, action, reason"
        return [Finding(*row) for row in self._select(_OF_FINDING, rest, asset.id)]

    def firsts(self, assets: Sequence[Asset]) -> list[tuple[Asset, Finding]]:
        """Each file's first finding of each action, standing for all the rows of that action."""
        by_id = {asset.id: asset for asset in assets}
        rows = self._execute(
            "SELECT asset_id, line, action, reason, row_text, total FROM ("
            "SELECT asset_id, line, action, reason, row_text, "
            "SUM(row_count) OVER (PARTITION BY asset_id, action) AS total, "
            "ROW_NUMBER() OVER (PARTITION BY asset_id, action ORDER BY line, reason) AS n "
            "FROM lakefall.findings WHERE pipeline IS NULL AND asset_id IN (...)"
            ") AS f WHERE n = 1 ORDER BY asset_id, action",
            [*by_id],
        )
        return [
            (by_id[asset_id], Finding(line, action, reason, row, int(total)))
            for asset_id, line, action, reason, row, total in rows
        ]

    def last_failures(self, pipeline: str) -> dict[str, date]:
        """The latest `fails_until` of each of a pipeline's tables that has any."""
        where = "WHERE pipeline = ? AND fails_until IS NOT NULL GROUP BY source"
        return dict(self._select(["source", "MAX(fails_until)"], where, pipeline))

    def select(self, table: TableId, condition: str) -> str:
        return f"SELECT {COLUMNS} FROM lakefall.findings WHERE {self._own(table)} AND {condition}"

    def add_from(self, source: Database, select: str) -> None:
        """Adds the rows of a SELECT that gives the pipeline, the table's name and `COLUMNS`."""
        into = f"lakefall.findings (pipeline, source, {COLUMNS})"
        copy_rows(source, select, self._database, into)

    def remove(self, pipeline: str, outdated: Mapping[str, Outdated]) -> None:
        """Removes what is outdated of each of a pipeline's tables, given by name."""
        statements = (
            f"DELETE FROM lakefall.findings WHERE {self._own(TableId(pipeline, name))} AND {where}"
            for name, which in outdated.items()
            for where in which.conditions
        )
        self._execute(";\n".join(statements))

    def forget(self, table: TableId) -> None:
        self._delete(self._own(table))

    def _own(self, table: TableId) -> str:
        text = self._database.dialect.text
        return f"pipeline = {text(table.pipeline)} AND source = {text(table.name)}"
