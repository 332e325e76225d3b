import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from decimal import Decimal

import pytest

from lakefall.formats.reading import convert_file

FEED = {
    "columns": {"k": "int", "v": "int", "gone": "bool", "at": "timestamp"},
    "effective_at": "at",
    "deleted_when": {"gone": "yes"},
}


def test_identical_rows_collapse_unless_history_is_append(files):
    content = "k,v\nA,1\n A ,1.0\nB,\nB,\na,2\n"
    assert files.rows(content, v="int") == [("A", 1), ("B", None), ("a", 2)]
    assert files.read(content, v="int", history="append").rows == 5


def test_conflicting_rows_refuse_the_file_whatever_bad_rows_allows(files):
    message = files.refusal("k,v\nA,x\nB,y\nA,x\nA,\n", bad_rows="100%")
    assert "line 5: k 'A' is also on line 2" in message


@pytest.mark.parametrize("key", ["", "  "])
def test_a_key_needs_a_value(files, key):
    assert "line 2: column 'k' has no value" in files.refusal(f"k,v\n{key},x\n")


def test_a_delete_is_read_for_its_key_and_time_only(files):
    reading = files.read("k,v,gone,at\n1,5,0,2030-01-01\n1,junk,TRUE,2030-01-02\n", **FEED)
    first, last = datetime(2030, 1, 1), datetime(2030, 1, 2)
    assert files.typed() == [(1, 5, False, first, 0), (1, None, None, last, 1)]
    assert (reading.first_time, reading.last_time) == (first, last)


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ("1,6,0,2030-01-01", "also on line 2"),
        ("2,6,0,", "effective_at"),
        ("2,6,0,9999-12-31", "open_end"),
        ("x,6,1,2030-01-01", "'x' is no int"),
    ],
)
def test_a_dated_row_needs_a_time_of_its_own(files, row, says):
    assert says in files.refusal(f"k,v,gone,at\n1,5,0,2030-01-01\n{row}\n", **FEED)


def test_a_delete_mark_that_could_never_match_is_reported(files):
    assert "deleted_when" in files.refusal("k,v\nA,1\n", v="bool", deleted_when={"v": "D"})


def test_bad_rows_are_set_aside_and_their_keys_keep_what_they_had(files):
    content = "k,v\nA,1\nA,x\nB,x\nB,y\nC,1,2\n,3\nD,4\nE,5\nF,6\nG,7\n"
    reading = files.read(content, v="int", bad_rows="50%")
    assert [each for each in files.typed() if each[0] < "D"] == [
        ("A", 1, 0),
        ("B", None, 2),
        ("C", None, 2),
    ]
    assert [(f.line, f.action) for f in reading.findings] == [(n, "set_aside") for n in range(3, 8)]
    assert json.loads(reading.findings[0].row) == {"k": "A", "v": "x"}
    assert reading.rows == 5
    assert "5 of 10 rows" in files.refusal(content, v="int", bad_rows="49%")


@pytest.mark.parametrize("row", ["x,a,1", ",a,1", "3,Smith, Ann,1"])
def test_a_snapshot_cannot_set_aside_a_row_whose_key_cannot_be_read(files, row):
    settings = {"columns": {"k": "int", "v": "text", "n": "int"}, "bad_rows": "50%"}
    settings["key"] = ["k", "n"]
    content = f"k,v,n\n{row}\n1,a,1\n2,b,1\n"
    assert files.read(content, **settings).rows == 2
    assert "line 2" in files.refusal(content, load="full", **settings)


def test_a_snapshot_sets_aside_rows_with_a_sure_key_and_repeated_headers(files):
    files.read('k,v\n1,a,b\nk,v\n"2","a" "b"\n3,c\n', load="full", bad_rows="75%")
    assert files.typed()[:3] == [("1", None, 2), ("2", None, 2), ("3", "c", 0)]


def test_a_transform_shapes_the_rows(files):
    transform = {
        "where": "v > 0",
        "add": {"half": {"type": "int", "sql": "14 / v"}},
        "retype": {"v": "decimal(5,1)"},
        "rename": {"k": "code"},
        "order": ["half"],
    }
    content = "k,v\nA,4\nB,0\n,\nC,\n"
    assert files.rows(content, v="int", transform=transform) == [(3, "A", Decimal(4))]


def test_a_computed_value_must_fit_its_type(files):
    transform = {"add": {"twice": {"type": "text(3)", "sql": "v + v"}}}
    assert "line 3: column 'twice': 'abab'" in files.refusal(
        "k,v\nA,a\nB,ab\n", transform=transform
    )


def test_an_expression_that_fails_refuses_the_file(files):
    transform = {"add": {"share": {"type": "int", "sql": "1 / v"}}}
    assert "zero" in files.refusal("k,v\nA,0\n", v="int", transform=transform)


@pytest.mark.parametrize(
    ("check", "lines"),
    [
        ({"not_null": ["v"]}, [5]),
        ({"unique": ["v"]}, [3, 4]),
        ({"accepted_values": {"v": ["09"]}}, [2, 6]),
        ({"range": {"column": "v", "min": "0", "max": "8.5"}}, [3, 4]),
        ({"condition": "v > 1"}, [2, 6]),
    ],
)
def test_a_check_warns_sets_aside_or_fails(files, check, lines):
    content = "k,v\nA,1\nB,9\nC,9\nD,\nA,1\n"
    for action in ("warn", "set_aside"):
        reading = files.read(content, v="int", checks=[{**check, "action": action}])
        assert [(f.line, f.action) for f in reading.findings] == [(n, action) for n in lines]
        aside = {content.split("\n")[n - 1][0] for n in lines} if action == "set_aside" else set()
        assert {k for k, _, op in files.typed() if op == 2} == aside
        assert reading.rows == 4 - len(aside)
    message = files.refusal(content, v="int", checks=[check])
    assert all(f"line {n}:" in message for n in lines)


def test_a_check_warns_about_a_hundred_rows_at_most(files):
    content = "k,v\n" + "".join(f"{n},\n" for n in range(150))
    reading = files.read(content, checks=[{"not_null": ["v"], "action": "warn"}])
    assert (reading.rows, len(reading.findings)) == (150, 100)
    assert [f.rows for f in reading.findings] == [1] * 99 + [51]


def test_files_are_read_side_by_side(files):
    files.put("k,v\nA,x\nA,x\nB,y\n")
    entity = files.entity()

    def count(number):
        return convert_file(entity, "a.csv", files.lake, "original", f"typed{number}").rows

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(8))) == [2] * 8
