"""What tells whether a warehouse is prepared for the settings and for this release."""

from functools import cache
from pathlib import Path

from lakefall.core.errors import Superseded
from lakefall.ledger import Ledger
from lakefall.ledger.tables import ENGINE
from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.project import Project
from lakefall.steps.session import Session

# The name under which the ledger keeps the stamp that it was last prepared with.
PREPARED = "prepared"
SUPERSEDED = (
    "the warehouse is prepared for other settings, or by another release, so this work is left "
    "alone; if these are the right ones, `lakefall prepare` applies them"
)


WRITES_SQL = (
    "core/tables.py",
    "db/dialect.py",
    "db/templates.py",
    "compiler/**/*.py",
    "lake/workbench/lowering/*.py",
    "tables/**/*.j2",
    "tables/**/*.py",
    "engines/**/*.py",
    "steps/prepare/*.py",
)


@cache
def _generator() -> str:
    """Changes with the code that writes the SQL, so that an upgrade replaces its procedures.

    It has no part in whether rows are built again.
    """
    library = Path(__file__).parents[2]
    files = sorted(file for pattern in WRITES_SQL for file in library.glob(pattern))
    return fingerprint([file.read_text(encoding="utf-8") for file in files])


def stamp_of(project: Project) -> str:
    return f"{project.fingerprint} {_generator()}"


def read_stamp(ledger: Ledger) -> tuple[str | None, str]:
    """What the warehouse was last prepared with, and the mark of the engine that has its tables."""
    found = ledger.state.some(PREPARED, ENGINE)
    return found.get(PREPARED), found.get(ENGINE, "")


def has_other_settings(stamp: str, project: Project) -> bool:
    """False for a stamp of format 1, which does not tell the settings from the release."""
    settings, _, generator = stamp.partition(" ")
    return bool(generator) and settings != project.fingerprint


def require_stamp(session: Session) -> None:
    """Call it under a pipeline's lock, which whoever prepares other settings must hold too."""
    if session.ledger.state.get(PREPARED) != stamp_of(session.project):
        raise Superseded(SUPERSEDED)
