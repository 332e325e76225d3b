"""DuckDB's scan of delimited text.

It can lose a row without a word, such as a long last one. So the lines that it is given are
counted, and what it returns must account for them all.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from lakefall.formats import limits
from lakefall.formats.headers import BLANKS, Layout
from lakefall.formats.scratch import Scratch
from lakefall.formats.source import Irregular, Source
from lakefall.lake.workbench import literal


def quick_source(
    blocks: Iterable[str],
    location: str | None,
    delimiter: str,
    spaced: bool,
    layout: Layout,
    scratch: Scratch,
) -> Source:
    """`blocks` hold the rows. They are copied, unless they follow one line at `location`."""
    if layout.strays:
        raise Irregular
    lines = 0

    def counted() -> Iterator[bytes]:
        nonlocal lines
        for block in blocks:
            plain = _unspaced(block, delimiter) if spaced else block
            if _reads_differently(plain, delimiter):
                raise Irregular
            encoded = plain.encode()
            split = encoded.splitlines()
            lines += len(split) - split.count(b"")
            yield encoded

    if location:
        deque(counted(), maxlen=0)
        file = f"{location}, skip = 1"
    else:
        path = scratch.new_path()
        with scratch.write(path) as stream:
            stream.writelines(counted())
        file = scratch.location(path)
    names = [f"c{number}" for number in range(1, len(layout.names) + 1)]
    # With a `nullstr` that never occurs, DuckDB does not overlook a surplus empty field.
    relation = f"""read_csv({file}, auto_detect = false, header = false,
        delim = {literal(delimiter)}, quote = '"', escape = '"', nullstr = chr(0),
        columns = {{{", ".join(f"{name}: 'VARCHAR'" for name in names)}}},
        compression = 'none', hive_partitioning = false, buffer_size = {8 * limits.MB},
        max_line_size = {2 * limits.MB})"""
    cell = "nullif(c{}, '')"
    return Source(
        relation,
        layout.cells(cell),
        layout.extras(relation, "c{}", scratch),
        label=f"coalesce({', '.join(map(cell.format, range(1, len(names) + 1)))})",
        lines=lines,
        span=_span(names),
        blank=_is_blank(names, layout),
    )


def _span(names: list[str]) -> str:
    """Each run of line ends in a quoted value lies between two lines that are not empty."""
    row = f"concat_ws(',', {', '.join(names)})"
    runs = rf"len(regexp_extract_all({row}, '[\r\n]+'))"
    return f"CASE WHEN {row} = '' THEN 0 ELSE 1 + {runs} END"


def _is_blank(names: list[str], layout: Layout) -> str:
    """It fails on a row that may not fit the layout."""
    unnamed = ", ".join(chain(["''"], names[layout.named_width :]))
    like_header = "false"
    if header := layout.repeatable:
        like_header = (
            f"c{len(header)} = {literal(header[-1])} AND contains(c1, {literal(header[0])})"
        )
    return f"""CASE
        WHEN concat({unnamed}) <> '' THEN error('a value has no column')
        WHEN {like_header} THEN error('a row may repeat the header')
        WHEN c1 >= '!' AND c1 < chr(127) THEN false
        ELSE trim(concat({", ".join(names)}), {literal(BLANKS)}) = '' END"""


def _unspaced(block: str, delimiter: str) -> str:
    """Without the space after each delimiter, where it takes no parser to find those."""
    if block.startswith(" ") or any(
        each in block for each in ('"', f"{delimiter}  ", "\n ", "\r ")
    ):
        raise Irregular
    return block.replace(f"{delimiter} ", delimiter)


def _reads_differently(block: str, delimiter: str) -> bool:
    """DuckDB drops spaces around quotes, and a byte order mark."""
    if "\0" in block or block.startswith(("\ufeff", ' "')):
        return True
    if '"' not in block:
        return False
    edge = rf"[\r\n{re.escape(delimiter)}]"
    return bool(re.search(rf'"(?:(?<={edge} ")| +(?:"|{edge}|\Z))', block))
