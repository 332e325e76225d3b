from datetime import date
from decimal import Decimal

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from lakefall.cli.init import init
from lakefall.errors import UsageError
from lakefall.intake.reading import read_file
from lakefall.settings.load import load_project
from lakefall.starter.groups import pattern_of
from lakefall.starter.start import start_project
from lakefall.storage.folder import Folder


@pytest.fixture
def start(tmp_path):
    """Starts a project from these files, and checks that each entity reads its landed files."""

    def run(files, encoding="utf-8"):
        for path, text in files.items():
            (tmp_path / "samples" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "samples" / path).write_bytes(text.encode(encoding))
        said = start_project(tmp_path / "project", tmp_path / "samples", encoding)
        entities = load_project(tmp_path / "project").entities
        landing = Folder(tmp_path / "project" / "landing")
        for blob in list(landing.list()):
            (entity,) = [each for each in entities.values() if each.match(blob.path)]
            assert read_file(entity, blob.path, landing, blob.path, "../typed").rows
        return entities, "\n".join(said)

    return run


def types(entity):
    return {field.name: str(field.type) for field in entity.fields}


def test_types_lose_nothing(start):
    entities, said = start(
        {
            "customer.csv": "Customers\n\nid,zip,code,price,rate,since,seen,ok,land,born\n"
            "1,98011,007,5,0.125,2030-02-01,2030-02-01 10:00:00,true,NA,13/02/1990\n"
            "2,98012,12,NULL,1,2030-02-02,2030-02-01 11:00:00,FALSE,DE,01/02/1990\n"
        }
    )
    customer = entities["customer"]
    assert types(customer) == {
        **{"id": "int", "zip": "text(50)", "code": "text(50)", "price": "decimal(18,2)"},
        **{"rate": "decimal(18,3)", "since": "date", "seen": "timestamp", "ok": "bool"},
        **{"land": "text(50)", "born": "date"},
    }
    assert (customer.key, customer.null_values) == (("id",), ("NULL",))
    assert "leading zeros" in said
    assert "%d/%m/%Y" in said


def test_day_and_month_are_left_to_the_user(start):
    entities, said = start({"a.csv": "id,day\n1,03/04/2030\n"})
    assert types(entities["a"])["day"] == "text(50)"
    assert "day or month first?" in said


def test_a_point_that_may_separate_thousands_is_reported(start):
    _, said = start({"a.csv": "id;qty;rate\n1;1.500;0.125\n2;7;1.500\n"})
    assert "qty: its point is read as the decimal mark" in said
    assert "rate:" not in said


def test_dated_files_are_one_entity_with_all_their_columns(start):
    entities, _ = start(
        {
            "hr/2031-01-01.csv": "id,name\n1,a\n",
            "hr/2031-01-02.csv": "ID,name,team\n1,a,x\n",
            "LICENSE": "Not data",
        }
    )
    assert entities["hr"].path == ("hr/{date}.csv",)
    assert [field.optional for field in entities["hr"].fields] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("order_id,line_no,qty\n1,1,5\n1,2,6\n", ("order_id", "line_no")),
        ("name,ThingID\nx,1\ny,2\n", ("ThingID",)),
        ("id,share\n1,0.5\n,0.6\n", ()),
        ("id,share\nA,0.5\n A,0.6\n", ()),
    ],
)
def test_a_key_is_checked_to_be_unique(start, text, key):
    thing = start({"things.csv": text})[0]["things"]
    assert (thing.key, thing.history) == (key, "scd2" if key else "append")


def test_csv_settings_are_written(start):
    entities, _ = start({"a.csv": "1;Zoë;1,50\n2;Al;22,5\n"}, "cp1252")
    csv = entities["a"].csv
    assert (csv.encoding, csv.decimal, csv.header) == ("cp1252", ",", False)


def test_awkward_names_make_valid_settings(start):
    entities, _ = start({"2 {x} #1.csv": 'no,_sk,a: b,"two\nlines",Size [cm]\na,b,c,d,e\n'})
    assert list(types(*entities.values())) == ["no", "source_sk", "a: b", "two lines", "Size [cm]"]


def test_every_format_is_a_sample(start, tmp_path):
    (tmp_path / "samples").mkdir()
    table = pyarrow.table({"id": ["1"], "cost": [Decimal("1.50")], "share": [0.5]})
    pyarrow.parquet.write_table(table, tmp_path / "samples" / "p.parquet")
    book = openpyxl.Workbook()
    for row in (["Title"], ["id", "day"], [1, date(2030, 2, 1)]):
        book.active.append(row)
    book.save(tmp_path / "samples" / "x.xlsx")
    entities, said = start({"j.jsonl": '{"id": 1, "tags": ["a"]}\n', "bad.json": "[{"})
    assert {name: list(types(each).values()) for name, each in entities.items()} == {
        "j": ["int", "text(50)"],
        "p": ["text(50)", "decimal(3,2)", "float"],
        "x": ["int", "date"],
    }
    assert "Skipped bad.json" in said


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("sales_20310131.CSV", "sales_{date}.csv"),
        ("s/2031-01-31T0630.csv.gz", "s/{date}T{time}.csv.gz"),
        ("s/2031/01/31/a.csv", "s/{year}/{month}/{day}/a.csv"),
        ("s/2031-01-31/part-00001-ab12.snappy.parquet", "s/{date}/part-*.snappy.parquet"),
        ("order_20319999.csv", "order_20319999.csv"),
    ],
)
def test_a_path_gives_its_pattern(path, pattern):
    assert pattern_of(path) == pattern


def test_nothing_is_overwritten(start, tmp_path):
    landed = tmp_path / "project" / "landing" / "a.csv"
    landed.parent.mkdir(parents=True)
    landed.write_text("id\n2\n")
    assert "Kept landing/a.csv" in start({"a.csv": "id\n1\n"})[1]
    assert landed.read_text() == "id\n2\n"
    with pytest.raises(UsageError, match="exists already"):
        start_project(tmp_path / "project")


def test_a_folder_without_data_changes_nothing(tmp_path):
    with pytest.raises(UsageError, match="no readable file"):
        start_project(tmp_path / "project", tmp_path)
    assert not (tmp_path / "project").exists()


def test_without_samples_the_command_writes_an_example(tmp_path):
    assert CliRunner().invoke(init, obj=tmp_path).exit_code == 0
    assert list(load_project(tmp_path).entities) == ["customer"]
    assert (tmp_path / "landing").is_dir()
