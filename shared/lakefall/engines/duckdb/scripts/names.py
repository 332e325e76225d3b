"""Tables' names as a script writes them. The schema is empty if it names none."""

from sqlglot import exp

from lakefall.core.tables import Name

DEFAULT_SCHEMA = ("", "dbo")


def text_of(identifier: exp.Expr) -> str:
    """sqlglot takes the # off the name of a temporary table."""
    if identifier.args.get("global_"):
        return f"##{identifier.name}"
    return f"#{identifier.name}" if identifier.args.get("temporary") else identifier.name


def name_of(table: exp.Expr) -> Name:
    return Name(table.text("db"), text_of(table.this))


def same_table(one: Name, other: Name) -> bool:
    schemas = {one.schema.lower(), other.schema.lower()}
    same_schema = len(schemas) == 1 or schemas.issubset(DEFAULT_SCHEMA)
    return same_schema and one.name.lower() == other.name.lower()


def shown(name: Name) -> str:
    return ".".join(filter(None, name))
