"""The text of a new `lakefall.yml`, and of what `init` says about it."""

import json
import re
from collections.abc import Iterator, Sequence

from lakefall.operations.starter.keys import KeyGuess
from lakefall.operations.starter.proposal import Proposal, ProposedColumn
from lakefall.settings.paths import PathPattern

_START = """\
# Each entity is a kind of file under landing/, and the table that keeps its history.
# `lakefall validate` checks this file, and `lakefall run` loads what has landed.
entities:
"""
EXAMPLE = (
    _START
    + """\
  customer:
    path: customer/{date}.csv  # Such as landing/customer/2031-01-31.csv.
    key: [id]
    load: incremental  # Or full, if each file has every row, so that absent keys end.
    history: scd2  # Or versioned, scd1 (latest row only), append (every row).
    columns:
      id: int
      name: text(100)
      balance: decimal(12,2)
      since: {type: date, optional: true}
"""
)


def settings_text(proposals: Sequence[Proposal]) -> str:
    return _START + "\n".join(
        "".join(f"  {line}\n" for line in _entity(proposal)) for proposal in proposals
    )


def _entity(proposal: Proposal) -> Iterator[str]:
    group = proposal.group
    yield f"{_quoted(group.name)}:"
    dated = PathPattern(group.pattern).dated
    about_path = "" if dated else "  # No {date}, so each overwrite is a new delivery."
    yield f"  path: {_quoted(group.pattern)}{about_path}"
    if proposal.key.is_taken:
        yield f"  key: {_list(proposal.key.columns)}  # Unique in the samples. Is it always?"
        has_parts = "part-*" in group.pattern
        when = "with `complete_on`, if the parts have" if has_parts else "if each file has"
        yield f"  load: incremental  # Or full {when} every row, so that absent keys end."
    else:
        yield f"  # {_why_no_key(proposal.key)}"
        yield "  history: append  # Keeps every row, also one that is sent again. Or give a `key`."
    if proposal.null_values:
        yield f"  null_values: {_list(proposal.null_values)}"
    csv = []
    if proposal.encoding != "utf-8":
        csv.append(f"encoding: {_quoted(proposal.encoding)}")
    if proposal.decimal == ",":
        csv.append('decimal: ","')
    if not proposal.header:
        csv.append("header: false")
    if csv:
        yield f"  csv: {{{', '.join(csv)}}}"
    yield "  columns:"
    for column in proposal.columns:
        note = f"  # {column.guess.note}" if column.guess.note else ""
        yield f"    {_quoted(column.name)}: {_column(column)}{note}"


def _why_no_key(key: KeyGuess) -> str:
    if not key.columns:
        return "No column looks like a key."
    return f"{_list(key.columns)} is not taken as the key: {key.objection}."


def _column(column: ProposedColumn) -> str:
    more = [f"aliases: {_list([column.header])}"] if column.header != column.name else []
    more += ["optional: true"] if column.optional else []
    more += [f"format: {_quoted(column.guess.format)}"] if column.guess.format else []
    kind = str(column.guess.type)
    return f"{{type: {_quoted(kind)}, {', '.join(more)}}}" if more else kind


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _quoted(text: str) -> str:
    """Bare only where every YAML reader takes it for text."""
    special = text.lower() in ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
    if re.fullmatch(r"[^\W\d]([\w ./-]*\w)?", text) and not special:
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def summary(proposal: Proposal) -> Iterator[str]:
    group = proposal.group
    start = f"{group.name}: {group.pattern}, {proposal.rows:,} rows"
    if proposal.key.is_taken:
        yield f"{start}, key {', '.join(proposal.key.columns)}"
    else:
        yield f"{start}, no key, so every row is appended"
        yield f"  {_why_no_key(proposal.key)} If files send rows again, give a `key`."
    if proposal.null_values:
        yield f"  {', '.join(proposal.null_values)} means no value"
    if proposal.decimal == ",":
        yield "  the comma is the decimal mark"
    if not proposal.header:
        yield "  there is no header, so name the columns yourself"
    for column in proposal.columns:
        if column.guess.format:
            yield f"  {column.name}: written as {column.guess.format}"
        elif column.guess.note:
            yield f"  {column.name}: {column.guess.note}"
