import pytest

NORTH, SOUTH = [["k", "v"], ["A", "x"]], [["South"], ["V", "K", "note"], ["y", "B"]]
BOTH = [("A", "x"), ("B", "y")]


def hide_last(sheet):
    if sheet.title == "Sheet1":
        sheet.sheet_state = "hidden"


def test_sheets_that_all_fit_are_refused_until_sheet_chooses(files):
    content = files.workbook(NORTH, SOUTH, [])
    assert "'Sheet', 'Sheet1' all fit the columns; set `sheet`" in files.refusal(content, "a.xlsx")
    assert files.rows(content, "a.xlsx", sheet="sheet1") == BOTH[1:]
    assert "'note'" in files.read(content, "a.xlsx", sheet="S*").warnings[0]
    assert files.rows(content, "a.xlsx", sheet=["Sheet", "Sheet?"]) == BOTH
    assert "no sheet that `sheet` names" in files.refusal(content, "a.xlsx", sheet="Data")


def test_a_sheet_that_lacks_only_an_optional_column_is_a_rival(files):
    columns = {"k": "text", "v": "text", "n": {"type": "int", "optional": True}}
    content = files.workbook(NORTH, [["n", "k", "v"], [1, "B", "y"]])
    assert "`sheet`" in files.refusal(content, "a.xlsx", columns=columns)
    assert files.rows(content, "a.xlsx", columns=columns, sheet="*") == [
        ("A", "x", None),
        ("B", "y", 1),
    ]


def test_notes_a_header_alone_and_hidden_sheets_are_no_rivals(files):
    content = files.workbook([["k"], ["Z"]], SOUTH, NORTH[:1], NORTH, edit=hide_last)
    assert files.rows(content, "a.xlsx") == BOTH[:1]


def test_a_hidden_sheet_is_read_only_by_its_name(files):
    content = files.workbook(NORTH, SOUTH, edit=hide_last)
    assert files.rows(content, "a.xlsx", sheet="*") == BOTH[:1]
    assert files.rows(content, "a.xlsx", sheet=["*", "Sheet1"]) == BOTH


def test_without_a_header_a_sheet_fits_by_its_width(files):
    settings = {"csv": {"header": False}}
    assert files.rows(files.workbook(BOTH, [["Notes"]]), "a.xlsx", **settings) == BOTH
    assert "`sheet`" in files.refusal(files.workbook(BOTH[:1], BOTH[1:]), "a.xlsx", **settings)


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ([["k", "v"], ["A", "y"]], "sheet 'Sheet1', row 2: k 'A' is also on sheet 'Sheet', row 2"),
        ([["k", "v"], [None, "y"]], "sheet 'Sheet1', row 2: column 'k' has no value"),
        ([["k"], ["B"]], "sheet 'Sheet1', row 1: column 'v' is missing"),
    ],
)
def test_chosen_sheets_are_one_delivery_whose_faults_name_the_sheet(files, rows, says):
    assert says in files.refusal(files.workbook(NORTH, rows), "a.xlsx", sheet="*")


def test_a_finding_has_its_sheet_and_its_row_there(files):
    content = files.workbook(NORTH, [["k", "v"], [], [None, "y"]])
    (finding,) = files.read(content, "a.xlsx", sheet="*", bad_rows="50%").findings
    assert (finding.line, finding.reason[:15]) == (3, "sheet 'Sheet1':")


def test_each_sheet_needs_its_trailer(files):
    settings, end = {"sheet": "*", "footer": r"END,(?P<rows>\d+)"}, [["END", 1]]
    assert files.rows(files.workbook(NORTH + end, SOUTH + end), "a.xlsx", **settings) == BOTH
    message = files.refusal(files.workbook(NORTH + end, SOUTH), "a.xlsx", **settings)
    assert "sheet 'Sheet1': does not end with the trailer" in message
