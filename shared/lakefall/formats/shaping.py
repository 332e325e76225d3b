"""The query that turns a source's text into the rows of the entity's table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lakefall.core.columns import TIMESTAMP, Column, ColumnType
from lakefall.core.rows import Op
from lakefall.formats import values
from lakefall.formats.footer import is_total
from lakefall.formats.headers import REPEATED_HEADER
from lakefall.formats.purged_keys import forms, is_purged
from lakefall.formats.source import Source
from lakefall.formats.sql import KEYLESS, LINE, PROBLEM, ROW, TOTAL, first_of, let
from lakefall.formats.values import Spelling
from lakefall.lake.purged import Purges
from lakefall.lake.workbench import literal, quote, sql_type
from lakefall.settings.project import Entity, Field, Output

_FAULT, _REMAINS, _DELETE, _KEPT, _UNFIT = map(
    quote, (" fault", " remains", " delete", " kept", " unfit")
)
_LABEL, _BLANK, _SPAN = map(quote, (" label", " blank", " span"))
# A conversion that takes any spelling costs more to plan than to run on thousands of rows. From
# this many on, fields that are read alike share one.
_SHARED_FROM = 20


def _text(field: str) -> str:
    return quote(f" text {field}")


def _result(output: str) -> str:
    return quote(f" result {output}")


def _value(output: str) -> str:
    return quote(f" value {output}")


def identity(entity: Entity) -> tuple[str, ...]:
    """The columns that tell one observation from another, and that a delete carries."""
    return (*entity.key, entity.effective_at) if entity.effective_at else entity.key


def translate(sql: str, columns: Sequence[Column]) -> str:
    from lakefall.compiler.expressions import lower_expression
    from lakefall.lake.workbench.lowering import LOWERING

    return f"({lower_expression(sql, columns, LOWERING)})"


@dataclass(frozen=True)
class Shaper:
    """Each step is a query on the one before. Fields have their declared names throughout."""

    entity: Entity
    source: Source
    careful: bool
    # Whether to take plain spellings only, so that any other value is a problem.
    plain: bool = False
    purged: Purges = ()

    def rows(self) -> str:
        """The table's columns and `_op`. If `careful`, also the working columns that judge a row.

        Otherwise the query fails at the first problem.
        """
        entity = self.entity
        columns = [f"{self._final(each)} AS {quote(each.name)}" for each in entity.outputs]
        op = f"CASE WHEN {_DELETE} THEN {Op.DELETE:d} ELSE {Op.ROW:d} END"
        if self.careful:
            texts = ", ".join(f"{literal(f.name)}, {_text(f.name)}" for f in entity.fields)
            row = f"CASE WHEN {_FAULT} IS NULL THEN json_object({texts}) ELSE {_REMAINS} END"
            working = f"""({op})::TINYINT AS _op, {LINE}, {PROBLEM}, ({row})::VARCHAR AS {ROW},
                {self._is_total()} AS {TOTAL}, {self._is_keyless()} AS {KEYLESS}"""
        else:
            regular = f"{PROBLEM} IS NULL AND NOT {self._is_total()}"
            working = f"if({regular}, {op}, error('irregular'))::TINYINT AS _op"
        judged = f"SELECT *, {self._problem()} AS {PROBLEM} FROM ({self._outputs()})"
        return f"SELECT {', '.join(columns)}, {working} FROM ({judged}) WHERE {self._is_kept()}"

    def census(self) -> str:
        """How many rows `rows` has, and how many lines these and all the others take."""
        return f"SELECT count(*) FILTER ({self._is_kept()}), sum({_SPAN}) FROM ({self._outputs()})"

    def keys(self) -> str:
        """Each row's line, and whether it is purged, has no key, or has a fault."""
        return f"""SELECT {LINE} AS line, {self._is_purged()} AS found,
            {self._is_keyless()} AS keyless,
            {_FAULT} IS NOT NULL AS faulty FROM ({self._outputs()})"""

    def _is_kept(self) -> str:
        kept = f"({_KEPT} OR {_UNFIT} IS NOT NULL)" if self.entity.filters else "true"
        return f"NOT {_BLANK} AND {kept} AND NOT {self._is_purged()}"

    def _is_purged(self) -> str:
        outputs = {output.name: output for output in self.entity.outputs}

        def of(then: Column) -> list[str]:
            now = outputs[then.name]
            field = next((f for f in self.entity.fields if f.name == now.field), None)
            text = _text(field.name) if field else _result(now.name)
            spelling = self._spelling(field) if field else Spelling()
            return forms(then.type, now.type, _value(now.name), text, spelling)

        tests = [is_purged(each, list(map(of, each.key))) for each in self.purged if each.digests]
        return f"({' OR '.join(tests) or 'false'})"

    def _is_keyless(self) -> str:
        """Whether there is no telling which key the row is about."""
        key = [output for output in self.entity.outputs if output.name in self.entity.key]
        tests = [f"{_value(output.name)} IS NULL" for output in key]
        if not self.source.places([output.field for output in key]):
            tests.append(f"{_FAULT} IS NOT NULL")
        is_row = f"{_FAULT} IS DISTINCT FROM {literal(REPEATED_HEADER)}"
        return f"({is_row} AND ({' OR '.join(tests) or 'true'}))"

    def _is_total(self) -> str:
        """The label is in the row's first filled cell, or in its key."""
        entity, source = self.entity, self.source
        if not source.label:
            return "false"
        key = {output.field for output in entity.outputs if output.name in entity.key}
        first = next(iter(source.cells))
        texts = [f.name for f in entity.fields if f.type.kind == "text" and f.name in source.cells]
        labels = [_LABEL, *(_text(name) for name in texts if name in key and name != first)]
        filled = " + ".join(f"({_text(name)} IS NOT NULL)::INT" for name in texts)
        return is_total(entity, labels, f"{filled} <= 1" if texts[1:] else "false")

    def _texts(self) -> str:
        source = self.source
        texts = ", ".join(f"{self._clean(f)} AS {_text(f.name)}" for f in self.entity.fields)
        cells = ", ".join(
            f"{source.cells.get(f.name, 'NULL::VARCHAR')} AS {_text(f.name)}"
            for f in self.entity.fields
        )
        cells = f"""SELECT {cells}, ({source.line})::BIGINT AS {LINE},
            ({source.fault})::VARCHAR AS {_FAULT}, to_json({source.remains}) AS {_REMAINS},
            ({source.label or "NULL"})::VARCHAR AS {_LABEL}, {source.blank} AS {_BLANK},
            {source.span} AS {_SPAN} FROM {source.relation}"""
        working = ", ".join([LINE, _FAULT, _REMAINS, _LABEL, _BLANK, _SPAN])
        return f"SELECT {texts}, {working} FROM ({cells})"

    def _clean(self, field: Field) -> str:
        """The text of a field, or NULL for no value."""
        text = _text(field.name)
        if field.type.kind != "text":
            text = text if self._plainly(field) else values.unpadded(text)
        elif any(o.field == field.name and o.name in self.entity.key for o in self.entity.outputs):
            text = values.trimmed(text)
        if not self.entity.null_values:
            return text
        nulls = ", ".join(map(literal, self.entity.null_values))
        return f"CASE WHEN {text} NOT IN ({nulls}) THEN {text} END"

    def _fields(self) -> str:
        lists = ["*"]
        shared: dict[str, str] = {}
        for number, ((to, spelling), alike) in enumerate(self._alike().items()):
            costly = to.kind not in ("text", "bool", "uuid") and not self._plainly(alike[0])
            if costly and len(alike) >= _SHARED_FROM:
                name, texts = quote(f" list {number}"), ", ".join(_text(f.name) for f in alike)
                value = values.convert("x", to, spelling)
                lists.append(f"list_transform([{texts}], lambda x: {value}) AS {name}")
                shared |= {field.name: f"{name}[{n}]" for n, field in enumerate(alike, 1)}
        fields = ", ".join(
            f"{shared.get(f.name) or self._convert(f)} AS {quote(f.name)}"
            for f in self.entity.fields
        )
        typed = f"SELECT *, {fields} FROM (SELECT {', '.join(lists)} FROM ({self._texts()}))"
        return f"SELECT *, {self._is_delete()} AS {_DELETE} FROM ({typed})"

    def _alike(self) -> dict[tuple[ColumnType, Spelling], list[Field]]:
        alike: dict[tuple[ColumnType, Spelling], list[Field]] = {}
        for field in self.entity.fields:
            alike.setdefault((field.type, self._spelling(field)), []).append(field)
        return alike

    def _convert(self, field: Field) -> str:
        return self._plainly(field) or values.convert(
            _text(field.name), field.type, self._spelling(field)
        )

    def _plainly(self, field: Field) -> str | None:
        if not self.plain:
            return None
        if field.type.kind == "text":  # It is left as it is, and `_unfit_field` judges it.
            return _text(field.name)
        return values.convert_plain(_text(field.name), field.type, self._spelling(field))

    def _spelling(self, field: Field) -> Spelling:
        entity = self.entity
        decimal = entity.csv.decimal if self.source.delimited else None
        dated = self.source.native.get(field.name, "").startswith(("DATE", "TIMESTAMP"))
        return Spelling(decimal, None if dated else field.format, entity.timezone)

    def _is_delete(self) -> str:
        tests = []
        for field in self.entity.fields:
            if (mark := self.entity.deleted_when.get(field.name)) is not None:
                value = values.convert(literal(mark), field.type, self._spelling(field))
                plain = values.convert(literal(mark), field.type, Spelling())
                wrong = literal(f"the `deleted_when` value {mark!r} is no {field.type}")
                tests.append(f"{quote(field.name)} = coalesce({value}, {plain}, error({wrong}))")
        return f"coalesce({' AND '.join(tests) or 'false'}, false)"

    def _outputs(self) -> str:
        entity = self.entity
        query = f"SELECT *, {self._unfit_field()} AS {_UNFIT} FROM ({self._fields()})"
        if entity.filters:
            test = " AND ".join(map(self._translate, entity.filters))
            kept = f"CASE WHEN {_DELETE} OR {_UNFIT} IS NOT NULL THEN true ELSE {test} END"
            query = f"SELECT *, coalesce({kept}, false) AS {_KEPT} FROM ({query})"
        computed = [output for output in entity.outputs if not self._is_copy(output)]
        if computed:
            results = ", ".join(f"{self._compute(o)} AS {_result(o.name)}" for o in computed)
            query = f"SELECT *, {results} FROM ({query})"
        outputs = ", ".join(f"{self._output(o)} AS {_value(o.name)}" for o in entity.outputs)
        return f"SELECT *, {outputs} FROM ({query})"

    def _is_copy(self, output: Output) -> bool:
        return any(f.name == output.field and f.type == output.type for f in self.entity.fields)

    def _compute(self, output: Output) -> str:
        """As text, so that a result is held to its type as strictly as a file's value."""
        result = self._translate(output.sql) if output.sql else quote(output.field or "")
        text = f"({result})::VARCHAR"
        if output.type.kind in ("int", "decimal", "float"):
            text = f"replace(replace({text}, 'true', '1'), 'false', '0')"
        if output.type.kind != "text":
            text = values.unpadded(text)
        elif output.name in self.entity.key:
            text = values.trimmed(text)
        wanted = [_KEPT] if self.entity.filters else ["true"]
        purged_by = {column.name for each in self.purged for column in each.key}
        if output.name not in (*identity(self.entity), *purged_by):
            wanted += [f"NOT {_DELETE}", f"{_UNFIT} IS NULL"]
        return f"CASE WHEN {' AND '.join(wanted)} THEN {text} END"

    def _output(self, output: Output) -> str:
        if self._is_copy(output):
            return quote(output.field or "")
        return values.convert(_result(output.name), output.type, self._result_spelling(output))

    def _result_spelling(self, output: Output) -> Spelling:
        """Text that is retyped is still as the file wrote it. Typed values are in UTC."""
        for field in self.entity.fields:
            if field.name == output.field and field.type.kind == "text":
                return replace(self._spelling(field), format=None)
        return Spelling()

    def _final(self, output: Output) -> str:
        value = f"{_value(output.name)}::{sql_type(output.type)}"
        if not self.entity.deleted_when or output.name in identity(self.entity):
            return value
        return f"CASE WHEN NOT {_DELETE} THEN {value} END"

    def _translate(self, sql: str) -> str:
        return translate(sql, [Column(field.name, field.type) for field in self.entity.fields])

    def _unfit_field(self) -> str:
        """The row's fault, or else what is wrong with its first field that does not fit."""
        fields = self.entity.fields
        if not self.careful:
            tests = (f"{_FAULT} IS NOT NULL", *map(self._is_unfit, fields))
            return first_of((test, "''") for test in tests)
        culprit = first_of(
            (self._is_unfit(f), f"[{literal(repr(f.name))}, {_text(f.name)}]") for f in fields
        )
        # Complaints are costly to plan, so there is one for all the fields that are read alike.
        complaints = []
        for (to, spelling), alike in self._alike().items():
            among = ", ".join(literal(repr(field.name)) for field in alike)
            complaints.append(
                (f"f[1] IN ({among})", values.complaint("f[1]", "f[2]", to, spelling))
            )
        return f"coalesce({_FAULT}, {let('f', culprit, first_of(complaints))})"

    def _is_unfit(self, field: Field) -> str:
        text = _text(field.name)
        unfit = f"{quote(field.name)} IS NULL AND {text} IS NOT NULL"
        if self.plain and field.type.kind == "text":
            unfit = values.is_unfit_text(text, field.type)
        return unfit if self._identifies(field) else f"{unfit} AND NOT {_DELETE}"

    def _identifies(self, field: Field) -> bool:
        mentioned = re.compile(rf"(?i)(?<!\w){re.escape(field.name)}(?!\w)")
        return any(
            output.field == field.name or mentioned.search(output.sql or "")
            for output in self.entity.outputs
            if output.name in identity(self.entity)
        )

    def _problem(self) -> str:
        entity = self.entity
        cases = [(f"{_UNFIT} IS NOT NULL", _UNFIT)]
        for output in entity.outputs:
            if not self._is_copy(output):
                text, spelling = _result(output.name), self._result_spelling(output)
                unfit = f"{_value(output.name)} IS NULL AND {text} IS NOT NULL"
                name = literal(repr(output.name))
                cases.append((unfit, values.complaint(name, text, output.type, spelling)))
        for name in identity(entity):
            role = "part of the `key`" if name in entity.key else "the row's `effective_at`"
            reason = f"column {name!r} has no value, but is {role}"
            cases.append((f"{_value(name)} IS NULL", literal(reason)))
        if entity.effective_at:
            time, end = _value(entity.effective_at), entity.open_end or "9999-12-31"
            start = literal(f"column {entity.effective_at!r}: ")
            reason = f"{start} || {values.shown(f'{time}::VARCHAR')} || ' is not before {end}, '"
            late = f"{time} >= {literal(end)}::{sql_type(TIMESTAMP)}"
            cases.append((late, f"{reason} || 'the `open_end` of history'"))
        return self._first(cases)

    def _first(self, cases: list[tuple[str, str]]) -> str:
        """The quick pass needs to know only that there is a problem."""
        return first_of((test, reason if self.careful else "''") for test, reason in cases)
