"""The check that the tests of T-SQL rely on passes what parses, and nothing else."""

import subprocess

import pytest

from tests import scriptdom
from tests.scriptdom import parse_errors

# It is valid, but the wrapper's formatter would lose one of its comments.
UNFORMATTABLE = "SELECT 1 WHERE 1 -- left\n = -- right\n 1"


def test_valid_sql_passes_even_if_the_wrapper_declines_to_format_it():
    said = subprocess.run([scriptdom.MAXDOP], input=UNFORMATTABLE.encode(), capture_output=True)
    assert said.stderr.decode().startswith(scriptdom.DECLINED)
    assert parse_errors(UNFORMATTABLE) == ""
    assert parse_errors(f"SELECT 'refused'\nGO\n{UNFORMATTABLE}\nGO\n") == ""


@pytest.mark.parametrize("word", ["refused", f"[{scriptdom.DECLINED}]"])
def test_bad_sql_is_reported_whatever_words_the_parser_quotes_from_it(word):
    assert f"Incorrect syntax near '{word}'" in parse_errors(f"SELECT 1 AS one {word}")


@pytest.mark.parametrize("other", ["SELECT 1", UNFORMATTABLE])
def test_a_bad_batch_is_reported_beside_any_other(other):
    assert "could not be parsed" in parse_errors(f"{other}\nGO\nSELECT a FROM t LIMIT 1 2")


def test_a_fault_of_the_wrapper_is_no_pass(monkeypatch, tmp_path):
    monkeypatch.setattr(scriptdom, "SETTINGS", tmp_path / "refused.json")
    assert "does not exist" in parse_errors("SELECT 1")
