"""What the database's catalog says of one object."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Permission:
    """`state` is GRANT, grant WITH GRANT OPTION, DENY, or a column's exception by REVOKE."""

    state: Literal["G", "W", "D", "R"]
    name: str
    grantee: str
    grantor: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Index:
    """A table's heap is an index too, of the `kind` HEAP, because it can be compressed."""

    name: str
    kind: str = "NONCLUSTERED"
    is_unique: bool = False
    is_primary_key: bool = False
    # Each key column, and whether it descends.
    keys: list[tuple[str, bool]] = field(default_factory=list)
    included: list[str] = field(default_factory=list)
    # With its columns in brackets.
    filter: str | None = None
    compression: str = "NONE"
    options: list[str] = field(default_factory=list)
    is_disabled: bool = False


@dataclass(frozen=True)
class Property:
    """An extended property, such as MS_Description."""

    name: str
    text: str
    column: str | None = None


@dataclass
class Found:
    """`obstacles` are the things that cannot be carried over, in words."""

    columns: list[str] = field(default_factory=list)
    permissions: list[Permission] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    properties: list[Property] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
