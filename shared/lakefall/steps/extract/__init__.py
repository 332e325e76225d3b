"""The step before the file: reads an entity's `source` table into landing, as Parquet."""

from lakefall.steps.extract.state import follow_rename
from lakefall.steps.extract.step import Extracted, extract, scheduled_entities

__all__ = ["Extracted", "extract", "follow_rename", "scheduled_entities"]
