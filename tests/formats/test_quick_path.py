"""The quick path gives what the full one gives, or leaves the file to it."""

import random
from datetime import date
from decimal import Decimal

import pytest

from lakefall.core.errors import WorkbenchError
from lakefall.formats import limits
from lakefall.formats.format import Irregular
from lakefall.formats.readers.delimited import DelimitedFormat
from lakefall.formats.reading import quick_path
from lakefall.formats.scratch import open_scratch

ENDS = ["\n", "\r\n", "\r"]
CELLS = [
    "a",
    "b",
    "c",
    "k",
    "v",
    '"k"',
    '"v"',
    "",
    " ",
    "#",
    "\ufeff",
    '"a,""b"',
    '"a\r\nb"',
    ' "a"',
]


def any_file(chance):
    start = chance.choice(["", "\ufeff"]) + chance.choice(["", "", "", "sep=,\n", "\n", "Title\n"])
    rows = [",".join(chance.choices(CELLS, k=chance.choice([0, 2, 2, 2]))) for _ in range(3)]
    lines = [chance.choice(["k,v", "k,v", '"k","v"']), *rows[: chance.randint(0, 3)]]
    ends = chance.sample(ENDS, chance.choice([1, 1, 3]))
    text = start + "".join(line + chance.choice(ends) for line in lines)
    return chance.choice([text, text.rstrip("\r\n")])


def test_both_paths_split_a_file_alike(files):
    chance, entity = random.Random(0), files.entity()

    def cells(scratch, table):
        columns = ", ".join([*table.cells.values(), "fault" if table.is_staged else "NULL"])
        rows = f"{table.relation} WHERE NOT {table.is_blank}"
        return scratch.bench.rows(f"SELECT {columns} FROM {rows}")

    compared = 0
    files.put("k,v")
    with open_scratch(files.original("a.csv")) as scratch:
        for _ in range(200):
            files.put(text := any_file(chance))
            reader = DelimitedFormat(entity, scratch)
            try:
                quick = cells(scratch, reader.quick_table())
            except (Irregular, WorkbenchError):
                continue
            assert quick == cells(scratch, reader.table), repr(text)
            compared += 1
    assert compared > 100


@pytest.mark.parametrize("where", [None, "k <> 'B'"])
@pytest.mark.parametrize("before", ["", ",\n\n", 'C,"two\n\nlines"\n'])
def test_a_long_last_row_is_kept(files, before, where):
    long = "x" * (9 * limits.MB)
    settings = {"transform": {"where": where}} if where else {}
    rows = dict(files.rows(f"k,v\nA,a\nB,b\n{before}Z,{long}\n", **settings))
    assert len(rows["Z"]) == len(long)


@pytest.mark.parametrize(
    ("content", "settings", "rows"),
    [
        ("k,v\r\nA,a\r\n\r\nB,b", {}, 2),
        ('k,v\nA,"one\n\ntwo\n"\n,\nB,"\r\n"\n , \n', {}, 2),
        ("k,v\nA,a\nB,b\n", {"transform": {"where": "v = 'a'"}}, 1),
        ("k\nA\n\nB\n", {"columns": {"k": "text"}, "transform": {"where": "k = 'A'"}}, 1),
        ("k, v\nA, a\nEND, 1\n", {"footer": r"END, (?P<rows>\d+)"}, 1),
        ("k,v\n", {}, 0),
    ],
)
def test_the_quick_path_accounts_for_ordinary_files(files, content, settings, rows):
    files.put(content)
    with open_scratch(files.original("a.csv")) as scratch:
        _, reading = quick_path(DelimitedFormat(files.entity(**settings), scratch), ())
    assert reading.rows == rows


@pytest.mark.parametrize("key", [["k"], ["v", "k"]])
@pytest.mark.parametrize("rows", [1, 2048, 122_880])
def test_a_repeat_among_ascending_keys_is_found_where_the_engine_starts_a_batch(files, key, rows):
    settings = {"key": key, "columns": {"k": "int", "v": "text(5)", "n": "int"}}
    content = "k,v,n\n" + "".join(f"{n},x,0\n" for n in range(1, rows + 1))
    assert files.read(f"{content}{rows},x,0\n{rows + 1},x,0\n", **settings).rows == rows + 1


def test_a_composite_key_ascends_only_as_a_whole(files):
    settings = {"key": ["k", "v"], "columns": {"k": "int", "v": "int", "n": "int"}}
    assert files.read("k,v,n\n1,2,0\n2,1,0\n2,2,0\n", **settings).rows == 3
    assert "also on line 2" in files.refusal("k,v,n\n1,2,0\n2,1,0\n1,2,1\n", **settings)


@pytest.mark.parametrize("number", ["1", "+1"], ids=["plain", "not plain"])
def test_text_is_held_to_its_limit_in_code_points(files, number):
    settings = {"columns": {"k": "text(2)", "v": "text(2)", "n": "int"}}
    assert files.rows(f"k,v,n\n ab ,😀é,{number}\n", **settings) == [("ab", "😀é", 1)]
    for row in ("abc,x", "a,abc", "a,ab ", "a,😀e\u0301"):
        assert "is no text(2)" in files.refusal(f"k,v,n\n{row},{number}\n", **settings)


def test_text_past_its_limit_is_excused_in_a_delete_but_not_by_a_filter(files):
    columns = {"k": "text(2)", "v": "text(2)", "gone": "bool"}
    files.read("k,v,gone\nA,long,1\n", columns=columns, deleted_when={"gone": "yes"})
    assert files.typed() == [("A", None, None, 1)]
    filtered = {"columns": columns, "transform": {"where": "v = 'x'"}}
    assert "is no text(2)" in files.refusal("k,v,gone\nA,long,1\n", **filtered)


def test_columns_that_share_a_conversion_keep_their_own_values_and_names(files):
    columns = {"k": "text(5)"}
    cells, expected = ["A"], ["A"]
    for n in range(1, 26):
        columns |= {f"n{n}": "decimal(5,1)", f"d{n}": {"type": "date", "format": "%d/%m/%Y"}}
        cells += [f"({n}.5)" if n > 1 else "", f"{n}/02/2031"]
        expected += [Decimal(f"-{n}.5") if n > 1 else None, date(2031, 2, n)]
    content = f"{','.join(columns)}\n{','.join(cells)}\n"
    assert files.rows(content, columns=columns) == [tuple(expected)]
    message = files.refusal(
        content.replace("17/02", "30/02").replace("(20.5)", "x"), columns=columns
    )
    assert "line 2: column 'd17': '30/02/2031' is no date; it does not fit" in message
