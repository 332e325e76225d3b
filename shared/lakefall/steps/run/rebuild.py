"""Builds tables again from what their pipeline has loaded, inside the caller's transaction."""

from collections.abc import Collection, Sequence

from lakefall.core.errors import CheckFailed
from lakefall.core.tables import Table
from lakefall.steps.run.faults import Fault
from lakefall.steps.run.load import Load
from lakefall.steps.run.models import Models
from lakefall.steps.run.verdict import failed_checks, passes
from lakefall.steps.session import Session


def rebuild(
    session: Session, tables: Sequence[Table], names: Collection[str], judged: bool = True
) -> None:
    """Builds the tables called `names`, and those of `tables` that read them. `tables` are of one
    pipeline, in building order. Unless `judged`, a check that fails stops nothing."""
    load = Load(session, tables, reloads=dict.fromkeys(names, False))
    load.entities()
    try:
        Models(load).build()
    except Fault as fault:
        raise fault.as_error(str(fault)) from fault
    load.finish()
    if judged and not passes(session, tables):
        raise CheckFailed(failed_checks(session, tables))
