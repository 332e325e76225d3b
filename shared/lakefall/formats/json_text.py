"""JSON Lines and JSON arrays, of one object for each row."""

import json
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import accumulate, chain, count, repeat

import msgspec

from lakefall.formats import limits
from lakefall.formats.headers import match, spellings
from lakefall.formats.original import Original, Text
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Record, Source, stage
from lakefall.lake.workbench import literal
from lakefall.settings.entities import header_form
from lakefall.settings.project import Entity

# DuckDB would round a number to a double, so each travels as a string behind this noncharacter.
_NUMBER = "\ufdd0"
_OBJECT = msgspec.json.Decoder(dict, float_hook=_NUMBER.__add__)
_SKIM = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_PAIRS = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=tuple)
_SPACED_COLON = re.compile(r'"\s+:')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_SPACE = re.compile(r"[ \t\r\n]*")
_DEEP = f"the JSON is nested deeper than the limit of {limits.NESTING} levels"


def read_json(entity: Entity, original: Original, scratch: Scratch) -> Source:
    keys: dict[str, None] = {}

    def noted() -> Iterator[list[Record]]:
        for records, found in batches(original, spellings(entity)):
            keys.update(found)
            if len(keys) > limits.COLUMNS:
                raise original.refusal(limits.MANY_COLUMNS)
            yield records

    rows = stage(noted(), "JSON", original, scratch)
    names = list(keys)
    objects = names or scratch.bench.rows(f"FROM {rows} WHERE fault IS NULL LIMIT 1")
    positions = match(entity, names, original) if objects else {}
    pointers = ", ".join(literal(_pointer(names[index])) for index in positions.values())
    return Source(
        f"(SELECT *, json_extract_string(cells, [{pointers}]::VARCHAR[]) AS texts FROM {rows})",
        {field: _as_written(f"texts[{number}]") for number, field in enumerate(positions, 1)},
        [name for index, name in enumerate(names) if index not in positions.values()],
        line="line",
        fault="fault",
        remains="CASE WHEN fault IS NOT NULL THEN cells END",
    )


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _as_written(text: str) -> str:
    nested = rf"""regexp_replace({text}, '"{_NUMBER}([^"]*)"', '\1', 'g')"""
    return f"""CASE WHEN starts_with({text}, '{_NUMBER}') THEN {text}[2:]
        WHEN contains({text}, '{_NUMBER}') THEN {nested} ELSE {text} END"""


def open_json(original: Original) -> AbstractContextManager[Text]:
    return original.text("utf-8", "JSON must be saved as UTF-8")


def is_line_by_line(original: Original) -> bool:
    with open_json(original) as text:
        return original.extension != "json" and not text.read(4096).lstrip().startswith("[")


def batches(
    original: Original, declared: Container[str] = ()
) -> Iterator[tuple[list[Record], dict[str, None]]]:
    """The file's rows, some at a time, with the keys that they use.

    `declared` has the header forms of the columns that may not have two values in a row.
    """
    by_line = is_line_by_line(original)
    with open_json(original) as text:
        if not by_line:
            for line, element in Elements(original, text):
                yield _parse([element], line, original, declared)
            return
        line = 1
        for block in text.blocks():
            lines = block.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
            yield _parse(lines, line, original, declared)
            line += len(lines)


def _parse(
    texts: list[str], line: int, original: Original, declared: Container[str]
) -> tuple[list[Record], dict[str, None]]:
    if sum(max(map(str.count, texts, repeat(bracket))) for bracket in "{[") > limits.NESTING:
        for number, text in enumerate(texts, line):
            if _depth(text) > limits.NESTING:
                raise original.refusal(_DEEP, number)
    try:
        objects = list(map(_OBJECT.decode, texts))
        records = list(map(Record, count(line), objects))
    except msgspec.DecodeError:
        records = [_record(n, text) for n, text in enumerate(texts, line) if text.strip()]
        objects = [record.cells for record in records if not record.fault]
    if declared and _may_repeat_a_key("".join(texts), sum(map(len, objects))):
        for record in records:
            text = texts[record.line - line]
            if not record.fault and _may_repeat_a_key(text, len(record.cells)):
                record.fault = _repeated_key(text, declared)
    return records, dict.fromkeys(chain.from_iterable(objects))


def _may_repeat_a_key(text: str, keys: int) -> bool:
    """Each key ends with a quote and a colon, so a text with no more of those has no other keys."""
    return text.count('":') > keys or bool(_SPACED_COLON.search(text))


def _repeated_key(text: str, declared: Container[str]) -> str | None:
    """The fault of an object in which a declared column, or a key within it, has two values."""
    pairs = [pair for pair in _PAIRS.decode(text) if header_form(pair[0]) in declared]
    first: dict[str, object] = {}
    for key, value in pairs:
        if first.setdefault(key, value) != value or _has_two_values(value):
            return f"column {key!r} repeats a JSON key with another value"
    return None


def _has_two_values(value: object) -> bool:
    if isinstance(value, tuple):
        last = dict(value)
        return any(last[key] != each or _has_two_values(each) for key, each in value)
    return isinstance(value, list) and any(map(_has_two_values, value))


def _record(line: int, text: str) -> Record:
    try:
        return Record(line, _OBJECT.decode(text))
    except msgspec.DecodeError as error:
        return Record(line, text, f"the row is not one JSON object ({error})")


def with_keys(text: str, keys: Iterable[str]) -> str | None:
    """The object, with null under those of the `keys` that it lacks; or None if it is no object."""
    record = _record(0, text)
    if record.fault:
        return None
    nulls = ", ".join(f"{json.dumps(key)}: null" for key in keys if key not in record.cells)
    return text.replace("{", "{" + nulls + (", " if nulls and record.cells else ""), 1)


def _depth(text: str) -> int:
    brackets = re.sub(r"[^][{}]+", "", _STRING.sub("", text))
    return max(accumulate(1 if each in "[{" else -1 for each in brackets), default=0)


class Elements:
    """The line and text of each element of an array, or of values that follow one another."""

    def __init__(self, original: Original, text: Text) -> None:
        self._original, self._text = original, text
        self._buffer, self._at, self._line = "", 0, 1

    def __iter__(self) -> Iterator[tuple[int, str]]:
        if not self._take("["):
            while self._peek():
                yield self._value()
            return
        if not self._take("]"):
            yield self._value()
            while self._take(","):
                yield self._value()
            if not self._take("]"):
                raise self._original.refusal("is not JSON: expected , or ]", self._line)
        if self._peek():
            raise self._original.refusal("is not JSON: text follows the array", self._line)

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            self._advance(_SPACE.match(self._buffer, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _take(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _value(self) -> tuple[int, str]:
        self._peek()
        while True:
            try:
                end = _SKIM.raw_decode(self._buffer, self._at)[1]
            except RecursionError:
                raise self._original.refusal(_DEEP, self._line) from None
            except json.JSONDecodeError as error:
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                reason = f"is not JSON: {error.msg.removesuffix(' at').lower()}"
                if len(self._buffer) - self._at > limits.ROW_BYTES:
                    raise self._original.refusal(f"{reason}, or {limits.LONG_ROW}", line) from None
                if not self._fill():
                    raise self._original.refusal(reason, line) from None
            else:
                found = (self._line, self._buffer[self._at : end])
                self._advance(end)
                return found

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        more = self._text.read(limits.MB)
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
