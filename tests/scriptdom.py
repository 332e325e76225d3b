"""Microsoft's T-SQL parser, ScriptDom, through its `maxdop` wrapper."""

import re
import subprocess
import sysconfig
from pathlib import Path

MAXDOP = Path(sysconfig.get_path("scripts")) / "maxdop"
# ODBC connections have QUOTED_IDENTIFIER on.
SETTINGS = Path(__file__).with_name("maxdop.json")
# With exit code 2: the wrapper parsed a batch, but would not vouch for its own formatting of it.
DECLINED = "maxdop: <stdin>: formatted output failed verification, so the file was left unchanged."


def parse_errors(sql):
    """What the parser objects to, or "" if nothing. Batches are separated by GO."""
    done = subprocess.run(
        [MAXDOP, "--config", SETTINGS], input=sql, capture_output=True, encoding="utf-8"
    )
    if done.returncode == 0:
        return ""
    if done.returncode != 2 or not done.stderr.startswith(DECLINED):
        return done.stderr or f"maxdop exited with {done.returncode}"
    # Once it declines one batch it says nothing of the others, even of those that do not parse.
    batches = re.split(r"(?im)^\s*GO\b.*", sql)
    return "".join(map(parse_errors, batches)) if len(batches) > 1 else ""
