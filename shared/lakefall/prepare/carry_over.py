"""What a DBA added to tables and views, and that making them again would lose."""

from lakefall.prepare.script import Difference
from lakefall.warehouse.port import Warehouse


def carry_over(warehouse: Warehouse, difference: Difference) -> list[str]:
    """The statements to run straight after `object_script`. Call it before that has run."""
    return []
