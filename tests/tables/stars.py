"""A small star of customers and sales, to vary."""

CUSTOMER = {"path": "c/{date}.csv", "key": ["k"], "columns": {"k": "text(5)", "v": "text(20)"}}
SALE = {
    "path": "s/{date}.csv",
    "key": ["id"],
    "columns": {"id": "int", "k": "text(5)", "at": "date"},
}
DIMENSION = {"kind": "dimension", "sql": "SELECT k AS BK_k, v FROM customer"}
FACT = {
    "kind": "fact",
    "key": ["id"],
    "at": "at",
    "dimensions": {"k_sk": {"dimension": "dim", "match": {"k": "BK_k"}}},
    "sql": "SELECT id, k, [at] FROM delta.sale",
}


def configure(box, customer=None, sale=None, after=None, **models):
    """Pipeline `p` has `models` and `q`, which runs after it, has those of `after`."""
    pipelines = {"p": {"optional": ["customer", "sale"], "models": _settings(models)}}
    if after:
        pipelines["q"] = {"trigger": {"after_any": ["p"]}, "models": _settings(after)}
    every = models | (after or {})
    box.configure(
        {f"models/{name}.sql": model["sql"] for name, model in every.items() if "sql" in model},
        entities={"customer": CUSTOMER | (customer or {}), "sale": SALE | (sale or {})},
        pipelines=pipelines,
    )


def _settings(models):
    return {name: {k: v for k, v in model.items() if k != "sql"} for name, model in models.items()}


def customers(day, *rows):
    return {f"c/2031-01-{day:02}.csv": "\n".join(("k,v", *rows, ""))}


def sales(day, *rows):
    """Each row is an id, a customer and a day of January."""
    lines = (f"{id},{k},{f'2031-01-{at:02}' if at else ''}" for id, k, at in rows)
    return {f"s/2031-01-{day:02}.csv": "\n".join(("id,k,at", *lines, ""))}


def load(box, files):
    report = box.deliver(files)
    assert report.ok, report
    return report


def failure(box, files):
    [run] = box.deliver(files).runs
    assert run.state == "failed"
    return run.error


def members(box, table="p.dim"):
    return box.versions(f"(SELECT BK_k AS k, d.* FROM {table} d WHERE _sk > 0) AS m")


def buyers(box, column="k_sk", fact="p.fact", dimension="p.dim"):
    """Each fact's id with the `v` of its member, which is None for the unknown member."""
    joined = f"{fact} f JOIN {dimension} d ON d._sk = f.{column}"
    return dict(box.rows(f"SELECT f.id, d.v FROM {joined}"))


def assert_as_rebuilt(box):
    assert box.lakefall.verify().differences == []
