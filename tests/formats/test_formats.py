import gzip
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow
import pytest

from lakefall.core.errors import Refusal

LONG = "12345678901234567890.123456789012345678"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '\ufeff{"k": "A", "V": 1.50}\r\n\r\n{"V": null, "k": "B"}'),
        ("a.ndjson", '{"k": "A", "v": "1.5"}\n{"k": "B"}\n'),
        ("a.json", '[\n {"k": "A",\n  "v": 15e-1},\n {"k": "B", "v": ""}\n]\n'),
        ("a.json", '{"k": "A", "v": 1.5}\n{"k": "B"}\n'),
    ],
)
def test_json_lines_and_arrays_read_alike(files, name, content):
    assert files.rows(content, name, v="decimal(3,2)") == [("A", Decimal("1.5")), ("B", None)]


def test_json_numbers_keep_every_digit(files):
    assert files.rows(f'{{"k": 1, "v": {LONG}}}', "a.jsonl", v="decimal(38,18)") == [
        ("1", Decimal(LONG))
    ]
    assert files.rows('{"k": 1.10, "v": {"a": [1.50]}}', "a.jsonl") == [("1.10", '{"a":[1.50]}')]


def test_json_keeps_empty_apart_from_null(files):
    content = '{"k": "A", "v": ""}\n{"k": "B", "v": null}\n'
    assert files.rows(content, "a.jsonl") == [("A", ""), ("B", None)]


def test_an_array_is_read_across_many_blocks(files):
    elements = ",\n".join(f'{{"k": {n}, "v": "{"x" * 5000}"}}' for n in range(500))
    assert files.read(f"[{elements}]", "a.json").rows == 500
    assert "line 501:" in files.refusal(f'[{elements},\n{{"k": null}}]', "a.json")


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.jsonl", '{"k": "A", "v": 1}\n\n{"k": "B", "v": 1.5}\n', "line 3: column 'v': '1.5'"),
        ("a.jsonl", '{"k": "A", "v": 1}\n{"k": "B", ', "line 2: the row is not one JSON object"),
        ("a.jsonl", '{"k": "\\ud800", "v": 1}', "line 1"),
        ("a.jsonl", '{"k": "A"}', "'v' is missing"),
        ("a.json", '[{"k": "A", "v": 1},\n{"k": "B", "v": 2}', "line 2: is not JSON"),
        ("a.json", '[{"k": "A", "v": 1}] x', "is not JSON"),
        ("a.json", "[1, 2]", "not one JSON object"),
    ],
)
def test_bad_json_is_placed(files, name, content, says):
    assert says in files.refusal(content, name, v="int")


@pytest.mark.parametrize(
    ("array", "column", "value"),
    [
        (pyarrow.array([1.0]), "int", 1),
        (pyarrow.array([1e-7]), "decimal(9,8)", Decimal("1e-7")),
        (pyarrow.array([0.1 + 0.2]), "float", 0.1 + 0.2),
        (pyarrow.array([Decimal(LONG)]), "decimal(38,18)", Decimal(LONG)),
        (
            pyarrow.array([datetime(2030, 2, 1, 12, tzinfo=UTC)]),
            "timestamp",
            datetime(2030, 2, 1, 12),
        ),
        (
            pyarrow.array([date(2030, 2, 1)]),
            {"type": "date", "format": "%Y-%d-%m"},
            date(2030, 2, 1),
        ),
        (pyarrow.array(["é".encode()]), "text", "é"),
        (pyarrow.array([{"a": [1]}]), "text", '{"a":[1]}'),
        (pyarrow.array([""]), "text", ""),
        (pyarrow.array([None]), "date", None),
    ],
)
def test_parquet_values_take_the_declared_type(files, array, column, value):
    content = files.parquet(K=["A"], V=array)
    assert files.rows(content, "a.parquet", v=column, csv={"decimal": ","}) == [("A", value)]


