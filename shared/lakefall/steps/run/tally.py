"""Counts the rows that a run set aside or warned of, and words the warnings about them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from lakefall.core.assets import Asset, Delivery
from lakefall.core.rows import Finding
from lakefall.core.tables import Name, Table, TableId
from lakefall.ledger.findings import Count, Findings

FILES_NAMED = 10
_OUTCOMES = {"set_aside": "set aside", "warn": "loaded all the same"}


@dataclass(frozen=True)
class Tally:
    """A table that a run judges several times counts as it was last found."""

    files: Sequence[tuple[Asset, Finding]] = ()
    tables: Mapping[Name, Sequence[Count]] = field(default_factory=dict)

    def after(
        self,
        findings: Findings,
        loaded: Sequence[Delivery],
        tables: Sequence[Table],
        judged: Mapping[TableId, date],
    ) -> "Tally":
        """With these files, and with what each of `judged` was found to hold from its date on."""
        counts = dict(self.tables)
        for table in tables:
            if since := judged.get(table.id):
                earlier = [c for c in counts.get(table.name, ()) if c.day and c.day < since]
                counts[table.name] = earlier + findings.counts(table.id, since)
        parts = [part for delivery in loaded for part in delivery.parts]
        return Tally([*self.files, *findings.firsts(parts)], counts)

    def rows(self, action: str) -> int:
        found: list[Finding | Count] = [finding for _, finding in self.files]
        found += [count for counts in self.tables.values() for count in counts]
        return sum(each.rows for each in found if each.action == action)

    def warnings(self) -> Iterator[str]:
        for asset, first in self.files:
            where = f"the first is line {first.line}" if first.rows > 1 else f"line {first.line}"
            yield f"{asset.path}: {_fate(first.rows, first.action)}; {where}: {first.reason}"
        for name, counts in self.tables.items():
            for check in sorted({(count.action, count.reason) for count in counts}):
                yield from _about(name, [c for c in counts if (c.action, c.reason) == check])


def _about(table: Name, counts: Sequence[Count]) -> Iterator[str]:
    """The warnings of one check. An entity's rows have files, and a model's may have dates."""
    check, action = f"{table}: {counts[0].reason}", counts[0].action
    named = sorted((c for c in counts if c.path), key=lambda c: c.path or "")[-FILES_NAMED:]
    for count in named:
        yield f"{count.path}: {check}: {_fate(count.rows, action)}"
    if rest := [count for count in counts if count not in named]:
        days = sorted(count.day for count in rest if count.day)
        where = f", from {len(rest):,} more file(s)" if named else ""
        where += f", on {span(days)}" if days else ""
        yield f"{check}: {_fate(sum(count.rows for count in rest), action)}{where}"


def _fate(rows: int, action: str) -> str:
    return f"{rows:,} row(s) {_OUTCOMES[action]}"


def span(days: Sequence[date]) -> str:
    """The first and last of some dates in order."""
    return " to ".join(map(str, dict.fromkeys((days[0], days[-1]))))
