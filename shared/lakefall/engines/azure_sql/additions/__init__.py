"""Writes the T-SQL that gives a remade object what a DBA had added to the old one."""

import re
from collections.abc import Collection, Sequence

from lakefall.db.port import Database
from lakefall.engines.azure_sql.additions import babelfish, sql_server
from lakefall.engines.azure_sql.additions.sql_server import Found, Index, Permission
from lakefall.engines.azure_sql.dialect import IS_STAND_IN, TSQL
from lakefall.tables.additions import Carried, Grant, Remade

_VERBS = {"G": "GRANT", "W": "GRANT", "D": "DENY", "R": "REVOKE"}
_INDEX_KINDS = ("CLUSTERED", "NONCLUSTERED", "CLUSTERED COLUMNSTORE", "NONCLUSTERED COLUMNSTORE")
# Text is matched too, so that brackets inside it are passed over.
_TEXT_OR_COLUMN = re.compile(r"'(?:[^']|'')*'|\[((?:[^\]]|\]\])*)\]")


def carry_over(
    database: Database, objects: Sequence[Remade], granted: Collection[Grant]
) -> list[tuple[Remade, Carried]]:
    is_stand_in = database.execute(f"SELECT 1 WHERE {IS_STAND_IN}")
    catalog = (babelfish.BabelfishCatalog if is_stand_in else sql_server.SqlServerCatalog)(database)
    existing = catalog.read([each.old for each in objects])
    outcomes = []
    for remade in objects:
        if found := existing.get(remade.old):
            outcomes.append((remade, _put_back(remade, found, granted)))
            if found.permissions:
                catalog.require_control(remade.new)
    return outcomes


def _put_back(remade: Remade, found: Found, granted: Collection[Grant]) -> Carried:
    """Repeat all that was found, but what the settings `granted`: they may have taken it back."""
    carried = Carried(lost=list(found.obstacles))
    for index in found.indexes:
        _index(remade, index, carried)
    roles = {role.lower() for role, what in granted if what == TSQL.table(remade.old)}
    _permissions(remade, found.permissions, roles, carried)
    for each in found.properties:
        on = ["SCHEMA", remade.new.schema, remade.kind, remade.new.name]
        if column := each.column and remade.new_name(each.column):
            on += ["COLUMN", column]
        if column or not each.column:
            arguments = ", ".join(map(TSQL.text, (each.name, each.text, *on)))
            carried.statements.append(f"EXEC sp_addextendedproperty {arguments};")
    carried.lost += [f"the column {name}" for name in found.columns if remade.is_added(name)]
    return carried


def _permissions(
    remade: Remade, permissions: Sequence[Permission], roles: Collection[str], carried: Carried
) -> None:
    # A statement about an object clears what was said of its columns, so columns come last.
    in_order = sorted(permissions, key=lambda p: (bool(p.column), len(_grantors(p, permissions))))
    for each in in_order:
        is_own = each.name in ("SELECT", "EXECUTE") and each.grantee.lower() in roles
        words = f"the {_VERBS[each.state]} of {each.name} on {each.column} for {each.grantee}"
        if each.column and not remade.new_name(each.column):
            carried.lost.append(f"{words}, a column that goes")
        elif is_own and each.state == "R":
            carried.lost.append(f"{words}, which `grants` would undo (a DENY would stay)")
        elif not (is_own and each.state == "G" and not each.column):
            carried.statements.append(_permission(remade, each, permissions))


def _permission(remade: Remade, permission: Permission, others: Sequence[Permission]) -> str:
    verb, on, ending = _VERBS[permission.state], TSQL.table(remade.new), ""
    if permission.state == "W":
        ending = " WITH GRANT OPTION"
    if permission.column:
        on += f" ({_quoted(remade, permission.column)})"
        whole = ("W", permission.name, permission.grantee, None)
        if not ending and any(whole == (p.state, p.name, p.grantee, p.column) for p in others):
            verb, ending = "REVOKE GRANT OPTION FOR" if verb == "GRANT" else verb, " CASCADE"
    if verb == "GRANT" and (grantors := _grantors(permission, others)):
        ending += f" AS {TSQL.quote(grantors[0])}"
    to = "FROM" if verb.startswith("REVOKE") else "TO"
    return f"{verb} {permission.name} ON {on} {to} {TSQL.quote(permission.grantee)}{ending};"


