"""The log cannot be given a row's values."""

import logging

import pytest

from lakefall import UsageError
from lakefall.azure.failures import FunctionFailed, discreetly
from lakefall.core.errors import LakefallError
from lakefall.core.logs import log

SECRET = "Quillfeather"


def kinds_of(error):
    return [error, *(kind for child in error.__subclasses__() for kind in kinds_of(child))]


@pytest.mark.parametrize("text", [SECRET, [SECRET], {"key": SECRET}, SECRET.encode()])
def test_text_is_refused_wherever_it_is_passed(caplog, text):
    with pytest.raises(TypeError):
        log("file_stored", logging.ERROR, value=text)
    with pytest.raises(TypeError):
        log("file_stored", logging.ERROR, text)
    with pytest.raises(TypeError):
        log(str(text), logging.ERROR)
    assert caplog.text == ""


def test_no_errors_message_reaches_the_log_or_the_functions_host(caplog):
    kinds = [kind for kind in kinds_of(LakefallError) if kind.__module__ == "lakefall.core.errors"]
    assert UsageError in kinds
    for kind in (*kinds, KeyError):
        log("run_failed", logging.ERROR, kind(SECRET))
        with pytest.raises(FunctionFailed, match=kind.__name__) as failed, discreetly():
            raise kind(SECRET)
        assert SECRET not in f"{failed.value} {failed.value.__cause__}"
    assert (len(caplog.records), SECRET in caplog.text) == (len(kinds) + 1, False)


def test_an_undeclared_json_key_is_told_to_the_user_and_not_logged(local, caplog):
    caplog.set_level(logging.INFO, "lakefall")
    local.item(path="item/{date}.jsonl")
    report = local.deliver({"item/2031-01-01.jsonl": f'{{"k": "A", "v": "x", "{SECRET}": 1}}'})
    [warning] = report.warnings
    assert (warning.startswith("item/2031-01-01.jsonl: "), SECRET in warning) == (True, True)
    assert ("file_stored" in caplog.text, SECRET in caplog.text) == (True, False)
