"""What is done with a typed copy once it is written: described, compared, and cleared of keys."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from lakefall.errors import Gone, WorkbenchError
from lakefall.intake.rows import Op
from lakefall.lake.lake import Lake
from lakefall.lake.purged import Purges
from lakefall.lake.records import Outcome
from lakefall.lake.workbench import Workbench, literal, open_workbench, quote, sql_type
from lakefall.readiness.assets import Asset
from lakefall.settings.project import Entity
from lakefall.storage.port import Storage

# DuckDB's hash may change between its releases. This tells which one a digest was made with.
_HASH_USED = "hash('a', 1::BIGINT, 1.5::DOUBLE, 1.5::DECIMAL(38, 9), DATE '2031-01-01', NULL)"


def rows_digest(storage: Storage, path: str) -> str | None:
    """Of a typed copy's values, in any order. None if the file is missing or cannot be read."""
    with open_workbench(frugal=storage.local_path(path) is None) as bench:
        try:
            [found] = bench.rows(
                f"SELECT {_HASH_USED}, count(*), sum(hash(*COLUMNS(*))) "
                f"FROM {_parquet(bench, storage, path)}"
            )
        except (Gone, WorkbenchError):
            return None
    return "-".join(f"{number or 0:x}" for number in found)


def are_same_rows(digest: str | None, other: str | None) -> bool | None:
    """None if the digests cannot tell."""
    if digest and other and digest.partition("-")[0] == other.partition("-")[0]:
        return digest == other
    return None


def described(lake: Lake, entity: Entity, outcome: Outcome) -> Outcome:
    """The outcome, with the counts, times and digest of the typed copy as it now is."""
    path = lake.typed_copy(outcome.asset)
    time = f"{quote(entity.effective_at)}::TIMESTAMP" if entity.effective_at else "NULL"
    with open_workbench(frugal=True) as bench:
        [(rows, first, last)] = bench.rows(
            f"SELECT count(*), min({time}), max({time}) "
            f"FROM {_parquet(bench, lake.storage, path)} WHERE _op <> {Op.NOTHING}"
        )
    asset = replace(outcome.asset, row_count=rows, first_time=first, last_time=last)
    return measured(lake, replace(outcome, asset=asset))


def measured(lake: Lake, outcome: Outcome) -> Outcome:
    """The outcome, with the size and the digest of its typed copy."""
    path = lake.typed_copy(outcome.asset)
    blob = lake.storage.stat(path)
    asset = replace(outcome.asset, copy_size=blob.size if blob else None)
    return replace(outcome, asset=asset, rows_digest=rows_digest(lake.storage, path))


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


def _parquet(bench: Workbench, storage: Storage, path: str) -> str:
    return f"read_parquet({literal(bench.location(storage, path))}, hive_partitioning = false)"
