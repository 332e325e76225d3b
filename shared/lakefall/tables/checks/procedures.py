"""The tests of each table: which rows each judges, and in what order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from lakefall.compiler.bound import Read
from lakefall.compiler.catalog import DATED
from lakefall.core.tables import Table, TableId
from lakefall.settings.shape import Check
from lakefall.tables.checks.conditions import Test, Tests
from lakefall.tables.models import Writer
from lakefall.tables.render import Fragments


def judges_table(table: Table, check: Check) -> bool:
    """Whether a check judges the rows that stand, rather than each result of a model's SELECT.

    A fact that grows date by date may be large, so its rows are tested as they come where a row
    alone decides. Such a failure lasts until a later date replaces the row, which is the same.
    """
    if check.action == "set_aside" or table.kind == "staging":
        return False
    grows = table.kind == "fact" and not table.is_whole
    return bool(check.unique or check.relationship) or not grows


@dataclass(frozen=True)
class CheckWriter:
    writer: Writer

    def tests(self, table: Table, checks: Sequence[tuple[Check, Read | None]]) -> list[Test]:
        """Each check comes with the table that its relationship points at, if it has one."""
        write, numbers, tests = Tests(self.writer.dialect, table), count(1), []
        for check, target in checks:
            of_table = judges_table(table, check)
            if check.relationship and target:
                parent = self.writer.tables[TableId(target.pipeline, target.name)]
                rows = self._parents(table, target, of_table)
                link = check.relationship
                test = write.of_relationship(link, check.action, parent, rows, next(numbers))
            else:
                test = write.of(check)
            staged_failure = table.kind == "staging" and check.action == "fail"
            leaves_out = check.action == "set_aside" or staged_failure
            tests.append(replace(test, of_table=of_table, leaves_out=leaves_out))
        if table.kind not in ("dimension", "fact"):
            return tests
        # A fact's checks may set a row with a bad key aside, but a dimension's may not.
        tests = write.of_key() + tests if table.kind == "dimension" else tests + write.of_key()
        uniques = [c.unique for c, _ in checks if c.unique and c.action == "set_aside"]
        return tests + write.of_taken_values(uniques)

    def _parents(self, table: Table, target: Read, of_table: bool) -> str | None:
        """None where a result is checked against itself."""
        if of_table:
            return self.writer.latest(target)
        if (target.pipeline, target.name) == table.id:
            return None
        return self.writer.dated(target) if table.kind in DATED else self.writer.latest(target)

    def code(self, table: Table, tests: list[Test]) -> list[str]:
        """The tests' working tables, and the procedure that checks the rows that stand."""
        code = [statement for test in tests if test.orphans for statement in test.orphans.create()]
        if standing := [test for test in tests if test.of_table]:
            rows = self.writer.latest(Read(*table.id))
            if table.kind == "dimension":
                sk = Fragments(self.writer.dialect, table).sk
                rows = f"(SELECT * FROM {rows} AS m WHERE m.{sk} <> -1)"
            code += self.writer.procedure(table, "check", "check", tests=standing, rows=rows)
        return code
