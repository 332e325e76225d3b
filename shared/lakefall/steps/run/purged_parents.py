"""Lets a reference to a purged key pass its relationship check."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import product

from lakefall.compiler.bound import Read
from lakefall.compiler.names import find
from lakefall.core.columns import Column
from lakefall.core.tables import Name, Table
from lakefall.db.port import Row, batches, marks
from lakefall.lake.purged import Purged, Purges
from lakefall.lake.workbench import literal, sql_type
from lakefall.settings.shape import Relationship
from lakefall.steps.session import Session
from lakefall.tables.checks.orphans import State, orphans_table

# Given a reference's values, what each entity's column may have held, by entity and column.
Tracer = Callable[[Row], dict[tuple[str, str], set[str]]]
# A cast to the first kinds rounds. In the second type, that shows.
_FINER = {"int": "DOUBLE", "decimal": "DOUBLE", "date": "TIMESTAMP"}


@dataclass(frozen=True)
class _Question:
    """A check's working table, and what is needed to answer it."""

    name: Name
    columns: list[Column]
    purges: dict[str, Purges]
    trace: Tracer


@dataclass
class PurgedParents:
    """Remembers what it has looked up, so make one for each run."""

    session: Session
    _purges: dict[Read, dict[str, Purges]] = field(default_factory=dict)
    _tracers: dict[tuple[Read, tuple[str, ...]], Tracer] = field(default_factory=dict)

    @contextmanager
    def calls(self, table: Table, links: Sequence[Relationship]) -> Iterator[Callable[..., None]]:
        """Gives the way to call the procedures that hold the table's relationship checks."""
        warehouse, questions = self.session.engine, []
        for number, link in enumerate(links, 1):
            name, columns = orphans_table(table, number, link)
            warehouse.empty(name, columns)
            target = find(self.session.project, table.id.pipeline, link.to)
            if purges := self._purges_behind(target):
                work = warehouse.dialect.work(name)
                warehouse.execute(f"INSERT INTO {work} (_state) VALUES ({State.PURGES_EXIST:d})")
                trace = self._tracer(target, tuple(link.match.values()))
                questions.append(_Question(name, columns, purges, trace))

        def call(role: str, **arguments: date) -> None:
            warehouse.call(table.work(role), **arguments)
            while sum(map(self._answer, questions)):
                warehouse.call(table.work(role), **arguments)

        yield call
        for question in questions:
            warehouse.empty(question.name, question.columns)

    def _purges_behind(self, target: Read) -> dict[str, Purges]:
        if target not in self._purges:
            ledger, entities = self.session.ledger, self.session.project.entities
            tables = (t for t in ledger.tables.of(target.pipeline) if t.id.name == target.name)
            names = {root.name for table in tables for root in table.roots}
            found = {name: ledger.decisions.purged(entities[name]) for name in names}
            self._purges[target] = {name: purges for name, purges in found.items() if purges}
        return self._purges[target]

    def _tracer(self, target: Read, columns: tuple[str, ...]) -> Tracer:
        if (target, columns) not in self._tracers:
            self._tracers[target, columns] = _tracer(self.session, target, columns)
        return self._tracers[target, columns]

    def _answer(self, question: _Question) -> int:
        """Returns how many references were asked about."""
        warehouse = self.session.engine
        work = warehouse.dialect.work(question.name)
        names = ", ".join(warehouse.dialect.quote(each.name) for each in question.columns[:-1])
        waiting = f"WHERE _state = {State.ASKED:d}"
        asked = warehouse.execute(f"SELECT {names} FROM {work} {waiting}")
        if asked:
            warehouse.execute(f"UPDATE {work} SET _state = {State.ANSWERED:d} {waiting}")
        for row in self._purged_among(asked, question):
            values = f"{marks(row)}, {State.PURGED:d}"
            warehouse.execute(f"INSERT INTO {work} ({names}, _state) VALUES ({values})", *row)
        return len(asked)

    def _purged_among(self, references: Sequence[Row], question: _Question) -> list[Row]:
        traced = [question.trace(row) for row in references]
        found: set[int] = set()
        for entity, purges in question.purges.items():
            for purged in purges:
                keys = [
                    (index, *key)
                    for index, texts in enumerate(traced)
                    for key in product(*(texts.get((entity, c.name), ()) for c in purged.key))
                ]
                for batch in batches(keys):
                    rows = self.session.workbench.rows(_select_purged(purged, batch))
                    found.update(index for (index,) in rows)
        return [references[index] for index in sorted(found)]


def _tracer(session: Session, target: Read, columns: Sequence[str]) -> Tracer:
    if target.name not in session.project.pipelines[target.pipeline].models:
        return lambda row: {(target.name, c): {str(v)} for c, v in zip(columns, row, strict=True)}
    from lakefall.compiler.key_forms import forms_of, take_apart

    forms = [forms_of(session.project, target, column) for column in columns]

    def trace(row: Row) -> dict[tuple[str, str], set[str]]:
        texts: dict[tuple[str, str], set[str]] = {}
        for value, options in zip(row, forms, strict=True):
            ways = (way for form in options for way in take_apart(form, str(value).strip(" ")))
            for piece, text in (each for way in ways for each in way):
                texts.setdefault((piece.entity, piece.column), set()).update(piece.originals(text))
        return texts

    return trace


def _select_purged(purged: Purged, keys: Sequence[Row]) -> str:
    """The workbench's SELECT of the numbers of those keys, each a number and texts, that went."""
    rows = ", ".join(f"({number}, {', '.join(map(literal, texts))})" for number, *texts in keys)
    names = [f"c{index}" for index in range(len(purged.key))]
    typed, exact = [], []
    for name, column in zip(names, purged.key, strict=True):
        typed.append(f"TRY_CAST(trim({name}, ' ') AS {sql_type(column.type)})")
        if finer := _FINER.get(column.type.kind):
            exact.append(f"TRY_CAST({name} AS {finer}) = CAST({typed[-1]}::VARCHAR AS {finer})")
    where = " AND ".join([purged.includes(typed), *exact])
    return f"SELECT n FROM (VALUES {rows}) AS k(n, {', '.join(names)}) WHERE {where}"
