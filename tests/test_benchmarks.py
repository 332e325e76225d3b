"""The benchmarks still run, and notice wrong rows. Their timings are not judged."""

import subprocess
import sys

import pytest

from benchmarks import data
from benchmarks.bench import ROOT


@pytest.mark.slow
def test_the_command_compares_lakefall_with_the_floor(tmp_path):
    pytest.importorskip("pyodbc")  # The command imports all its parts.
    options = ["--scale", "0.001", "--repeats", "1", "--cache", tmp_path, "--peers"]
    command = [sys.executable, "-m", "benchmarks", "load", *options]

    printed = subprocess.check_output(command, cwd=ROOT, text=True)

    rows = [line.split(" | ") for line in printed.splitlines() if " | " in line]
    assert [(row[0], len(row)) for row in rows] == [
        ("1,000 rows", 5),
        ("floor", 5),
        ("lakefall", 5),
    ]


def test_a_table_that_missed_a_delta_is_noticed(local):
    local.configure(entities={"customer": data.ENTITY})
    first, delta = data.first_load(1000), data.delta(1000, 100, 1)
    first.write(local.folder / "landing" / "customer")
    local.lakefall.run()
    [totals] = local.rows(data.TOTALS.format(table="dw.customer", current="_is_current"))

    data.check("it", totals, [first])
    with pytest.raises(SystemExit, match="it has the wrong rows"):
        data.check("it", totals, [first, delta])
