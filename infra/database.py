"""Gives the Function App a user in the database."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from uuid import UUID

from infra.az import Resource, az
from lakefall.core.errors import LakefallError, TransientError
from lakefall.db.azure_sql import open_azure_sql
from lakefall.engines.azure_sql.dialect import TSQL
from lakefall.settings.project import Project

# A paused database takes a minute to resume, and a firewall rule up to five to apply.
ATTEMPTS, PAUSE_SECONDS = 30, 10
_RULE = "lakefall-deploy"
_BLOCKED = re.compile(r"IP address '([\d.]+)' is not allowed")


def user_script(project: Project, name: str, client_id: str) -> str:
    """Made from the identity's client ID, which takes no permission on the directory."""
    user, sid = TSQL.quote(name), f"0x{UUID(client_id).bytes_le.hex()}"
    named = f"SELECT 1 FROM sys.database_principals WHERE name = {TSQL.text(name)}"
    # Only an owner may change the service tier, or make roles and grant to them.
    owner = any(each.scale_up or each.grants for each in project.pipelines.values())
    statements = [
        f"IF EXISTS ({named} AND sid <> {sid}) DROP USER {user}",
        f"IF NOT EXISTS ({named}) CREATE USER {user} WITH SID = {sid}, TYPE = E",
        f"ALTER ROLE db_datareader ADD MEMBER {user}",
        f"ALTER ROLE db_datawriter ADD MEMBER {user}",
        f"ALTER ROLE db_ddladmin ADD MEMBER {user}",
        f"ALTER ROLE db_owner {'ADD' if owner else 'DROP'} MEMBER {user}",
        f"GRANT EXECUTE TO {user}",
        # So that making a table again cannot lose, unseen, what a DBA added to it.
        f"GRANT VIEW DEFINITION, VIEW ANY SENSITIVITY CLASSIFICATION TO {user}",
    ]
    return ";\n".join(statements) + ";"


def run_script(connection_string: str, script: str) -> None:
    with open_azure_sql(connection_string, TSQL) as database:
        database.execute(script)


@contextmanager
def reachable(connection_string: str, server: Resource) -> Iterator[None]:
    """Waits until the database answers. If its firewall is in the way, opens it for the block."""
    with ExitStack() as cleanup:
        opened = False
        for attempt in range(1, ATTEMPTS + 1):
            try:
                run_script(connection_string, "SELECT 1")
                break
            except LakefallError as error:
                blocked = _BLOCKED.search(str(error))
                if attempt == ATTEMPTS or not (blocked or isinstance(error, TransientError)):
                    raise
                if blocked and not opened:
                    cleanup.enter_context(_firewall_rule(server, blocked[1]))
                    opened = True
                time.sleep(PAUSE_SECONDS)
        yield


@contextmanager
def _firewall_rule(server: Resource, address: str) -> Iterator[None]:
    rule = server.scope | {"server": server.name, "name": _RULE}
    az("sql server firewall-rule create", **rule, start_ip_address=address, end_ip_address=address)
    try:
        yield
    finally:
        az("sql server firewall-rule delete", **rule)
