"""The ledger: an index of the lake, and the record of what each pipeline has loaded."""

from lakefall.db.port import Warehouse
from lakefall.ledger.assets import Assets
from lakefall.ledger.choices import Choices
from lakefall.ledger.decisions import Decisions
from lakefall.ledger.findings import Findings
from lakefall.ledger.loads import Loads
from lakefall.ledger.messages import Outbox, Poison
from lakefall.ledger.overview import Overview
from lakefall.ledger.runs import Runs
from lakefall.ledger.tables import State, Tables
from lakefall.ledger.work import Changes, Reloads


class Ledger:
    def __init__(self, warehouse: Warehouse) -> None:
        self.assets = Assets(warehouse)
        self.changes = Changes(warehouse)
        self.choices = Choices(warehouse)
        self.decisions = Decisions(warehouse)
        self.findings = Findings(warehouse)
        self.loads = Loads(warehouse)
        self.outbox = Outbox(warehouse)
        self.overview = Overview(warehouse)
        self.poison = Poison(warehouse)
        self.reloads = Reloads(warehouse)
        self.runs = Runs(warehouse)
        self.state = State(warehouse)
        self.tables = Tables(warehouse)
