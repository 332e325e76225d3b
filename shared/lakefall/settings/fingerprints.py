"""Short digests that tell whether settings have changed."""

import dataclasses
import hashlib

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
    if (defaults := _defaults(value)) is None:
        return value
    given = ((name, getattr(value, name)) for name in sorted(only or defaults))
    return {name: chosen(each) for name, each in given if each != defaults[name]}


def _defaults(value: object) -> dict[str, object] | None:
    if isinstance(value, msgspec.Struct):
        return {
            each.name: each.default_factory() if callable(each.default_factory) else each.default
            for each in msgspec.structs.fields(value)
        }
    if dataclasses.is_dataclass(value):
        return {each.name: each.default for each in dataclasses.fields(value)}
    return None
