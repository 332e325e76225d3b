"""What is done with a typed copy once it is written: described, compared, and cleared of keys."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from lakefall.core.assets import Asset
from lakefall.core.errors import Gone, WorkbenchError
from lakefall.core.rows import Op, Reading
from lakefall.lake.lake import Lake
from lakefall.lake.purged import Purges
from lakefall.lake.records import Outcome
from lakefall.lake.workbench import Workbench, literal, open_workbench, quote, sql_type
from lakefall.settings.project import Entity
from lakefall.storage.port import Storage

# What a query selects for the digest of a typed copy's values, in any order. DuckDB's hash may
# change between its releases, so the first part tells which one the digest was made with.
_DIGEST = (
    "hash('a', 1::BIGINT, 1.5::DOUBLE, 1.5::DECIMAL(38, 9), DATE '2031-01-01', NULL), "
    "count(*), sum(hash(*COLUMNS(*)))"
)


def summary(bench: Workbench, entity: Entity, relation: str) -> Reading:
    """The count, times and digest of a typed copy, from one scan."""
    time = f"{quote(entity.effective_at)}::TIMESTAMP" if entity.effective_at else "NULL"
    said = f"FILTER (_op <> {Op.NOTHING:d})"
    [(rows, first, last, *digest)] = bench.rows(
        f"SELECT count(*) {said}, min({time}) {said}, max({time}) {said}, {_DIGEST} FROM {relation}"
    )
    return Reading(rows, first, last, digest=_joined(digest))


def rows_digest(storage: Storage, path: str) -> str | None:
    """Of a typed copy. None if the file is missing or cannot be read."""
    with open_workbench(frugal=storage.local_path(path) is None) as bench:
        try:
            return _joined(bench.rows(f"SELECT {_DIGEST} FROM {_parquet(bench, storage, path)}")[0])
        except (Gone, WorkbenchError):
            return None


def are_same_rows(digest: str | None, other: str | None) -> bool | None:
    """None if the digests cannot tell."""
    if digest and other and digest.partition("-")[0] == other.partition("-")[0]:
        return digest == other
    return None


def described(lake: Lake, entity: Entity, outcome: Outcome) -> Outcome:
    """The outcome, with the count, times, size and digest of the typed copy as it now is."""
    with open_workbench(frugal=True) as bench:
        relation = _parquet(bench, lake.storage, lake.typed_copy(outcome.asset))
        return with_copy(lake, outcome, summary(bench, entity, relation))


def with_copy(lake: Lake, outcome: Outcome, copy: Reading) -> Outcome:
    """As `described`, for a typed copy that has just been scanned."""
    blob = lake.storage.stat(lake.typed_copy(outcome.asset))
    asset = replace(
        outcome.asset,
        row_count=copy.rows,
        first_time=copy.first_time,
        last_time=copy.last_time,
        copy_size=blob.size if blob else None,
    )
    return replace(outcome, asset=asset, rows_digest=copy.digest)


def rows_restated(lake: Lake, old: Asset, new: Asset, renamed: Mapping[str, str]) -> int | None:
    """How many of the old copy's rows the new one lacks or has other values for, in the columns
    that both have. `renamed` gives a new column's old name. None if the old copy is lost."""
    with open_workbench(frugal=True) as bench:
        before, after = (_parquet(bench, lake.storage, lake.typed_copy(a)) for a in (old, new))
        try:
            had, has = ([c for c, *_ in bench.rows(f"DESCRIBE FROM {f}")] for f in (before, after))
            was = {name: name if name in had else renamed.get(name) for name in has}
            common = {name: old_name for name, old_name in was.items() if old_name in had}
            old_names = ", ".join(quote(name or "") for name in common.values())
            [(rows,)] = bench.rows(
                f"SELECT count(*) FROM (SELECT {old_names} FROM {before} WHERE _op <> {Op.NOTHING} "
                f"EXCEPT ALL SELECT {', '.join(map(quote, common))} FROM {after})"
            )
        except (Gone, WorkbenchError):
            return None
    return int(rows)


def remove_keys(lake: Lake, asset: Asset, purged: Purges) -> None:
    """Writes a typed copy again without the rows of purged keys, and without reading the file."""
    path = lake.typed_copy(asset)
    erased = " OR ".join(
        each.includes([f"TRY_CAST({quote(c.name)} AS {sql_type(c.type)})" for c in each.key])
        for each in purged
    )
    with TemporaryDirectory(prefix="lakefall-") as folder, open_workbench(frugal=True) as bench:
        draft = Path(folder, "rows.parquet")
        kept = f"FROM {_parquet(bench, lake.storage, path)} WHERE NOT ({erased or 'false'})"
        bench.execute(f"COPY ({kept}) TO {literal(draft)} (FORMAT parquet)")
        with draft.open("rb") as rows, lake.storage.write(path) as stream:
            shutil.copyfileobj(rows, stream)


def _joined(numbers: Iterable[int | None]) -> str:
    return "-".join(f"{number or 0:x}" for number in numbers)


def _parquet(bench: Workbench, storage: Storage, path: str) -> str:
    return f"read_parquet({literal(bench.location(storage, path))}, hive_partitioning = false)"
