"""Landing path patterns: which files belong to an entity, and the time that a path gives."""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from msgspec import Struct

_FIELDS = {
    "date": r"\d{4}-\d\d-\d\d|\d{8}",
    "year": r"\d{4}",
    "month": r"\d\d?",
    "day": r"\d\d?",
    "time": r"\d{6}|\d{4}",
}
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*?", "*": "[^/]*?", "?": "[^/]"}
_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/?|\*|\?)")
# What writers call a file until it is complete, and what editors and file managers leave behind.
_TEMPORARY = re.compile(
    r"(^|/)(_temporary/|(\.|~\$)[^/]*$)|\.(tmp|part|filepart|crdownload|_copying_)$", re.IGNORECASE
)


def is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.search(path))


def folder_of(path: str) -> str:
    """The path up to and including its last slash."""
    return path[: path.rfind("/") + 1]


def outermost(folders: Iterable[str]) -> tuple[str, ...]:
    """The folders that lie inside none of the others, sorted."""
    found: list[str] = []
    for folder in sorted(folders):
        if not (found and folder.startswith(found[-1])):
            found.append(folder)
    return tuple(found)


class PathMatch(Struct, frozen=True):
    """A path that fits a pattern, with the time that it holds, if any."""

    time: datetime | None


class PathPattern(Struct, frozen=True, dict=True):
    text: str

    @cached_property
    def fields(self) -> frozenset[str]:
        return frozenset(re.findall(r"\{([^{}]*)\}", self.text))

    @property
    def dated(self) -> bool:
        return bool(self.fields & {"date", "year"})

    @cached_property
    def prefix(self) -> str:
        """What every matching path starts with."""
        return _TOKEN.split(self.text)[0]

    def problem(self) -> str | None:
        """Why this is no usable pattern, if it is not."""
        if unknown := sorted(self.fields - _FIELDS.keys()):
            return f"unknown field {{{unknown[0]}}}; the fields are {', '.join(_FIELDS)}"
        if "\\" in self.text or {"", ".", ".."} & set(self.text.split("/")):
            return "must be a file pattern under landing, with single forward slashes"
        needs = {"month": "year", "day": "month", "time": "day"}
        for name, needed in needs.items():
            if name in self.fields and not self.fields & {"date", needed}:
                return f"{{{name}}} needs {{date}} or {{{needed}}} beside it"
        return None

    def match(self, path: str) -> PathMatch | None:
        found = self._regex.fullmatch(path) if path.startswith(self.prefix) else None
        if found is None:
            return None
        if not self.dated:
            return PathMatch(None)
        parts = found.groupdict()
        day = parts.get("date", "").replace("-", "") or (
            f"{parts['year']}{parts.get('month', '1'):0>2}{parts.get('day', '1'):0>2}"
        )
        try:
            return PathMatch(datetime.fromisoformat(f"{day}T{parts.get('time', '0000')}"))
        except ValueError:
            return None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        pieces: list[str] = []
        seen: set[str] = set()
        stem, extension = re.findall(r"(?s)^(.*?)((?:\.\w+)*)$", self.text)[0]
        for token in _TOKEN.split(stem):
            name = token[1:-1]
            if token in _WILDCARDS:
                pieces.append(_WILDCARDS[token])
            elif token.startswith("{") and name in _FIELDS:
                first = f"(?P<{name}>{_FIELDS[name]})"
                pieces.append(f"(?P={name})" if name in seen else first)
                seen.add(name)
            else:
                pieces.append(re.escape(token))
        # Windows tools save `.CSV`, so the extension alone ignores letter case.
        return re.compile(f"{''.join(pieces)}(?i:{re.escape(extension)})", re.ASCII | re.DOTALL)
