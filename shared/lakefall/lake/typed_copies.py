"""Reads the lake's Parquet files on the workbench, and takes the digest of a typed copy."""

from lakefall.core.rows import Op, Reading
from lakefall.lake.workbench import Workbench, literal, quote
from lakefall.storage.port import Storage

# It covers all values, whatever the order of rows. DuckDB's hash may change between its releases,
# so the first part is the hash of constants: digests compare only if that part is the same.
_DIGEST = (
    "hash('a', 1::BIGINT, 1.5::DOUBLE, 1.5::DECIMAL(38, 9), DATE '2031-01-01', NULL), "
    "count(*), sum(hash(*COLUMNS(*)))"
)


def parquet_at(bench: Workbench, storage: Storage, path: str) -> str:
    return f"read_parquet({literal(bench.location(storage, path))}, hive_partitioning = false)"


def summarize(bench: Workbench, rows: str, effective_at: str | None = None) -> Reading:
    """The count, first and last times, and digest of a typed copy's `rows`, from one scan."""
    time = f"{quote(effective_at)}::TIMESTAMP" if effective_at else "NULL"
    real = f"FILTER (_op <> {Op.NOTHING:d})"
    [(count, first, last, *digest)] = bench.rows(
        f"SELECT count(*) {real}, min({time}) {real}, max({time}) {real}, {_DIGEST} FROM {rows}"
    )
    return Reading(count, first, last, digest="-".join(f"{part or 0:x}" for part in digest))