@pytest.mark.parametrize(
    ("array", "column"),
    [
        (pyarrow.array([1, 1.5]), "int"),
        (pyarrow.array([1, float("nan")]), "float"),
        (pyarrow.array([0, 1], pyarrow.timestamp("ns")), "timestamp"),
        (pyarrow.array([0, 1], pyarrow.timestamp("ns", "UTC")), "timestamp"),
        (pyarrow.array([1, 2**63], pyarrow.uint64()), "int"),
    ],
)
def test_parquet_values_are_not_rounded(files, array, column):
    content = files.parquet(k=["A", "B"], v=array)
    assert "row 2: column 'v'" in files.refusal(content, "a.parquet", v=column)


def test_parquet_may_say_that_it_is_a_snapshot(files):
    marked = files.parquet({"lakefall.snapshot": "true"}, k=["A"], v=["x"])
    assert files.read(gzip.compress(marked), "a.parquet.gz").snapshot
    assert not files.read(files.parquet(k=["A"], v=["x"]), "a.parquet").snapshot


def test_a_cut_parquet_file_is_refused_without_naming_the_lake(files):
    message = files.refusal(files.parquet(k=["A"], v=["x"])[:-20], "a.parquet")
    assert "cannot be read" in message
    assert "original" not in message


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_damage_anywhere_gives_rows_or_a_refusal(files, name):
    parquet = files.parquet(k=["A", "B"], v=["x", "y"])
    whole = parquet if name == "a.parquet" else files.workbook([["k", "v"], ["A", "x"]])
    chance, refused = random.Random(1), 0
    for _ in range(12):
        at = chance.randrange(len(whole))
        try:
            files.read(whole[:at] + chance.randbytes(8) + whole[at + 8 :], name)
        except Refusal:
            refused += 1
    assert refused


def test_a_workbook_gives_what_its_cells_show(files):
    def pad_codes(sheet):
        sheet["B4"].number_format = "00000"

    rows = [
        ["Stock"],
        [],
        [None, "K", "Price", "Since", "OK"],
        [None, 42, 0.1 + 0.2, date(2030, 2, 1), True],
        [],
        [None, "NA", "7", "2030-02-01"],
    ]
    columns = {"k": "text", "price": "decimal(5,2)", "since": "date", "ok": "bool"}
    content = files.workbook([["Read me"]], rows, edit=pad_codes)
    assert files.rows(content, "a.xlsx", columns=columns) == [
        ("00042", Decimal("0.3"), date(2030, 2, 1), True),
        ("NA", 7, date(2030, 2, 1), None),
    ]


def test_an_id_of_sixteen_digits_in_a_workbook_is_not_rounded(files):
    def with_exponent(sheet):
        sheet["B2"].data_type = "n"

    content = files.workbook([["k", "v"], ["A", "1.234567890123457E+15"]], edit=with_exponent)
    assert files.rows(content, "a.xlsx", v="int") == [("A", 1234567890123457)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("pairs", ['"v": 1, "v": 2', '"v" : 1, "v" : 2', '"v": [{"a":1,"a":2}]'])
def test_a_json_key_with_two_values_makes_a_bad_row(files, name, pairs):
    content = f'{{"k": "A", "v": {{"a": 1}}}}\n{{"k": "B", {pairs}}}\n'
    assert "line 2: column 'v' repeats a JSON key" in files.refusal(content, name)


def test_a_json_key_may_repeat_its_value_or_be_undeclared(files):
    content = '{"k": "A", "v": "x", "v": "x", "//": 1, "//": 2}'
    assert files.rows(content, "a.jsonl") == [("A", "x")]


@pytest.mark.parametrize(("cell", "says"), [("=1+1", "no saved result"), ("#DIV/0!", "#DIV/0!")])
def test_a_cell_without_a_value_is_not_taken_for_empty(files, cell, says):
    message = files.refusal(files.workbook([["k", "v"], [], ["A", cell]]), "a.xlsx", v="int")
    assert "row 3" in message
    assert says in message
