"""The procedures that build models and run checks, and what each name in a model reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lakefall.models.bound import BoundModel, Read
from lakefall.models.catalog import INLINED
from lakefall.settings.types import DATE, INT, TIMESTAMP, Column
from lakefall.sql.checks import Test
from lakefall.sql.dialect import Dialect
from lakefall.sql.objects import merge_code
from lakefall.sql.render import Fragments, render
from lakefall.sql.tables import Table, TableId


@dataclass(frozen=True)
class Writer:
    dialect: Dialect
    tables: Mapping[TableId, Table]

    def latest(self, read: Read) -> str:
        """What a name holds on the latest data."""
        table = self.tables[TableId(read.pipeline, read.name)]
        f = Fragments(self.dialect, table)
        if read.view == "history" or not table.keeps_versions:
            return f.name
        return f"(SELECT * FROM {f.name} WHERE {f.is_current} = 1)"

    def dated(self, read: Read) -> str:
        """What a name holds at the end of the date `@day`."""
        table = self.tables[TableId(read.pipeline, read.name)]
        if read.view == "history" or table.kind in INLINED:
            return self.latest(read)
        past = Fragments(self.dialect, table.past if table.has_past else table)
        return f"({render('models/read', self.dialect, table, view=read.view, past=past)})"

    def model_code(self, table: Table, model: BoundModel, tests: list[Test]) -> list[str]:
        d = self.dialect
        source = self.latest if table.kind in ("view", "table") else self.dated
        select = model.select(d.name, source)
        result = (*table.columns, Column("_op", INT))
        values: dict[str, Any] = {
            "select": select,
            "result": result,
            "deletes": model.deletes,
            "tests": tests,
        }
        if table.kind == "view":
            view = f"CREATE VIEW {d.table(table.name)} AS\n{select.ctes}\n{select.body};"
            return [view]
        if table.kind == "table":
            return self.procedure(table, "build", "evaluate", **values)
        if table.kind == "staging":
            evaluate = self.procedure(table, "evaluate", "evaluate", dated=True, **values)
            return [*evaluate, *self.procedure(table, "empty", "empty")]
        values |= {"past": Fragments(d, table.past), "lends_keys": self._lends_keys(table)}
        return [
            *merge_code(d, table),
            *self.procedure(table, "rewind", "rewind", dated=True, **values),
            *self.procedure(table, "evaluate", "evaluate", dated=True, **values),
            *self.procedure(table, "publish", "publish", dated=True, **values),
            *self._lookups(table, **values),
        ]

    def _lends_keys(self, table: Table) -> bool:
        """Whether a fact or dimension may hold keys of this table that change after their date.

        Those are a fact's foreign keys, and the `_sk` of a dimension that keeps no versions.
        """
        unstable = table.foreign_keys if table.kind == "fact" else not table.keeps_versions
        readers = (each for each in self.tables.values() if each.kind in ("dimension", "fact"))
        return bool(unstable) and any(table.id in reader.inputs for reader in readers)

    def _lookups(self, fact: Table, **values: Any) -> list[str]:
        keys = [
            (key, Fragments(self.dialect, self.tables[key.target])) for key in fact.foreign_keys
        ]
        scopes = {"look_up": ("facts", keys), "look_up_all": ("all", keys)} if keys else {}
        for number, key in enumerate(keys, 1):
            if key[0].target.pipeline == fact.id.pipeline:
                scopes[f"look_up_{number}"] = ("members", [key])
        code = []
        for role, (scope, chosen) in scopes.items():
            code += self.procedure(fact, role, "look_up", keys=chosen, scope=scope, **values)
        return code

    def procedure(
        self, table: Table, role: str, template: str, dated: bool = False, **values: Any
    ) -> list[str]:
        day = self.dialect.parameter("day") if dated else "NULL"
        start = f"CAST({day} AS {self.dialect.type(TIMESTAMP)})"
        body = render(f"models/{template}", self.dialect, table, day=day, start=start, **values)
        return self.dialect.create_procedure(table.work(role), {"day": DATE} if dated else {}, body)
