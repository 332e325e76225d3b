"""Totals and trailers: the lines that end a table, and are none of its rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from lakefall.formats import limits
from lakefall.formats.headers import BLANKS, filled_width
from lakefall.formats.original import Original
from lakefall.formats.sql import matches
from lakefall.settings.project import Entity

Line = TypeVar("Line")

ADVICE = "set `footer` to a regular expression that matches the file's last lines"
_NONE = "none"
_ONLY_TOTALS = r"(grand|sub)[ -]?totals?"
_TOTALS = rf"{_ONLY_TOTALS}|totals?|sum|summe|gesamt|totaal|totale"
# No more lines than this wait to see whether rows follow them.
_MOST_HELD = 100_000


def is_total(entity: Entity, labels: Sequence[str], bare: str) -> str:
    """SQL for whether a row that is left among the data looks like a total.

    `labels` are its cells that may say so, and `bare` is whether it lacks a member's other text.
    Once `footer` tells the totals, a member may be called Total.
    """

    def says(words: str) -> str:
        # Most rows start with a digit, which is cheaper to see than to match.
        pattern = rf"(?i)\s*({words})\s*:?\s*"
        return " OR ".join(
            f"CASE WHEN {label} BETWEEN '0' AND 'A' THEN false ELSE {matches(label, pattern)} END"
            for label in labels
        )

    if entity.footer == _NONE or not labels:
        return "false"
    test = says(_TOTALS)
    if entity.footer:
        test = f"({test}) AND ({bare} OR {says(_ONLY_TOTALS)})"
    return f"coalesce({test}, false)"


def has_footer(entity: Entity) -> bool:
    return entity.footer not in (None, "", _NONE)


class Footer(Generic[Line]):
    """Cuts the footer off one table. `read` gives a line's text and its cells."""

    def __init__(self, entity: Entity, read: Callable[[Line], tuple[str, Sequence[str]]]) -> None:
        self._pattern = re.compile(entity.footer or "") if has_footer(entity) else None
        self._read = read
        # Both are known once `cut` has ended.
        self.lines: list[Line] = []
        self.lines_before = 0

    def cut(self, batches: Iterable[list[Line]]) -> Iterator[list[Line]]:
        """The lines, but for the last ones that are blank or match `footer`."""
        for batch in batches:
            end = len(batch)
            while (
                end
                and self._pattern
                and (self._is_blank(last := batch[end - 1]) or self.match(last))
            ):
                end -= 1
            if end or len(self.lines) > _MOST_HELD:
                rows, self.lines = self.lines + batch[:end], []
                self.lines_before += len(rows)
                yield rows
            self.lines += batch[end:]

    def _is_blank(self, line: Line) -> bool:
        return not filled_width(self._read(line)[1])

    def match(self, line: Line) -> re.Match[str] | None:
        """The line as written, or its cells joined by commas, however a program saved them."""
        if not self._pattern:
            return None
        text, cells = self._read(line)
        joined = ",".join(cells)
        forms = (text.rstrip(BLANKS), joined, joined.strip(BLANKS + ","))
        return next(filter(None, map(self._pattern.fullmatch, forms)), None)

    def count(self, line: Line) -> str | None:
        """What the line has in the group `rows`."""
        found = self.match(line)
        return found.groupdict().get("rows") if found else None

    def counts(self, count: str, line: Line) -> bool:
        return self.count(line) == count

    def stated_rows(self, original: Original) -> int | None:
        """How many rows the trailer counts, if `footer` asks for one."""
        lines = [line for line in self.lines if not self._is_blank(line)]
        if len(lines) > limits.FOOTER_LINES:
            raise original.refusal(
                f"`footer` matches more than its last {limits.FOOTER_LINES} lines, "
                "so it matches rows too; make it narrower"
            )
        if not self._pattern or "rows" not in self._pattern.groupindex:
            return None
        texts = [text for line in lines if (text := self.count(line)) is not None]
        if not texts:
            raise original.refusal(
                "does not end with the trailer that `footer` describes; it may be cut short"
            )
        digits = [re.sub(r"[\s,.']", "", text) for text in texts]
        counts = {int(each) if re.fullmatch(r"\d{1,30}", each) else None for each in digits}
        if len(counts) > 1 or None in counts:
            raise original.refusal(
                "its trailer does not have one number in `footer`'s group `rows`"
            )
        return counts.pop()
