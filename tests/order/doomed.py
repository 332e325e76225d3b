"""Runs a project, and gets SIGKILL some seconds after its n-th statement: FOLDER N SECONDS."""

import os
import signal
import sys
import threading
from itertools import count

from lakefall import Lakefall
from lakefall.db.azure_sql import AzureSql
from lakefall.db.duckdb import DuckDb

folder, statements, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
executed = count(1)


def counting(execute):
    def counted(*arguments):
        if next(executed) == statements:
            threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL)).start()
        return execute(*arguments)

    return counted


for engine in (DuckDb, AzureSql):
    engine.execute = counting(engine.execute)
sys.exit(not Lakefall(folder).run().ok)
