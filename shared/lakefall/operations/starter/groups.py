"""Sorts sample files into entities, by what their paths have in common."""

import re
from collections.abc import Iterable
from itertools import chain, count

from msgspec import Struct

from lakefall.formats.registry import CONTAINERS, FORMATS
from lakefall.settings.paths import PathPattern, is_temporary
from lakefall.settings.validation import MAX_NAME_LENGTH

_EXTENSIONS = "|".join(extension for each in FORMATS for extension in each.extensions)
_CONTAINERS = "|".join(re.escape(each.suffix) for each in CONTAINERS)
_ENDING = re.compile(rf"(\.snappy)?\.({_EXTENSIONS})({_CONTAINERS})$", re.IGNORECASE)
_YEAR = r"(?:19|20)\d\d"
_DAY = rf"(?:{_YEAR}-\d\d-\d\d|{_YEAR}\d{{4}})"
_DATES = (
    (rf"(?<!\d){_DAY}([-_T ]?)(?:\d{{6}}|\d{{4}})(?!\d)", r"{date}\1{time}"),
    (rf"(?<!\d){_DAY}(?!\d)", "{date}"),
    (rf"(?<!\d){_YEAR}([/_.]|/month=)\d\d?([/_.]|/day=)\d\d?(?!\d)", r"{year}\1{month}\2{day}"),
    (rf"(?<!\d){_YEAR}([-/_]|/month=)\d\d(?!\d)", r"{year}\1{month}"),
)
_PART = re.compile(r"(?<![^/])part-\d[^/]*?(?=(\.[a-z]+)+$)")


class SampleGroup(Struct, frozen=True):
    """The samples of one entity. `files` are paths under their folder, and later under landing."""

    name: str
    pattern: str
    files: list[str]


def is_sample(path: str) -> bool:
    return bool(_ENDING.search(path)) and not is_temporary(path) and not re.search(r"(^|/)\.", path)


def group(paths: Iterable[str], fallback_name: str) -> list[SampleGroup]:
    files: dict[str, list[str]] = {}
    for path in sorted(paths):
        files.setdefault(pattern_of(path), []).append(path)
    groups: dict[str, SampleGroup] = {}
    for pattern, members in files.items():
        wanted = _name_of(pattern) or _name_of(fallback_name) or "data"
        choices = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
        name = next(each for each in choices if each not in groups)
        groups[name] = SampleGroup(name, pattern, members)
    return list(groups.values())


def pattern_of(path: str) -> str:
    plain = _ENDING.sub(lambda ending: ending[0].lower(), re.sub(r"[{}*\\]", "?", path))
    plain = _PART.sub("part-*", plain)
    for found, fields in _DATES:
        dated = PathPattern(re.sub(found, fields, plain))
        if dated.dated and dated.match(path):
            return dated.text
    return plain


def _name_of(pattern: str) -> str:
    text = re.sub(r"\w+=|T?\{\w+\}|part-\*", " ", _ENDING.sub("", pattern))
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())
    name = "_".join(dict.fromkeys(words))[: MAX_NAME_LENGTH - 10].rstrip("_")
    return name if not name or name[0].isalpha() else f"data_{name}"
