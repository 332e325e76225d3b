import json
import logging

import pytest

from tests.azure.host import running_host


@pytest.fixture
def host(tmp_path, monkeypatch, app_env):
    """The Function App on Azurite, on each engine."""
    with running_host(tmp_path, monkeypatch, app_env) as host:
        yield host


@pytest.fixture
def local_host(tmp_path, monkeypatch, storage_env):
    """On DuckDB only, for behaviour that no engine has a part in."""
    with running_host(tmp_path, monkeypatch, storage_env) as host:
        yield host


@pytest.fixture
def logged(caplog):
    """The lines logged so far for an event, each as a dictionary."""
    caplog.set_level(logging.INFO, "lakefall")

    def lines(event):
        parsed = [json.loads(each.message) for each in caplog.records if each.name == "lakefall"]
        return [line for line in parsed if line["event"] == event]

    return lines
