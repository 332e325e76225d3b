"""Finds the rows of purged keys in a table that has their columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec

from lakefall.formats.delimited import DELIMITERS
from lakefall.formats.headers import BLANKS
from lakefall.formats.scratch import Scratch
from lakefall.formats.shaping import Shaper
from lakefall.formats.source import Record, Source
from lakefall.formats.traces import Traces
from lakefall.lake.purged import Purges
from lakefall.settings.project import Entity

_MOST_PIECES = 4


@dataclass
class Rows:
    """Rows by their numbers among all `among`, each with its line.

    `doubtful` rows have a fault that may hide a purged key.
    """

    among: int = 0
    purged: dict[int, int] = field(default_factory=dict)
    doubtful: dict[int, int] = field(default_factory=dict)


def key_outputs(purged: Purges) -> set[str]:
    return {column.name for each in purged for column in each.key}


def fields_of(entity: Entity, outputs: Iterable[str]) -> set[str]:
    """The declared columns that these columns of the table are made from."""
    chosen = [output for output in entity.outputs if output.name in set(outputs)]
    return {
        each.name
        for each in entity.fields
        for output in chosen
        if output.field == each.name
        or re.search(rf"(?i)(?<!\w){re.escape(each.name)}(?!\w)", output.sql or "")
    }


def for_keys(entity: Entity, purged: Purges) -> Entity:
    """An entity that finds a file's table as `entity` does, and reads only the keys of its rows.

    Those are today's key, and each that keys were purged under.
    """
    wanted = key_outputs(purged) | set(entity.key)
    return msgspec.structs.replace(
        entity,
        outputs=tuple(output for output in entity.outputs if output.name in wanted),
        filters=(),
        effective_at=None,
        deleted_when={},
    )


def needing(entity: Entity, needed: set[str]) -> Entity:
    """An entity for files that may lack any column but those `needed`."""
    fields = (replace(f, optional=f.optional or f.name not in needed) for f in entity.fields)
    return msgspec.structs.replace(entity, fields=tuple(fields))


def find_rows(
    entity: Entity, source: Source, purged: Purges, traces: Traces, scratch: Scratch
) -> Rows:
    """In the table that is loaded, where no other key's row may be touched."""
    keys = Shaper(entity, source, careful=True, purged=purged).keys()
    odd = scratch.bench.rows(
        f"FROM (SELECT row_number() OVER (), * FROM ({keys})) WHERE found OR keyless OR faulty"
    )
    if not odd:
        return Rows()
    rows = Rows(scratch.bench.rows(f"SELECT count(*) FROM {source.relation}")[0][0])
    unsound = _records(source, f"FROM ({keys}) WHERE NOT found AND (keyless OR faulty)", scratch)
    notes = {row.line for row in unsound if _is_note(row)}
    mentions = traces.in_rows(unsound)
    torn = traces.in_whole_cells(_rejoined(entity, row) for row in unsound if source.delimited)
    columns = [
        [output.field for output in entity.outputs if output.name in key_outputs((each,))]
        for each in purged
    ]
    placed, computed = all(map(source.places, columns)), any(None in each for each in columns)
    for number, line, found, keyless, faulty in odd:
        # In a snapshot, even a bad row keeps its key from ending.
        if found or (line in notes and line in mentions and (keyless or entity.load != "full")):
            rows.purged[number] = line
        elif faulty and (
            line in torn or (not placed and (keyless or computed or line in mentions))
        ):
            rows.doubtful[number] = line
    return rows


def find_unread_rows(
    entity: Entity, source: Source, purged: Purges, traces: Traces, scratch: Scratch
) -> set[int]:
    """The lines to go from a table that is not loaded. A row that is no key's is searched whole."""
    keys = Shaper(entity, source, careful=True, purged=purged).keys()
    found = {line for (line,) in scratch.bench.rows(f"SELECT line FROM ({keys}) WHERE found")}
    keyless = f"SELECT line FROM ({keys}) WHERE keyless"
    if source.extras or len(source.cells) > 1:
        alone = "len(list_filter(cells, lambda cell: cell <> '')) = 1"
        keyless += f" UNION SELECT line FROM {source.relation} WHERE {alone}"
    return found | traces.in_rows(_records(source, keyless, scratch))


def _records(source: Source, lines: str, scratch: Scratch) -> list[Record]:
    """The rows on these lines, in the formats whose rows are lists of cells."""
    if not source.label:
        return []
    query = f"SELECT line, cells FROM {source.relation} SEMI JOIN ({lines}) USING (line)"
    return [Record(line, cells) for line, cells in scratch.bench.rows(query)]


def _rejoined(entity: Entity, row: Record) -> Record:
    """What a leading key may have been, had it a delimiter in it and no quotes around it."""
    delimiters = [entity.csv.delimiter] if entity.csv.delimiter else DELIMITERS
    joints = [joint for each in delimiters for joint in (each, f"{each} ")]
    ends = range(2, min(len(row.cells), _MOST_PIECES) + 1)
    return Record(row.line, [joint.join(row.cells[:end]) for joint in joints for end in ends])


def _is_note(row: Record) -> bool:
    return sum(bool(cell.strip(BLANKS)) for cell in row.cells) == 1
