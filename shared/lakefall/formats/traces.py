"""Finds purged keys in text that has no key column: a title, a note, a row of another table.

Only digests of the keys are known. So each cell, and each run of words in it, is read as a value
of the key's columns, and is digested.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations
from string import ascii_lowercase

from lakefall.core.columns import LONGEST_INDEXED_TEXT, Column
from lakefall.formats import values
from lakefall.formats.headers import BLANKS
from lakefall.formats.original import Original
from lakefall.formats.purged_keys import forms
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Record, stage
from lakefall.lake.purged import Purged, Purges
from lakefall.settings.project import Entity

_WORD = re.compile(r"[^\W_]+")
_MOST_WORDS = 8
# A short number that is only a part of 7.5, 2031-07-01, A-7 or -7 is no key.
_SHORT_NUMBER = re.compile(r"[\d.,:/-]{1,4}")
_JOINED_BEFORE = re.compile(r"(?<=-)|(?<=\d[.:/])|(?<=\d,)\d{3}(?!\d)")
_JOINED_AFTER = re.compile(r"-[^\W_]|[.:/]\d|,\d{3}(?!\d)")
# A key of several columns is sought in every choice of phrases, up to this many choices at a time.
_MOST_CHOICES = 100_000
_Bundler = Callable[[Sequence[str], int], Iterable[list[str]]]


class Traces:
    def __init__(self, entity: Entity, purged: Purges, file: Original, scratch: Scratch) -> None:
        self._entity, self._file, self._scratch = entity, file, scratch
        self._purged = [each for each in purged if each.digests]

    def in_rows(self, rows: Iterable[Record]) -> set[int]:
        """The lines of the rows that hold a purged key."""
        return set(self._find(rows))

    def in_whole_cells(self, rows: Iterable[Record]) -> set[int]:
        """The lines of the rows in which cells, and not just parts of them, are a purged key."""
        return set(self._find(rows, lambda cells, _: [list(cells)]))

    def in_texts(self, texts: Iterable[str]) -> set[str]:
        """The texts that hold a purged key."""
        different = list(set(texts))
        found = self._find(Record(number, [text]) for number, text in enumerate(different))
        return {different[number] for number in found}

    def masked(self, text: str, may_become: Callable[[str], bool]) -> str:
        """With each purged key overwritten, by the first mask that gives a text it may become."""
        for phrase in sorted(
            self._find([Record(0, [text])]).get(0, ()), key=lambda p: (-len(p), p)
        ):
            masks = ["".join(map(_mask, phrase)), *(each * len(phrase) for each in ascii_lowercase)]
            for start, end in _spans(text):
                if text[start:end] == phrase:
                    choices = (text[:start] + mask + text[end:] for mask in masks)
                    text = next(filter(may_become, choices), text)
        return text

    def _find(self, rows: Iterable[Record], bundled: _Bundler | None = None) -> dict[int, set[str]]:
        """The phrases that make up a purged key, by their rows' lines."""
        found: dict[int, set[str]] = defaultdict(set)
        most = int(_MOST_CHOICES ** (1 / max((len(each.key) for each in self._purged), default=1)))
        lines: list[int] = []

        def bundles() -> Iterator[list[Record]]:
            for row in rows:
                for bundle in (bundled or _bundles)(row.cells, most):
                    yield [Record(len(lines), bundle)]
                    lines.append(row.line)

        staged = stage(bundles(), "VARCHAR[]", self._file, self._scratch)
        for purged in self._purged if lines else ():
            for bundle, *phrases in self._scratch.bench.rows(self._query(purged, staged)):
                found[lines[bundle]].update(phrases)
        return found

    def _query(self, purged: Purged, bundles: str) -> str:
        parts = [f"part{number}" for number in range(len(purged.key))]
        first, *others = (
            f"(FROM phrases JOIN ({self._as_values(column)}) USING (phrase)) AS {part}"
            for part, column in zip(parts, purged.key, strict=True)
        )
        tests = [f"{one}.place <> {other}.place" for one, other in combinations(parts, 2)]
        tests.append(purged.includes([f"{part}.value" for part in parts]))
        return f"""WITH phrases AS MATERIALIZED (
                SELECT line, unnest(cells) AS phrase, generate_subscripts(cells, 1) AS place
                FROM {bundles})
            SELECT DISTINCT line, {", ".join(f"{part}.phrase" for part in parts)}
            FROM {first} {" ".join(f"JOIN {other} USING (line)" for other in others)}
            WHERE {" AND ".join(tests)}"""

    def _as_values(self, then: Column) -> str:
        """Each phrase, with each value of the column that it may stand for."""
        entity = self._entity
        now = next(output for output in entity.outputs if output.name == then.name)
        pattern = next((field.format for field in entity.fields if field.name == now.field), None)
        spelling = values.Spelling(None, pattern, entity.timezone)
        typed = f"""SELECT phrase, {values.convert("phrase", now.type, spelling)} AS today
            FROM (SELECT DISTINCT phrase FROM phrases)"""
        choices = ", ".join(forms(then.type, now.type, "today", "phrase", spelling))
        return f"SELECT phrase, unnest(list_distinct([{choices}])) AS value FROM ({typed})"


def _bundles(cells: Sequence[str], most: int) -> Iterator[list[str]]:
    """A row's phrases: all at once if they are few enough, or else each with those near it."""
    cells = [text for cell in cells if (text := cell.strip(BLANKS))]
    phrases = [cell[start:end] for cell in cells for start, end in _spans(cell)]
    if len(phrases) <= most:
        yield from filter(None, [phrases])
        return
    whole = [cell for cell in cells if len(cell) <= LONGEST_INDEXED_TEXT]
    words = [phrase for phrase in phrases if " " not in phrase]
    for kind in (whole, words, phrases):
        for start in range(0, len(kind), max(most // 2, 1)):
            yield kind[start : start + most]


def _spans(text: str) -> list[tuple[int, int]]:
    """The whole text, and each run of words with or without the sign on either side of it."""
    spans = {(0, len(text))}
    words = [] if text.isalnum() else [word.span() for word in _WORD.finditer(text)]
    for index, (start, _) in enumerate(words):
        for _, end in words[index : index + _MOST_WORDS]:
            if _SHORT_NUMBER.fullmatch(text, start, end) and (
                _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
            ):
                continue
            starts = (start, start - len(text[max(start - 1, 0) : start].strip()))
            ends = (end, end + len(text[end : end + 1].strip()))
            spans.update((first, last) for first in starts for last in ends)
    return sorted(span for span in spans if span[1] - span[0] <= LONGEST_INDEXED_TEXT)


def _mask(character: str) -> str:
    """Of the same kind, so that a pattern which matched the text is likely to match it still."""
    if character.isdigit():
        return "0"
    if character.isalpha():
        return "X" if character.isupper() else "x"
    return character
