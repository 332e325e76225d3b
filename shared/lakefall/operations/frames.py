"""Query results as DataFrames."""

from typing import TYPE_CHECKING

from lakefall.db.port import Result

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(result: Result) -> "DataFrame":
    """`pandas.array` picks nullable types, so a NULL beside a long id does not make it a float."""
    import pandas

    columns = list(zip(*result.rows, strict=True)) or [()] * len(result.columns)
    frame = pandas.DataFrame({index: pandas.array(list(v)) for index, v in enumerate(columns)})
    return frame.set_axis(result.columns, axis="columns")
