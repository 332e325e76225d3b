import random
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path

import duckdb
import pyodbc
import pytest

from lakefall.compiler.expressions import lower_expression, read_expression
from lakefall.core.columns import DATE, INT, TEXT, Column, ColumnType
from lakefall.core.errors import SettingsError
from tests.compiler.selects import LOWERINGS, bound

TEXTS = Path(__file__).with_name("expressions.txt").read_text("utf-8").split("# Babelfish")
EVERYWHERE, NOT_ON_BABELFISH = (
    [line.split(" => ") for line in text.splitlines() if " => " in line] for text in TEXTS
)
CASES = EVERYWHERE + NOT_ON_BABELFISH
COLUMNS = [Column("Qty", INT), Column("a name", TEXT), Column("day", DATE)]


def to_workbench(sql, columns):
    return lower_expression(sql, columns, LOWERINGS["duckdb"])


def shown(value):
    return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)


def test_an_expression_has_one_type_and_value_on_every_engine(rows_of, tmp_path):
    found = {}
    cases = EVERYWHERE if rows_of.is_babelfish else CASES
    for expression, _ in cases:
        model = bound(tmp_path, f"SELECT ({expression}) AS v FROM sample")
        try:
            found[expression] = f"{model.columns[0].type} {shown(rows_of(model)[0][0])}"
        except (duckdb.DataError, duckdb.InvalidInputException, pyodbc.Error):
            found[expression] = "fails"
    assert found == dict(cases)


def test_a_product_of_decimals_is_exact_however_many_places_its_factors_have():
    rng = random.Random(1)
    for _ in range(100):
        types = [ColumnType("decimal", 38, rng.randint(0, 28)) for _ in "ab"]
        columns = [Column(name, to) for name, to in zip("ab", types, strict=True)]
        limits = [10 ** (9 + to.scale) for to in types]
        a, b = (
            Decimal(f"{rng.randrange(-limit, limit)}e-{to.scale}")
            for limit, to in zip(limits, types, strict=True)
        )
        last_place = Decimal(f"1e-{read_expression('a * b', columns)[0].type.scale}")
        with localcontext(prec=80):
            wanted = (a * b).quantize(last_place, ROUND_HALF_UP)
        table = f"(SELECT '{a:f}'::{types[0]} AS a, '{b:f}'::{types[1]} AS b)"
        sql = f"SELECT {to_workbench('a * b', columns)} FROM {table}"
        assert duckdb.execute(sql).fetchall() == [(wanted,)]


def test_an_expression_in_the_settings_runs_on_the_workbench():
    sql = to_workbench("qty / 2 = 3 AND [A NAME] + 'x' = 'ax' AND day > '20310101'", COLUMNS)
    table = '(SELECT 7 AS "Qty", \'a\' AS "a name", ? AS "day")'
    assert duckdb.execute(f"SELECT {sql} FROM {table}", [date(2031, 1, 2)]).fetchall() == [(True,)]


def test_a_condition_stays_whole_beside_others():
    assert (
        lower_expression("qty > 1 AND qty < 5", COLUMNS, LOWERINGS["tsql"])
        == "([Qty] > 1 AND [Qty] < 5)"
    )


@pytest.mark.parametrize(
    ("sql", "says"),
    [
        ("qyt + 1", "did you mean 'Qty'"),
        ("(SELECT 1)", "subquery is not allowed"),
        ("GETDATE()", "must depend on the files alone"),
        ("NEWID()", "must depend on the files alone"),
        ("SUM(qty)", "aggregate or window function is not allowed"),
        ("HASHBYTES('MD5', [a name])", "same result on every engine"),
        ("LENGHT([a name])", "the function LENGHT is unknown"),
        ("dbo.mine(qty)", "is not supported"),
        ("LEFT([a name])", "wrong number of arguments"),
        ("CAST(1e0 AS varchar(9))", "CAST it to a decimal first"),
        ("CAST(day AS time)", "is not supported"),
        ("CONVERT(int)", "takes a type and a value"),
        ("CONVERT(, day)", "takes a type and a value"),
        ("CAST(day AS int)", "cannot convert date to int"),
        ("CONVERT(varchar, day, 109)", "style 109 is not supported"),
        ("FORMAT(day, 'hh tt')", "is not supported"),
        ("FORMAT(day, 'yyy')", "is not supported"),
        ("FORMAT(qty, 'N2')", "use CAST"),
        ("day > '01/02/2031'", "write it as '2031-01-31'"),
        ("day + 1", "use DATEADD"),
        ("DATEADD(hour, 1, day)", "a date has no hour"),
        ("DATEPART(mnth, day)", "did you mean 'month'"),
        ("qty + 'x'", "'x' is no int"),
        ("qty AND 1 = 1", "expected a condition"),
        ("[a name] COLLATE Latin1_General_CI_AS = 'a'", "compare with UPPER"),
        ("day > 20310101", "write it in quotes"),
        ("CHAR(CAST(NULL AS int))", "use NCHAR"),
        ("ROUND(1.5, qty)", "must be a literal int"),
        ("'a1' LIKE [a name] + '[0-9]'", "made of literals alone"),
        ("ISDATE([a name])", "use TRY_CAST"),
        ("TRIM('a' FROM)", "not valid T-SQL"),
        ("FORMAT(day, 'MMMM', 'nl-BE')", "the only culture"),
        ("1" + " + 1" * 900, "nested too deeply"),
        ("qty +", "not valid T-SQL"),
        ("'open", "is not closed"),
        ("1; DROP TABLE t", "more than one statement"),
        ("", "is empty"),
    ],
    ids=lambda text: text[:40],
)
def test_what_has_no_one_meaning_is_refused(sql, says):
    with pytest.raises(SettingsError, match=says):
        to_workbench(sql, COLUMNS)
