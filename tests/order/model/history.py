"""What the warehouse must hold, worked out from scratch in plain Python after every step.

It shares no code with Lakefall, and knows nothing of ledgers, stages or repairs.
"""

from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import NamedTuple

KEYS = "abc"
MARKER = "_SUCCESS"
OPEN = datetime(9999, 12, 31)


@dataclass(frozen=True)
class Shape:
    """An entity's settings. `layout` is how its paths tell the time."""

    history: str = "scd2"
    load: str = "incremental"
    layout: str = "daily"
    effective_at: bool = False
    deleted_when: bool = False
    untracked: bool = False
    bad_rows: bool = False

    @property
    def dated(self):
        return not self.layout.startswith("undated")


class Row(NamedTuple):
    k: str
    v: str | None = None
    n: int = 0
    at: date | None = None
    # Or "delete", or "bad" for a row whose `n` is no number.
    kind: str = "values"


@dataclass
class File:
    """One version of a landing path. A marker has no `rows`, and finds its `parts` when read."""

    path: str
    rows: tuple[Row, ...] | None
    modified: datetime
    time: datetime
    day: date
    read: bool = False
    withdrawn: bool = False
    parts: list["File"] = field(default_factory=list)


class Delivery(NamedTuple):
    time: datetime
    path: str
    day: date
    rows: list[Row]


class Version(NamedTuple):
    row: Row
    start: datetime
    end: datetime


class Feed:
    """The files of one entity."""

    def __init__(self, shape):
        self.shape = shape
        self.files = []
        self.landing = {}

    def put(self, file):
        self.files.append(file)
        self.landing[file.path] = file

    def announce(self, file):
        """What was overwritten before its first event is never read."""
        if file.read or self.landing[file.path] is not file:
            return
        file.read = True
        if file.rows is None:
            folder = file.path.removesuffix(MARKER)
            file.parts = [
                each
                for path, each in sorted(self.landing.items())
                if path.startswith(folder) and each is not file
            ]
            for part in file.parts:
                part.read = True

    def refuses(self, file):
        rows = file.rows or ()
        bad = sum(row.kind == "bad" for row in rows)
        return bad > len(rows) * (0.5 if self.shape.bad_rows else 0)

    def heads(self):
        """The paths that can be withdrawn."""
        in_parts = self.shape.layout == "parts"
        return sorted({f.path for f in self.files if f.read and (f.rows is None) == in_parts})

    def news(self, path):
        """A path's versions, oldest first. At a dated path, the same content again is none."""
        found = []
        for file in sorted(self.files, key=lambda each: each.modified):
            if file.path == path and file.read:
                may_repeat = found and self.shape.dated and file.rows is not None
                if not (may_repeat and found[-1].rows == file.rows):
                    found.append(file)
        return found

    def withdraw(self, path):
        standing = [file for file in self.news(path) if not file.withdrawn]
        if not self.shape.dated:
            standing = [file for file in standing if not self.refuses(file)][-1:]
        for file in standing:
            file.withdrawn = True

    def release(self, path):
        withdrawn = [file for file in self.news(path) if file.withdrawn]
        for file in withdrawn if self.shape.dated else withdrawn[-1:]:
            file.withdrawn = False

    def deliveries(self):
        found = []
        for path in self.heads():
            good = [
                Delivery(file.time, path, file.day, rows)
                for file in self.news(path)
                if not file.withdrawn and (rows := self._rows(file)) is not None
            ]
            found += good[-1:] if self.shape.dated else good
        return sorted(found)

    def _rows(self, file):
        if file.rows is not None:
            return None if self.refuses(file) else list(file.rows)
        parts = [self._mended(part) for part in file.parts]
        return [row for part in parts for row in part.rows] if parts and all(parts) else None

    def _mended(self, part):
        since = (f for f in self.files if f.path == part.path and f.modified >= part.modified)
        return next((file for file in since if file.read and not self.refuses(file)), None)


def loaded(deliveries, mandatory, sync):
    """Of each entity's deliveries, those that a pipeline loads."""
    days = {name: {each.day for each in found} for name, found in deliveries.items()}
    complete = set().union(*days.values()).intersection(*(days[name] for name in mandatory))
    if sync == "pending_up_to_valid_date":
        complete = {d for found in days.values() for d in found if complete and d <= max(complete)}
    return {name: [d for d in found if d.day in complete] for name, found in deliveries.items()}


def timelines(shape, deliveries):
    """For each key, its row at each time that something was said of it. None is a delete."""
    if shape.load == "full":
        deliveries = {each.time: each for each in deliveries}.values()
    said = {key: {} for key in KEYS}
    for delivery in deliveries:
        for row in delivery.rows:
            if row.kind != "bad":
                moment = midnight(row.at) if shape.effective_at else delivery.time
                said[row.k][moment] = row if row.kind == "values" else None
        if shape.load == "full":
            for key in set(KEYS) - {row.k for row in delivery.rows}:
                said[key][delivery.time] = None
    return {key: sorted(moments.items()) for key, moments in said.items()}


def versions(lines, tracked):
    """Repeats of the `tracked` columns collapse, and leave their other values in the version."""
    found = []
    for line in lines.values():
        current = None
        for moment, row in line:
            if current and row and all(getattr(row, c) == getattr(current.row, c) for c in tracked):
                current = current._replace(row=row)
                continue
            if current:
                found.append(current._replace(end=moment))
            current = Version(row, moment, OPEN) if row else None
        if current:
            found.append(current)
    return found


def latest(lines):
    return {key: line[-1][1] for key, line in lines.items() if line and line[-1][1]}


def appended(deliveries):
    return [row for delivery in deliveries for row in delivery.rows if row.kind == "values"]


def by_date(shape, deliveries):
    """The timelines of a dimension that selects the entity as it stood on each date."""
    lines = {key: [] for key in KEYS}
    for day in sorted({delivery.day for delivery in deliveries}):
        members = latest(timelines(shape, [each for each in deliveries if each.day <= day]))
        for key in KEYS:
            lines[key].append((midnight(day), members.get(key)))
    return lines


def status(version, every):
    own = [each for each in every if each.row.k == version.row.k]
    newest = 1 if own[-1].end == OPEN else 0
    return newest - sum(each.start > version.start for each in own)


def look_up(every, key, at):
    """The version that a fact of the date `at` points at, or None for the unknown member."""
    own = [each for each in every if each.row.k == key and at]
    if own and midnight(at) < own[0].start:
        return own[0]
    return next((each for each in own if each.start <= midnight(at) < each.end), None)


def midnight(day):
    return datetime.combine(day, time())
