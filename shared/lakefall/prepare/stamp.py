"""What tells whether a warehouse is prepared for the settings and for this release."""

from functools import cache

from lakefall.settings.fingerprints import fingerprint
from lakefall.settings.project import Project
from lakefall.sql.render import TEMPLATES

# The name under which the ledger keeps the stamp that it was last prepared with.
PREPARED = "prepared"


@cache
def _generator() -> str:
    """Changes with the code that writes the SQL, so that an upgrade prepares again."""
    library = TEMPLATES.parents[1]
    files = [*TEMPLATES.rglob("*.j2"), *library.glob("sql/*.py"), *library.glob("models/**/*.py")]
    return fingerprint([file.read_text(encoding="utf-8") for file in sorted(files)])


def stamp_of(project: Project) -> str:
    return fingerprint(project.fingerprint, _generator())
