"""Short digests that tell whether settings have changed."""

import dataclasses
import hashlib
from functools import cache

import msgspec


def fingerprint(*values: object) -> str:
    """A digest of the values, which is the same in every process."""
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:16]


def chosen(value: object, *only: str) -> object:
    """The value without the settings that have their default, at any depth. So a setting that a
    later release adds changes no fingerprint until it is used. `only` limits the top level."""
    if isinstance(value, dict):
        return {name: chosen(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [chosen(each) for each in value]
    kind: type = type(value)
    if (defaults := _defaults(kind)) is None:
        return value
    given = ((name, getattr(value, name)) for name in sorted(only or defaults))
    return {name: chosen(each) for name, each in given if each != defaults[name]}


@cache
def _defaults(kind: type) -> dict[str, object] | None:
    if issubclass(kind, msgspec.Struct):
        return {
            each.name: each.default_factory() if callable(each.default_factory) else each.default
            for each in msgspec.structs.fields(kind)
        }
    if dataclasses.is_dataclass(kind):
        return {each.name: each.default for each in dataclasses.fields(kind)}
    return None
