"""Proposes an entity's settings from its samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from lakefall.core.columns import KEY_TEXT_LENGTH
from lakefall.formats import values
from lakefall.formats.scratch import parquet
from lakefall.formats.sql import matches
from lakefall.lake.workbench import Workbench, literal
from lakefall.operations.starter.columns import Guess, Profile, of_native
from lakefall.operations.starter.groups import Group
from lakefall.operations.starter.keys import Key, KeyColumn, KeyFinder
from lakefall.operations.starter.null_marks import WORDS, find_null_marks, holding, without
from lakefall.operations.starter.samples import Sample
from lakefall.settings.entities import header_form
from lakefall.settings.paths import PathPattern
from lakefall.settings.shape import SystemColumn
from lakefall.settings.validation import WORKING_COLUMNS

_RESERVED = {*WORKING_COLUMNS, *get_args(SystemColumn)}
_KEY_KINDS = ("int", "text", "uuid", "date", "timestamp")


@dataclass(frozen=True)
class ProposedColumn:
    """`name` differs from the `header` only where a table could not take that."""

    name: str
    header: str
    guess: Guess
    optional: bool


@dataclass(frozen=True)
class Proposal:
    group: Group
    rows: int
    columns: Sequence[ProposedColumn]
    key: Key
    null_values: Sequence[str]
    encoding: str
    decimal: str
    header: bool


def propose(group: Group, samples: Sequence[Sample], bench: Workbench) -> Proposal:
    """Column n of the samples is `c<n>` in the table `sample`, beside each row's `delivery`."""
    headers = {header_form(name): name for each in samples for name in each.header.names}
    bench.execute(f"CREATE OR REPLACE TEMP TABLE sample AS {_union(group, samples, list(headers))}")
    cells = [f"c{n}" for n in range(len(headers))]
    has_own_null = samples[0].original.format in ("json", "parquet")
    null_values = [] if has_own_null else find_null_marks(cells, bench)
    texts = [without(cell, null_values) for cell in cells]
    guesses, decimal = _guesses(list(headers.values()), texts, samples, bench)
    for word in (each for each in WORDS if each not in null_values):
        note = f"keeps {word} as text; if that means no value, list it in `null_values`"
        for n in map(cells.index, holding(word, cells, bench)):
            guesses[n] = replace(guesses[n], note=note)
    forms = [{header_form(name) for name in each.header.names} for each in samples]
    columns = [
        ProposedColumn(_usable(name, n), name, guesses[n], any(form not in each for each in forms))
        for n, (form, name) in enumerate(headers.items())
    ]
    as_keys = [_as_key(column, cells[n], null_values) for n, column in enumerate(columns)]
    key = KeyFinder(group.name, as_keys, bench).find()
    rows = bench.rows("SELECT count(*) FROM sample")[0][0]
    encoding, header = samples[0].encoding, samples[0].header.present
    return Proposal(group, rows, columns, key, null_values, encoding, decimal, header)


def _union(group: Group, samples: Sequence[Sample], forms: Sequence[str]) -> str:
    """Files whose paths give one time are parts of one delivery."""
    times = [PathPattern(group.pattern).match(sample.original.path) for sample in samples]
    selects = []
    for sample, time in zip(samples, times, strict=True):
        own = {header_form(name): f"c{n}" for n, name in enumerate(sample.header.names)}
        cells = [f"{own.get(form, 'NULL::VARCHAR')} AS c{n}" for n, form in enumerate(forms)]
        rows = parquet(literal(sample.rows))
        selects.append(f"SELECT {times.index(time)} AS delivery, {', '.join(cells)} FROM {rows}")
    return " UNION ALL ".join(selects)


def _guesses(
    names: Sequence[str], texts: Sequence[str], samples: Sequence[Sample], bench: Workbench
) -> tuple[list[Guess], str]:
    """Also the decimal mark. A file has one, so a column that shows it settles the others."""

    def guess(number: int, marks: str) -> Guess:
        native = {each.header.native.get(names[number], "") for each in samples}
        if len(native) == 1 and (known := of_native(*native)):
            return known
        profile = Profile(bench, names[number], f"SELECT {texts[number]} AS v FROM sample")
        return profile.text() if native == {"VARCHAR"} else profile.guess(marks)

    def has_text_cells(number: int) -> bool:
        """A workbook's numbers come without trailing zeros, so 1.500 is a cell of text."""
        padded = matches(texts[number], r"-?\d+\.\d\d0")
        return kind == "workbook" and bool(bench.rows(f"FROM sample WHERE {padded} LIMIT 1"))

    if (kind := samples[0].original.format) != "delimited":
        return [guess(n, ".," if has_text_cells(n) else ".") for n in range(len(names))], "."
    guesses = [guess(n, ".,") for n in range(len(names))]
    shown = {each.mark for each in guesses if each.mark}
    if len(shown) == 1:
        [mark] = shown
        settled = [
            guess(n, mark) if each.unsure == mark else each for n, each in enumerate(guesses)
        ]
        return settled, mark
    return [guess(n, ".") if each.mark == "," else each for n, each in enumerate(guesses)], "."


def _usable(header: str, number: int) -> str:
    name = " ".join(header.split())
    if name.lower() in _RESERVED:
        return f"source{name}"
    return name if name.isprintable() and 0 < len(name) <= 128 else f"column_{number + 1}"


def _as_key(column: ProposedColumn, cell: str, null_values: Sequence[str]) -> KeyColumn:
    """Its value is trimmed and typed as intake does it, so that `7` and ` 7` are one key."""
    to = column.guess.type
    is_long = to.kind == "text" and (to.size is None or to.size > KEY_TEXT_LENGTH)
    if to.kind not in _KEY_KINDS or column.optional or is_long:
        return KeyColumn(column.name, None, is_int=False)
    text = without(
        values.trimmed(cell) if to.kind == "text" else values.unpadded(cell), null_values
    )
    value = values.convert(text, to, values.Spelling(format=column.guess.format))
    return KeyColumn(column.name, value, to.kind == "int")
