"""Delivers a file for each date, and reads back which dates loaded and what was announced."""


def deliver(box, **days):
    """Each file holds one key: the number of its day."""
    files = {f"{name}/2031-01-0{n}.csv": f"k,v\n{n},x\n" for name in days for n in days[name]}
    return box.deliver(files)


def loaded(box, table):
    return [int(k) for (k,) in box.rows(f"SELECT k FROM {table} ORDER BY k")]


def events(box, kind):
    found = box.lakefall.attempt(lambda session: session.ledger.outbox.unpublished(100))
    return [event.data for event in found if event.kind == kind]
