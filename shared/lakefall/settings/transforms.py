"""Turns an entity's declared columns, its `transform` and the `rules` into its table's columns."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from lakefall.core.columns import KINDS, TEXT, ColumnType, parse_type
from lakefall.settings.document import Document, Place
from lakefall.settings.project import Field, Output
from lakefall.settings.shape import Check, ColumnSettings, EntitySettings, Rule, Transform


@dataclass
class Transformed:
    """An entity's columns so far. `outputs` are keyed by their name before any rename."""

    fields: list[Field]
    outputs: dict[str, Output]
    filters: list[str]
    checks: list[Check]


def in_full(column: str | ColumnSettings) -> ColumnSettings:
    """`id: int` is short for `id: {type: int}`."""
    return ColumnSettings(type=column) if isinstance(column, str) else column


def read_type(text: str, place: Place, document: Document) -> ColumnType:
    try:
        return parse_type(text)
    except ValueError as error:
        document.report(place, str(error))
        return TEXT


def transform_columns(
    name: str, settings: EntitySettings, rules: dict[str, Rule], document: Document
) -> Transformed:
    """Rules apply in the order written, and the entity's own `transform` last."""
    result = Transformed([], {}, [], list(settings.checks))
    for column, declared in settings.columns.items():
        spec = in_full(declared)
        kind = read_type(spec.type, ("entities", name, "columns", column), document)
        # The files that came before a column was renamed have its old name in their header.
        aliases = (*spec.aliases, *filter(None, [spec.renamed_from]))
        result.fields.append(Field(column, kind, aliases, spec.optional, spec.format))
        result.outputs[column] = Output(column, kind, field=column, description=spec.description)
    for rule_name, rule in rules.items():
        if _matches(name, rule.entities):
            _apply_rule(result, rule, ("rules", rule_name), document)
    _apply(result, settings.transform, ("entities", name, "transform"), document)
    return result


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _apply_rule(result: Transformed, rule: Rule, place: Place, document: Document) -> None:
    if rule.of_type:
        document.require((*place, "of_type"), "kind of type", [rule.of_type], KINDS)
    if rule.columns or rule.of_type:
        for name, output in list(result.outputs.items()):
            if _matches(name, rule.columns or ("*",)) and rule.of_type in (None, output.type.kind):
                result.outputs[name] = _changed(output, name, rule, place, document)
                if rule.drop:
                    del result.outputs[name]
    elif rule.drop or rule.rename or rule.retype or rule.sql:
        document.report(place, "needs `columns` or `of_type`, to say which columns it changes")
    if rule.transform:
        _apply(result, rule.transform, (*place, "transform"), document)
    result.checks.extend(rule.checks)


def _changed(output: Output, name: str, rule: Rule, place: Place, document: Document) -> Output:
    if rule.sql:
        value = f"({output.sql})" if output.sql else f"[{name.replace(']', ']]')}]"
        output = replace(output, field=None, sql=rule.sql.replace("{column}", value))
    if rule.retype:
        output = replace(output, type=read_type(rule.retype, (*place, "retype"), document))
    if rule.rename:
        output = replace(output, name=rule.rename.replace("{column}", output.name))
    return output


def _apply(result: Transformed, transform: Transform, place: Place, document: Document) -> None:
    outputs = result.outputs

    def known(setting: str, name: str) -> bool:
        return document.require((*place, setting), "column", [name], outputs)

    if transform.where:
        result.filters.append(transform.where)
    for name, added in transform.add.items():
        kind = read_type(added.type, (*place, "add", name), document)
        outputs[name] = Output(name, kind, sql=added.sql)
    for name, text in transform.retype.items():
        if known("retype", name):
            kind = read_type(text, (*place, "retype", name), document)
            outputs[name] = replace(outputs[name], type=kind)
    for name in transform.drop:
        if known("drop", name):
            del outputs[name]
    for name, new_name in transform.rename.items():
        if known("rename", name):
            outputs[name] = replace(outputs[name], name=new_name)
    declared = {output.name: name for name, output in outputs.items()}
    first = [declared.get(name, name) for name in transform.order]
    result.outputs = {name: outputs[name] for name in first if known("order", name)} | outputs