def _grantors(permission: Permission, others: Sequence[Permission]) -> list[str]:
    """Who passed it on by a grant option, nearest first. A REVOKE of theirs must still cascade."""
    had_it_from = {
        each.grantee: each.grantor
        for each in others
        if (each.state, each.name) == ("W", permission.name)
        if each.column in (None, permission.column)
    }
    chain, grantor = [], permission.grantor
    while grantor is not None and grantor in had_it_from:
        chain.append(grantor)
        grantor = had_it_from.pop(grantor)
    return chain


def _index(remade: Remade, index: Index, carried: Carried) -> None:
    is_own_key = index.is_primary_key and [name.lower() for name, _ in index.keys] == [
        (remade.old_key or "").lower()
    ]
    if index.kind == "HEAP" or is_own_key or index.name in remade.old_indexes:
        carried.statements += _compression(remade, index)
    elif obstacle := _obstacle(remade, index):
        carried.lost.append(f"the index {index.name}, {obstacle}")
    else:
        carried.statements.append(_create_index(remade, index))
        if index.is_disabled:
            on = TSQL.table(remade.new)
            carried.statements.append(f"ALTER INDEX {TSQL.quote(index.name)} ON {on} DISABLE;")


def _compression(remade: Remade, index: Index) -> list[str]:
    """What compresses a heap, or an index that Lakefall makes itself, as it was before."""
    if index.compression not in ("ROW", "PAGE") or remade.kind != "TABLE":
        return []
    table = TSQL.table(remade.new)
    rebuild = f"REBUILD WITH (DATA_COMPRESSION = {index.compression});"
    if index.kind in ("HEAP", "CLUSTERED"):
        return [f"ALTER TABLE {table} {rebuild}"]
    if index.name in remade.new_indexes:
        return [f"ALTER INDEX {TSQL.quote(index.name)} ON {table} {rebuild}"]
    return []


def _obstacle(remade: Remade, index: Index) -> str | None:
    keys = [name for name, _ in index.keys]
    filtered = [name.replace("]]", "]") for name in _TEXT_OR_COLUMN.findall(index.filter or "")]
    listed = [] if index.kind == "CLUSTERED COLUMNSTORE" else [*keys, *index.included]
    if index.is_primary_key:
        return "which is a primary key"
    if remade.kind != "TABLE":
        return f"which a {remade.kind.lower()} cannot have"
    if index.kind not in _INDEX_KINDS:
        return f"which is of the kind {index.kind}"
    if index.kind.startswith("CLUSTERED") and remade.has_key:
        return "which is clustered, as the table's primary key will be"
    if index.name in remade.new_indexes:
        return "whose name Lakefall needs"
    if gone := [name for name in (*listed, *filtered) if name and not remade.new_name(name)]:
        return f"whose column {gone[0]} goes"
    successors = (remade.columns.get(name.lower()) for name in keys)
    if long := [each.name for each in successors if each and each.type.is_long]:
        return f"whose column {long[0]} becomes too long for an index"
    return None


def _create_index(remade: Remade, index: Index) -> str:
    def renamed(found: re.Match[str]) -> str:
        return _quoted(remade, found[1].replace("]]", "]")) if found[1] else found[0]

    kind = f"UNIQUE {index.kind}" if index.is_unique else index.kind
    parts = [f"CREATE {kind} INDEX {TSQL.quote(index.name)} ON {TSQL.table(remade.new)}"]
    if index.kind != "CLUSTERED COLUMNSTORE":
        keys = [f"{_quoted(remade, name)} {'DESC' if down else 'ASC'}" for name, down in index.keys]
        if keys:
            parts.append(f"({', '.join(keys)})")
        if included := ", ".join(_quoted(remade, name) for name in index.included):
            parts.append(f"INCLUDE ({included})" if keys else f"({included})")
    if index.filter:
        parts.append(f"WHERE {_TEXT_OR_COLUMN.sub(renamed, index.filter)}")
    options = list(index.options)
    if index.compression not in ("NONE", "COLUMNSTORE"):
        options.append(f"DATA_COMPRESSION = {index.compression}")
    if options:
        parts.append(f"WITH ({', '.join(options)})")
    return " ".join(parts) + ";"


def _quoted(remade: Remade, column: str) -> str:
    return TSQL.quote(remade.new_name(column) or column)
