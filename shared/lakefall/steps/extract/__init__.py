"""The step before the file: reads an entity's `source` table into landing, as Parquet."""

from lakefall.steps.extract.state import follow_rename
from lakefall.steps.extract.step import Extracted, due, extract

__all__ = ["Extracted", "due", "extract", "follow_rename"]
