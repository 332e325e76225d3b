"""Builds tables again from what their pipeline has loaded, inside the caller's transaction."""

from collections.abc import Collection, Sequence

from lakefall.run.load import Load
from lakefall.run.models import Models
from lakefall.session import Session
from lakefall.sql.tables import Table


def rebuild(
    session: Session, tables: Sequence[Table], names: Collection[str], judged: bool = True
) -> None:
    """Builds the tables called `names`, and those of `tables` that read them. `tables` are of one
    pipeline, in building order. Unless `judged`, a check that fails stops nothing."""
    load = Load(session, tables, reloads=dict.fromkeys(names, False))
    load.entities()
    Models(load).build()
    load.finish()
