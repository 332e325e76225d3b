"""Counts the rows that a run set aside or warned of, and words the warnings about them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from msgspec import Struct

from lakefall.core.assets import Asset
from lakefall.core.rows import Finding
from lakefall.core.tables import Name
from lakefall.ledger import Ledger
from lakefall.tables.checks.findings import Count
from lakefall.tables.unit import Unit

FILES_NAMED = 10
_OUTCOMES = {"set_aside": "set aside", "warn": "loaded all the same"}


class Tally(Struct, frozen=True):
    """A table that a run judges several times counts as it was last found."""

    files: Sequence[tuple[Asset, Finding]] = ()
    tables: Mapping[Name, Sequence[Count]] = {}
    # The path of each file that a count names.
    paths: Mapping[int, str] = {}

    def after(self, ledger: Ledger, unit: Unit) -> "Tally":
        """With the files that a unit loaded, and with what its checks found."""
        tables, found = dict(self.tables), unit.findings.counts
        for table in (each for each in unit.tables if each.id.name in found):
            outdated = unit.findings.outdated[table.id.name]
            earlier = [c for c in tables.get(table.name, ()) if outdated.spares(c.day)]
            tables[table.name] = earlier + [c for c in found[table.id.name] if c.action != "fail"]
        ids = {count.asset_id for counts in found.values() for count in counts if count.asset_id}
        parts = [part for delivery in unit.loaded.added for part in delivery.parts]
        files = [*self.files, *ledger.findings.firsts(parts)]
        return Tally(files, tables, {**self.paths, **ledger.assets.paths(ids)})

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
                of_check = [c for c in counts if (c.action, c.reason) == check]
                yield from _about(name, of_check, self.paths)


def _about(table: Name, counts: Sequence[Count], paths: Mapping[int, str]) -> Iterator[str]:
    """The warnings of one check. An entity's rows have files, and a model's may have dates."""
    check, action = f"{table}: {counts[0].reason}", counts[0].action
    named = sorted({paths[c.asset_id] for c in counts if c.asset_id})[-FILES_NAMED:]
    for path in named:
        rows = sum(c.rows for c in counts if c.asset_id and paths[c.asset_id] == path)
        yield f"{path}: {check}: {_fate(rows, action)}"
    if rest := [c for c in counts if not c.asset_id or paths[c.asset_id] not in named]:
        days = sorted(count.day for count in rest if count.day)
        where = f", from {len(rest):,} more file(s)" if named else ""
        where += f", on {span(days)}" if days else ""
        yield f"{check}: {_fate(sum(count.rows for count in rest), action)}{where}"


def _fate(rows: int, action: str) -> str:
    return f"{rows:,} row(s) {_OUTCOMES[action]}"


def span(days: Sequence[date]) -> str:
    """The first and last of some dates in order."""
    return " to ".join(map(str, dict.fromkeys((days[0], days[-1]))))
