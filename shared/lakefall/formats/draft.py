"""A file's shaped rows, and the rules that take more than one row at a time to apply."""

from dataclasses import replace
from functools import cached_property

from lakefall.core.rows import Finding, Op
from lakefall.formats import footer, limits, values
from lakefall.formats.original import Original
from lakefall.formats.row_checks import RowCheck, row_checks
from lakefall.formats.scratch import Scratch, parquet
from lakefall.formats.shaping import identity
from lakefall.formats.source import Irregular, Source
from lakefall.formats.sql import KEYLESS, LINE, PROBLEM, ROW, TOTAL, first_of, names
from lakefall.formats.tally import erased_rows
from lakefall.lake.workbench import quote, sql_type
from lakefall.settings.project import Entity, share

_WARNINGS_PER_CHECK = 100
_NAMED_ROWS = 5
# Repeats are sought among this many keys at a time, to keep memory flat.
_KEYS_AT_ONCE = 6_000_000


class Draft:
    """The rows at `path` are those of `Shaper.rows`, from the quick or the `careful` pass."""

    def __init__(
        self,
        entity: Entity,
        original: Original,
        source: Source,
        scratch: Scratch,
        path: str,
        careful: bool,
    ) -> None:
        self._entity, self._source, self._scratch = entity, source, scratch
        self._original = replace(original, sheets=source.sheets)
        self._path, self._careful = path, careful
        self._bench = scratch.bench
        self._all = parquet(scratch.location(path))
        self._good = f"(FROM {self._all} WHERE {PROBLEM} IS NULL)" if careful else self._all
        self._identity = names(identity(entity))
        self._columns = names(output.name for output in entity.outputs)

    def finish(self) -> tuple[str, list[Finding]]:
        """The path of the typed copy, and the findings; or the file's refusal."""
        findings = self._bad_rows() if self._careful else []
        if self._careful:
            self._refuse_totals()
        if self._repeats:
            self._refuse_conflicts()
        rows = f"(FROM {self._good} WHERE _op = {Op.ROW:d})"
        checks = row_checks(self._entity, rows)
        if not self._careful:
            broken = " OR ".join(check.broken for check in checks)
            if checks and self._bench.rows(f"SELECT 1 FROM {rows} WHERE {broken} LIMIT 1"):
                raise Irregular
            return self._export(self._good) if self._repeats else self._path, []
        self._refuse_failures(rows, [check for check in checks if check.action == "fail"])
        findings += self._findings(rows, checks)
        findings.sort(key=lambda each: each.line)
        return self._without_set_aside(checks), list(map(self._in_its_sheet, findings))

    def _in_its_sheet(self, finding: Finding) -> Finding:
        sheet, line = self._original.locate(finding.line)
        reason = f"sheet {sheet!r}: {finding.reason}" if sheet else finding.reason
        return replace(finding, line=line, reason=reason)

    @cached_property
    def _count(self) -> int:
        return int(self._bench.rows(f"SELECT count(*) FROM {self._all}")[0][0])

    def _bad_rows(self) -> list[Finding]:
        bad = f"FROM {self._all} WHERE {PROBLEM} IS NOT NULL"
        count = self._bench.rows(f"SELECT count(*) {bad}")[0][0]
        if not count:
            return []
        setting, total = self._entity.bad_rows, self._count + erased_rows(self._original)
        if count <= round(share(setting) * total, 6):
            if self._entity.load == "full" or self._source.snapshot:
                self._refuse_keyless(bad)
            return self._set_aside(f"SELECT {LINE}, {PROBLEM}, {ROW} {bad}")
        line, problem = self._bench.rows(f"SELECT {LINE}, {PROBLEM} {bad} ORDER BY 1 LIMIT 1")[0]
        if share(setting):
            problem += f". {count} of {total} rows are bad, and `bad_rows` allows {setting}"
        else:
            problem += ". To set such rows aside, set `bad_rows`"
        raise self._original.refusal(problem + self._about_footer(line), line)

    def _refuse_keyless(self, bad: str) -> None:
        """A snapshot ends the keys that it lacks, and would end such a row's by mistake."""
        query = f"SELECT {LINE}, {PROBLEM} {bad} AND {KEYLESS} ORDER BY 1 LIMIT 1"
        for line, problem in self._bench.rows(query):
            raise self._original.refusal(
                f"{problem}. `bad_rows` cannot set a snapshot's row aside unless its key can be "
                f"read, as that key would end; deliver the file again, mended"
                + self._about_footer(line),
                line,
            )

    def _about_footer(self, line: int) -> str:
        """Advice on a bad row, if it is labelled as a total or no good row follows it."""
        labelled = f"FROM {self._all} WHERE {LINE} = {line} AND {TOTAL}"
        later = f"FROM {self._good} WHERE {LINE} > {line} AND NOT {TOTAL} LIMIT 1"
        if self._source.label and (self._bench.rows(labelled) or not self._bench.rows(later)):
            return f". If it is a total or a trailer, {footer.ADVICE}"
        return ""

    def _refuse_totals(self) -> None:
        query = f"SELECT {LINE} FROM {self._good} WHERE {TOTAL} ORDER BY 1 LIMIT 1"
        for (line,) in self._bench.rows(query):
            raise self._original.refusal(
                f"the row looks like a total. If it ends the file, {footer.ADVICE}, such as "
                "'Total,.*'; elsewhere, drop it with `transform.where`. "
                "If it is data, set `footer` to none",
                line,
            )

    def _set_aside(self, query: str) -> list[Finding]:
        rows = self._bench.rows(f"{query} LIMIT {limits.SET_ASIDE_ROWS + 1}")
        if len(rows) > limits.SET_ASIDE_ROWS:
            reason = f"more than the limit of {limits.SET_ASIDE_ROWS:,} rows would be set aside"
            raise self._original.refusal(f"{rows[0][1]}; {reason}", rows[0][0])
        return [Finding(line, "set_aside", reason, row) for line, reason, row in rows]

    @cached_property
    def _repeats(self) -> bool:
        """Whether a key may occur twice. The table `repeated` then has the hashes of such keys."""
        if self._entity.history == "append" or self._ascends():
            return False
        parts = self._count // _KEYS_AT_ONCE + 1
        hashes = f"SELECT hash({self._identity}) AS h FROM {self._good}"
        found = False
        for part in range(parts):
            some = f"({hashes}) WHERE h % {parts} = {part}"
            repeated = f"SELECT h FROM {some} GROUP BY h HAVING count(*) > 1"
            if self._bench.rows(f"SELECT count(*) > count(DISTINCT h) FROM {some}")[0][0]:
                create = "CREATE OR REPLACE TEMP TABLE repeated AS"
                self._bench.execute(f"{'INSERT INTO repeated' if found else create} {repeated}")
                found = True
        return found

    def _ascends(self) -> bool:
        """Most exports are in key order, which shows at little cost that no key repeats."""
        key = self._identity if len(identity(self._entity)) == 1 else f"row({self._identity})"
        steps = f"SELECT {key} <= lag({key}) OVER () AS falls FROM {self._good}"
        return not self._bench.rows(f"FROM ({steps}) WHERE falls LIMIT 1")

    @property
    def _is_repeated(self) -> str:
        return f"hash({self._identity}) IN (FROM repeated)"

    def _refuse_conflicts(self) -> None:
        first = f"min({LINE})" if self._careful else "0"
        columns = identity(self._entity)
        key = ", ".join(values.shown(f"{quote(name)}::VARCHAR") for name in columns)
        conflicts = self._bench.rows(
            f"""SELECT min({LINE}, 2), {key} FROM (
                SELECT {self._columns}, _op, {first} AS {LINE} FROM {self._good}
                WHERE {self._is_repeated} GROUP BY {self._columns}, _op)
            GROUP BY {self._identity} HAVING count(*) > 1 ORDER BY 1 LIMIT 1"""
        )
        if not conflicts:
            return
        if not self._careful:
            raise Irregular
        (earlier, later), *found = conflicts[0]
        shown = ", ".join(f"{name} {value}" for name, value in zip(columns, found, strict=True))
        raise self._original.refusal(
            f"{shown} is also on {self._original.place(earlier)}, with other values; "
            "add a column to the `key`, or date the rows with `effective_at`",
            later,
        )

    def _refuse_failures(self, rows: str, checks: list[RowCheck]) -> None:
        if not checks:
            return
        failures = self._bench.rows(
            f"SELECT *, count(*) OVER () FROM ({_offenders(rows, checks)}) "
            f"ORDER BY 1 LIMIT {_NAMED_ROWS}"
        )
        if failures:
            (line, reason, row, count), *others = failures
            reason += f", in {row[:300]}"
            reason += "".join(f"; {self._original.place(n)}: {why}" for n, why, *_ in others)
            if count > len(failures):
                reason += f"; and {count - len(failures)} more rows"
            raise self._original.refusal(reason, line)

    def _findings(self, rows: str, checks: list[RowCheck]) -> list[Finding]:
        aside = [check for check in checks if check.action == "set_aside"]
        findings = self._set_aside(_offenders(rows, aside)) if aside else []
        for check in checks:
            if check.action == "warn":
                findings += self._warnings(_offenders(rows, [check]))
        return findings

    def _warnings(self, offenders: str) -> list[Finding]:
        first = self._bench.rows(f"{offenders} ORDER BY 1 LIMIT {_WARNINGS_PER_CHECK}")
        findings = [Finding(line, "warn", reason, row) for line, reason, row in first]
        if len(findings) == _WARNINGS_PER_CHECK:
            [(count,)] = self._bench.rows(f"SELECT count(*) FROM ({offenders})")
            findings[-1] = replace(findings[-1], rows=count - len(findings) + 1)
        return findings

    def _without_set_aside(self, checks: list[RowCheck]) -> str:
        entity = self._entity
        broken = " OR ".join(c.broken for c in checks if c.action == "set_aside") or "false"
        aside = f"CASE WHEN {PROBLEM} IS NULL THEN _op = {Op.ROW:d} AND ({broken}) ELSE true END"
        kept = f"(FROM {self._all} WHERE NOT {aside})"
        if entity.history == "append":
            return self._export(kept)
        columns = identity(entity)
        blank = ", ".join(
            quote(each.name) if each.name in columns else f"NULL::{sql_type(each.type)}"
            for each in entity.outputs
        )
        readable = " AND ".join(f"{quote(name)} IS NOT NULL" for name in columns)
        if entity.effective_at:
            readable += f" AND {quote(entity.effective_at)} < '{entity.open_end or '9999-12-31'}'"
        orphans = f"""SELECT DISTINCT {blank}, {Op.NOTHING:d}::TINYINT
            FROM (FROM {self._all} WHERE {aside} AND {readable})
            ANTI JOIN {kept} USING ({self._identity})"""
        return self._export(kept, orphans)

    def _export(self, rows: str, *more: str) -> str:
        """Identical rows collapse on the way."""
        select = f"{self._columns}, _op FROM {rows}"
        parts = [f"SELECT {select}"]
        if self._repeats:
            parts = [
                f"SELECT {select} WHERE NOT {self._is_repeated}",
                f"SELECT DISTINCT {select} WHERE {self._is_repeated}",
            ]
        return self._scratch.export(" UNION ALL ".join([*parts, *more]))


def _offenders(rows: str, checks: list[RowCheck]) -> str:
    reason = first_of((check.broken, check.reason) for check in checks)
    judged = f"SELECT {LINE}, {reason} AS {PROBLEM}, {ROW} FROM {rows}"
    return f"FROM ({judged}) WHERE {PROBLEM} IS NOT NULL"
