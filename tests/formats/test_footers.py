import pytest

COLUMNS = {"k": "text(20)", "v": "text", "n": "int"}
TRAILER = {"columns": COLUMNS, "footer": r"TRAILER,(?P<rows>\d+)", "bad_rows": "50%"}
ROWS = [("A", "x", 1), ("B", "y", 2)]
BODY = "k,v,n\nA,x,1\nB,y,2\n"


@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL", " Sub-total: ", "totals"])
def test_a_total_is_refused_until_footer_decides(files, label):
    content = f"{BODY}{label},,3\n"
    message = files.refusal(content, columns=COLUMNS, bad_rows="50%")
    assert "line 4: the row looks like a total" in message
    assert "`footer`" in message
    assert files.rows(content, columns=COLUMNS, footer="(?i).*total.*") == ROWS
    assert (label.strip(), None, 3) in files.rows(content, columns=COLUMNS, footer="none")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("k,v,n\nTotal,,3\nA,x,1\n", {}),
        ("n,v,k\n1,x,A\n1,,Total\n", {}),
        ("note,k,v,n\n,A,x,1\nTotal,,,1\n", {"history": "append", "key": []}),
        ("k,v,n\n1,x,1\nTotal,,1\n", {"columns": COLUMNS | {"k": "int"}}),
        (f"{BODY}2 rows exported\n", {}),
        (f"{BODY},,3\n", {}),
        ("k,v,n\nA,x,1\nTotal,,1\nB,y,2\nTotal,,3\n", {"footer": "Total,.*"}),
    ],
)
def test_a_total_anywhere_names_the_setting(files, content, settings):
    assert "`footer`" in files.refusal(content, **{"columns": COLUMNS} | settings)


def test_a_member_may_be_called_total(files):
    assert files.read("k,v,n\nTotal Oil,Total,1\n", columns=COLUMNS).rows == 1
    assert (
        files.read("k,v,n\nTotal,oil,1\nA,x,1\nTotal,,2", columns=COLUMNS, footer="Total,.*").rows
        == 2
    )
    assert files.rows('{"k": "Total", "v": "oil"}', "a.jsonl") == [("Total", "oil")]


def test_a_filter_drops_a_total(files):
    transform = {"where": "k <> 'Total'"}
    assert files.rows(f"{BODY}Total,,3\n", columns=COLUMNS, transform=transform) == ROWS


@pytest.mark.parametrize(
    "content",
    [
        f"{BODY}TRAILER,2",
        f"{BODY}\n,,\nTRAILER,002,\r\n\r\n\x1a",
        'k;v;n\nA;x;1;\nB;y;+2;\n"TRAILER";"2"\n',
        "k,v,n\nA,x,1\r\nB,y,2\rTRAILER,2\n",
    ],
)
def test_a_trailer_is_no_row_however_it_was_saved(files, content):
    assert files.rows(content, **TRAILER) == ROWS


def test_a_trailer_counts_rows_as_delivered(files):
    content = 'k,v,n\nA,x,1\nA,x,1\nB,"y\nz",0\nC,y,bad\nTRAILER,4\n'
    reading = files.read(content, transform={"where": "n > 0"}, **TRAILER)
    assert (reading.rows, [each.line for each in reading.findings]) == (1, [6])
    assert files.read("k,v,n\nTRAILER,0\n", **TRAILER).rows == 0
    assert files.rows("A,x,1\nTRAILER,1\n", csv={"header": False}, **TRAILER) == ROWS[:1]


@pytest.mark.parametrize(
    ("end", "says"),
    [
        ("TRAILER,3\n", "has 2 rows, but its trailer counts 3"),
        ("", "does not end with the trailer"),
        ("TRAILER,2\nC,z,3\n", "does not end with the trailer"),
        ("TRAILER,2\nTRAILER,3\n", "one number"),
    ],
)
def test_a_trailer_must_be_there_and_hold(files, end, says):
    assert says in files.refusal(BODY + end, **TRAILER)


def test_a_footer_is_found_past_the_first_block_and_may_not_eat_the_rows(files):
    content = "k,v,n\n" + "".join(f"{n},{'x' * 1000},1\n" for n in range(1500))
    assert files.read(f"{content}TRAILER,1500\n", **TRAILER).rows == 1500
    assert "narrower" in files.refusal(content, columns=COLUMNS, footer=r"[1-9]\d{3},.*")


def test_a_workbook_has_its_footer_matched_with_commas(files):
    content = files.workbook([[None, *row] for row in (COLUMNS, *ROWS, ["Total", None, 3])])
    assert "row 4: the row looks like a total" in files.refusal(content, "a.xlsx", columns=COLUMNS)
    assert files.rows(content, "a.xlsx", columns=COLUMNS, footer="Total,.*") == ROWS
