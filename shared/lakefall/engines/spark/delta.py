"""Writes to the Delta tables.

Each write carries its commit's number as a Delta transaction id. Delta skips a write whose number
is not above the table's, and fails one that was under way while another with an id committed. So a
write may be repeated, and an older run's can never land after a newer one's.
"""

import re

from lakefall.engines.spark.catalog import Commit, TableRecord
from lakefall.engines.spark.connection import Connection, explained
from lakefall.engines.spark.contents import WAS, Contents
from lakefall.engines.spark.manifest import Version
from lakefall.engines.spark.spelling import quote
from lakefall.settings.fingerprints import fingerprint
from lakefall.storage.port import Storage

# The log's statistics and a deletion vector's file would both keep a purged value.
_PROPERTIES = {"delta.dataSkippingNumIndexedCols": "0", "delta.enableDeletionVectors": "false"}
# Delta takes a column name with one of these only under a newer protocol.
_NEEDS_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_CHECKS_RETENTION = "spark.databricks.delta.retentionDurationCheck.enabled"
# VACUUM starts this many tasks, 10,000 by default, though a table has only one folder to list.
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"
_LOG_ENTRY = re.compile(r"/(\d{20})\.json$")


def folder_of(name: str) -> str:
    """A table's folder, which is `schema/table` unless those have odd characters."""
    parts = name.lower().split(".", 1)
    return "/".join(
        p if re.fullmatch(r"[a-z0-9]\w*", p, re.ASCII) else fingerprint(p) for p in parts
    )


def sql_name(connection: Connection, name: str) -> str:
    return f"delta.{quote(connection.storage.url(folder_of(name)))}"


def write(connection: Connection, record: TableRecord, commit: Commit) -> int:
    """Gives the table the commit, unless it has had it. Returns the table's version."""
    assert record.fields
    contents = Contents(record.fields, record.primary_key, layers=commit.layers)
    added, removed = contents.added(connection), contents.removed(connection)
    with explained():
        connection.session.conf.set("spark.databricks.delta.write.txnAppId", "lakefall")
        connection.session.conf.set("spark.databricks.delta.write.txnVersion", str(commit.number))
    if commit.follows and removed:
        connection.run(_merge(sql_name(connection, record.name), contents, added, removed))
    else:
        options = {} if commit.follows else _PROPERTIES | {"overwriteSchema": "true"}
        if not commit.follows and any(_NEEDS_MAPPING.search(f.name) for f in record.fields):
            options["delta.columnMapping.mode"] = "name"
        with explained():
            writer = connection.frame(added).write.format("delta").options(**options)
            url = connection.storage.url(folder_of(record.name))
            writer.mode("append" if commit.follows else "overwrite").save(url)
    log = connection.storage.list(f"{folder_of(record.name)}/_delta_log/")
    return max(int(entry[1]) for blob in log if (entry := _LOG_ENTRY.search(blob.path)))


def has_changed_since(storage: Storage, version: Version) -> bool:
    """Whether anyone has written to the table after that version."""
    return bool(storage.stat(f"{version.path}/_delta_log/{version.version + 1:020}.json"))


def vacuum(connection: Connection, name: str, at_once: bool = False) -> None:
    """Deletes the files that only old versions need: after Delta's week, or else `at_once`."""
    settings = connection.session.conf
    with explained():
        settings.set(_CHECKS_RETENTION, str(not at_once).lower())
        settings.set(_LISTING_TASKS, "1")
    connection.run(f"VACUUM {sql_name(connection, name)}{' RETAIN 0 HOURS' if at_once else ''}")
    with explained():
        settings.unset(_LISTING_TASKS)


def _merge(table: str, contents: Contents, added: str, removed: str) -> str:
    """A changed row is deleted and inserted. A row to insert has no `WAS`, and so matches none."""
    nulls = ", ".join("NULL" for _ in contents.fields)
    source = (
        f"SELECT *, NULL AS {WAS} FROM ({added}) AS a "
        f"UNION ALL SELECT {nulls}, {WAS} FROM ({removed}) AS r"
    )
    values = ", ".join(f"s.{quote(field.name)}" for field in contents.fields)
    return (
        f"MERGE INTO {table} AS t USING ({source}) AS s ON {contents.identity('t')} = s.{WAS} "
        f"WHEN MATCHED THEN DELETE "
        f"WHEN NOT MATCHED AND s.{WAS} IS NULL THEN INSERT ({contents.listed}) VALUES ({values})"
    )
