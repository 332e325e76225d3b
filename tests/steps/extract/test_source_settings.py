import pytest
import yaml

from lakefall.core.errors import SettingsError
from lakefall.settings.load import load_project
from lakefall.settings.sources import table_parts

WATERMARK = {"mode": "watermark", "watermark": "at"}
TRACKING = {"mode": "change_tracking"}


def problems(folder, source, settings):
    entity = {
        "path": "erp/{date}/{time}.parquet",
        "key": ["id"],
        "columns": {"id": "int", "at": "timestamp", "gone": "bool"},
        "source": {"connection": "ERP_SQL", "table": "dbo.item"} | source,
    }
    (folder / "lakefall.yml").write_text(yaml.safe_dump({"entities": {"item": entity | settings}}))
    with pytest.raises(SettingsError) as raised:
        load_project(folder)
    return tuple(map(str, raised.value.problems))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ({}, {"path": "erp/{date}.parquet"}, "path: needs {date} and {time}"),
        ({}, {"path": "erp/{date}/{time}.csv"}, "path: must end in .parquet"),
        ({}, {"path": "**/{date}/{time}.parquet"}, "path: cannot hold ? or **"),
        ({}, {"path": "{date}/.{time}.parquet"}, "path: would not take in its own extracts"),
        ({}, {"path": "{date}/{time}/a.parquet", "complete_on": "_OK"}, "complete_on: has no"),
        ({"table": "erp.dbo.item"}, {}, "source.table: must be `table` or `schema.table`"),
        ({"schedule": "daily"}, {}, "source.schedule: 'daily' is no cron schedule"),
        (WATERMARK, {"load": "full"}, "would end every unchanged key"),
        ({}, {"history": "append"}, "needs `mode: watermark`"),
        (TRACKING, {}, "source.mode: change_tracking needs `deleted_when`"),
        (TRACKING, {"deleted_when": {"gone": "1"}, "effective_at": "at"}, "cannot date a delete"),
        ({"mode": "watermark"}, {}, "source: needs `watermark`"),
        ({"watermark": "at"}, {}, "source.watermark: needs `mode: watermark`"),
        ({"lookback": "5m"}, {}, "source.lookback: needs `mode: watermark`"),
        (WATERMARK | {"lookback": "a while"}, {}, "source.lookback: must be a span"),
    ],
)
def test_a_source_that_cannot_work_is_refused(tmp_path, source, settings, message):
    [problem] = problems(tmp_path, source, settings)
    assert message in problem


def test_a_connection_string_in_the_file_is_refused_and_not_repeated(tmp_path):
    [problem] = problems(tmp_path, {"connection": "Server=erp;PWD=hunter2"}, {})
    assert "name of an environment variable" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("table", "parts"),
    [
        ("Order Lines", ["Order Lines"]),
        ("sales.[a.b]]c]", ["sales", "a.b]c"]),
        ('"a""b"."c.d"', ['a"b', "c.d"]),
        ("sales.", []),
        ("[open", []),
    ],
)
def test_a_table_name_may_be_quoted_either_way(table, parts):
    assert table_parts(table) == parts
