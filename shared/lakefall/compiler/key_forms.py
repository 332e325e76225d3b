"""How a model's column is put together from entities' columns, so that a value can be taken apart.

A purged key is known only by its digest. To tell whether a value such as `C-7` was made from one,
the `7` has to be found again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from lakefall.compiler.bound import Read
from lakefall.compiler.drafts import Drafts
from lakefall.compiler.tree import Combined, Named, Query, Value
from lakefall.settings.document import Document
from lakefall.settings.project import Project

# These give their first argument's value, in another type or with fewer spaces.
_KEEPING = {"same", "fit", "cast", "try_cast", "whole", "collate", "exact", "inexact"}
_KEEPING |= {"parse", "try_parse", "to_text", "format", "trim", "ltrim", "rtrim", "min", "max"}


@dataclass(frozen=True)
class Piece:
    """An entity's column, with `offset` added. If `recased`, it went through UPPER or LOWER."""

    entity: str
    column: str
    offset: int = 0
    recased: bool = False

    def originals(self, text: str) -> set[str]:
        """What the entity's column may have held."""
        if self.offset:
            return {str(int(text) - self.offset)} if text.removeprefix("-").isdecimal() else set()
        return {text, text.lower(), text.upper(), text.title()} if self.recased else {text}


# The parts of a text, in order: fixed text, an entity's column, or None for anything else.
Form = tuple[str | Piece | None, ...]
_ANYTHING: set[Form] = {(None,)}


def forms_of(project: Project, model: Read, column: str) -> set[Form]:
    return _Tracer(Drafts(project, Document(project.document.lines))).column(model, column)


def take_apart(form: Form, text: str) -> Iterator[list[tuple[Piece, str]]]:
    """Each way in which the text fits the form, as the text of each piece."""
    if not form:
        if not text:
            yield []
        return
    first, rest = form[0], form[1:]
    if isinstance(first, str):
        if text[: len(first)].lower() == first.lower():
            yield from take_apart(rest, text[len(first) :])
        return
    for end in range(len(text) + 1) if rest else [len(text)]:
        for found in take_apart(rest, text[end:]):
            yield [(first, text[:end]), *found] if first else found


class _Tracer:
    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._forms: dict[tuple[Query, str], set[Form]] = {}

    def column(self, source: Read | Named | Query | None, name: str) -> set[Form]:
        if isinstance(source, Read):
            if source.name not in self._drafts.project.pipelines[source.pipeline].models:
                return {(Piece(source.name, name),)}
            source = self._drafts.of(Read(source.pipeline, source.name)).query
        query = source.query if isinstance(source, Named) else source
        names = [column.name for column in query.columns] if query else []
        if query is None or name not in names:
            return _ANYTHING
        if (query, name) not in self._forms:
            self._forms[query, name] = set()  # A recursive CTE comes back to this.
            blocks = query.parts if isinstance(query, Combined) else (query,)
            values = [block.outputs[names.index(name)][1] for block in blocks]
            self._forms[query, name] = self._any_of(values)
        return self._forms[query, name]

    def _value(self, value: Value) -> set[Form]:
        op, args = value.op, value.args
        if op == "column":
            table, name = value.detail
            return self.column(table.source, name)
        if op == "literal":
            return {("" if value.detail is None else str(value.detail),)}
        if isinstance(value.detail, Query) and not args:
            return self.column(value.detail, value.detail.columns[0].name)
        # A CAST to a shorter text is a LEFT, and leaves a key that fits as it is.
        if op in _KEEPING or (op == "call" and value.detail == "LEFT"):
            return self._value(args[0])
        if op == "case_of":
            return {
                tuple(replace(p, recased=True) if isinstance(p, Piece) else p for p in form)
                for form in self._value(args[0])
            }
        if op in ("coalesce", "case"):
            return self._any_of(args if op == "coalesce" else (*args[1::2], args[-1]))
        if op == "concat_ws":
            return self._joined([each for part in args[1:] for each in (args[0], part)][1:])
        if op in ("concat", "join_text"):
            return self._joined(args)
        return self._shifted(value) if op in ("+", "-") and len(args) == 2 else _ANYTHING

    def _any_of(self, values: Sequence[Value]) -> set[Form]:
        return {form for value in values for form in self._value(value)}

    def _joined(self, values: Sequence[Value]) -> set[Form]:
        return {sum(forms, ()) for forms in product(*map(self._value, values))}

    def _shifted(self, total: Value) -> set[Form]:
        """An integer column plus or minus a number."""
        forms: set[Form] = set(_ANYTHING)
        for left, right in product(*map(self._value, total.args)) if total.kind == "int" else ():
            match total.op, left + right:
                case ("+", (Piece() as piece, str(n)) | (str(n), Piece() as piece)) if (
                    n.isdecimal()
                ):
                    forms.add((replace(piece, offset=piece.offset + int(n)),))
                case ("-", (Piece() as piece, str(n))) if n.isdecimal():
                    forms.add((replace(piece, offset=piece.offset - int(n)),))
        return forms
