"""The tests of each table, and the procedure that runs them on the rows that stand."""

from collections.abc import Sequence
from dataclasses import dataclass

from lakefall.models.bound import Read
from lakefall.models.catalog import DATED
from lakefall.settings.shape import Check
from lakefall.sql.checks import Test, Tests
from lakefall.sql.models import Writer
from lakefall.sql.tables import Table, TableId


@dataclass(frozen=True)
class CheckWriter:
    writer: Writer

    def tests(self, table: Table, checks: Sequence[tuple[Check, Read | None]]) -> list[Test]:
        """Each check comes with the table that its relationship points at, if it has one."""
        write, source = (
            Tests(self.writer.dialect, table),
            self.writer.dated if table.kind in DATED else self.writer.latest,
        )
        tests = []
        for check, target in checks:
            if check.relationship and target:
                parent = self.writer.tables[TableId(target.pipeline, target.name)], source(target)
                tests.append(write.of_relationship(check.relationship, check.action, *parent))
            else:
                tests.append(write.of(check))
        # A fact's checks may set a row with a bad key aside, but a dimension's may not.
        if table.kind == "dimension":
            return write.of_key() + tests
        return tests + write.of_key() if table.kind == "fact" else tests

    def code(self, table: Table, tests: list[Test]) -> list[str]:
        """Checks the current rows of a table that no model's SELECT fills."""
        if not tests or table.kind not in ("entity", "view"):
            return []
        rows = self.writer.latest(Read(*table.id))
        return self.writer.procedure(table, "check", "check", tests=tests, rows=rows)
