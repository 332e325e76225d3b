"""The procedures that build models and run checks, and what each name in a model reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from lakefall.compiler.bound import BoundModel, Read
from lakefall.compiler.catalog import INLINED
from lakefall.core.columns import DATE, INT, TIMESTAMP, Column
from lakefall.core.tables import CHANGE_ORDER, Table, TableId
from lakefall.db.dialect import Dialect
from lakefall.tables.checks.conditions import Test
from lakefall.tables.objects import merge_code
from lakefall.tables.render import Fragments, render


@dataclass(frozen=True)
class Writer:
    dialect: Dialect
    tables: Mapping[TableId, Table]

    def latest(self, read: Read) -> str:
        """What a name holds on the latest data."""
        table = self.tables[TableId(read.pipeline, read.name)]
        f = Fragments(self.dialect, table)
        if read.view in ("history", "versions") or not table.keeps_versions:
            return f.name
        return f"(SELECT * FROM {f.name} WHERE {f.is_current} = 1)"

    def dated(self, read: Read) -> str:
        """What a name holds at the end of the date `@day`."""
        table = self.tables[TableId(read.pipeline, read.name)]
        if read.view == "history" or table.kind in INLINED:
            return self.latest(read)
        past = Fragments(self.dialect, table.past if table.has_past else table)
        return f"({render('models/read', self.dialect, table, view=read.view, past=past)})"

    def _seen_by(self, reader: Table, read: Read) -> str:
        """As `dated`. Which versions a join on `_sk` sees depends on the facts behind `reader`."""
        if read.view != "versions":
            return self.dated(read)
        d, table = self.dialect, self.tables[TableId(read.pipeline, read.name)]
        behind = set(reader.inputs)
        for each in reversed(self._with_past):
            behind.update(each.inputs if each.id in behind else ())
        pointers = [
            (fact.past.name, key.column)
            for fact in self._with_past
            for key in fact.foreign_keys
            if fact.id in behind and fact.past_keys and key.target == table.id
        ]
        past = Fragments(d, table.past)
        return f"({render('models/read_versions', d, table, past=past, pointers=pointers)})"

    def model_code(self, table: Table, model: BoundModel, tests: list[Test]) -> list[str]:
        d = self.dialect
        source = self.latest if table.kind in ("view", "table") else partial(self._seen_by, table)
        select = model.select(d.lowering, source)
        changes = (*table.change_columns, CHANGE_ORDER) if table.feeds else ()
        values: dict[str, Any] = {
            "select": select,
            "result": (*table.columns, Column("_op", INT), *changes),
            "changes": changes,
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
        values["lends_versions"] = any(table.id in each.joins_versions for each in self._with_past)
        return [
            *merge_code(d, table),
            *self.procedure(table, "rewind", "rewind", dated=True, **values),
            *self.procedure(table, "evaluate", "evaluate", dated=True, **values),
            *self.procedure(table, "publish", "publish", dated=True, **values),
            *self._lookups(table, **values),
        ]

    def _lends_keys(self, table: Table) -> bool:
        """Whether a fact or dimension may hold an `_sk` of this table that changes after its date,
        as that of a dimension which keeps no versions does."""
        unstable = table.kind == "dimension" and not table.keeps_versions
        return unstable and any(table.id in reader.inputs for reader in self._with_past)

    @property
    def _with_past(self) -> list[Table]:
        return [each for each in self.tables.values() if each.kind in ("dimension", "fact")]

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
