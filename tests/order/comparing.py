"""Compares every table with the model, and watches the surrogate keys from step to step."""

from collections import Counter
from datetime import datetime
from itertools import pairwise

from tests.order.model import history
from tests.order.model.history import OPEN
from tests.order.project import PIPELINE, name_of

AT = '"at"'  # A word that DuckDB reserves.


class Comparer:
    def __init__(self, rig, model):
        self._rig, self._model = rig, model
        self.forget_numbers()

    def forget_numbers(self):
        # For each table, the `_sk` of each version that stands, and all that it ever had.
        self._standing, self._used = {}, {}

    def expect_new_numbers(self):
        self._standing = {}

    def compare(self, commits):
        """`commits` is how many the last command may have made."""
        self._commits = commits
        model, world = self._model, self._model.world
        entities = {role: self._entity(role) for role in world.shapes}
        if world.dimension:
            lines = history.by_date(world.item, model.of("item"))
            members = self._table("dim", ["BK_k", "v", "n"], world.dimension, lines, "vn")
            sales = history.latest(history.timelines(world.sale, model.of("sale")))
            self._facts(sales, [members, entities["item"]])
            total = [(len(sales),)] if model.of("sale") else []
            expect("total", self._select("total", ["sales"]), total)

    def _entity(self, role):
        shape, loaded = self._model.world.shapes[role], self._model.of(role)
        columns = ["k", "v", "n", AT]
        if shape.history == "append":
            expected = Counter(row[:4] for row in history.appended(loaded))
            expect(role, Counter(self._select(role, columns)), expected)
            return None
        tracked = ["v", *["n"] * (not shape.untracked), *["at"] * (not shape.effective_at)]
        return self._table(role, columns, shape.history, history.timelines(shape, loaded), tracked)

    def _table(self, role, columns, kind, lines, tracked):
        """Returns each version as the model has it, with its `_sk`."""
        width = len(columns)
        if kind == "scd1":
            rows = history.latest(lines).values()
            every = [history.Version(row, datetime.min, OPEN) for row in rows]
            expected = [each.row[:width] for each in every]
        else:
            every = history.versions(lines, tracked)
            expected = [(*v.row[:width], v.start, v.end, v.end == OPEN) for v in every]
            columns = [*columns, "_valid_from", "_valid_to", "_is_current"]
        if kind == "versioned":
            statuses = [history.status(each, every) for each in every]
            expected = [(*row, status) for row, status in zip(expected, statuses, strict=True)]
            columns = [*columns, "_status"]
        order = "1" if kind == "scd1" else "1, _valid_from"
        rows = self._select(role, [*columns, "_sk"], f"WHERE _sk <> -1 ORDER BY {order}")
        if kind != "scd1":
            check_no_overlap([(row[0], *row[width : width + 3]) for row in rows])
        expect(role, [row[:-1] for row in rows], expected)
        numbered = {version: row[-1] for version, row in zip(every, rows, strict=True)}
        self._numbers(role, {(each.row.k, each.start): sk for each, sk in numbered.items()})
        return numbered

    def _numbers(self, role, numbers):
        before, used = self._standing.get(role, {}), self._used.setdefault(role, set())
        assert len(set(numbers.values())) == len(numbers), f"{role} has an _sk twice"
        for version, sk in numbers.items():
            if before.get(version) != sk:
                assert sk not in used, f"{role} {version} reuses an _sk"
                # Between two commits, it may have gone and come back.
                assert version not in before or self._commits > 1, f"{role} {version} lost its _sk"
        self._standing[role] = numbers
        used.update(numbers.values())

    def _facts(self, sales, targets):
        def pointer(sale, target):
            return target.get(history.look_up(list(target), sale.v, sale.at), -1)

        expected = [
            (*sale[:4], *(pointer(sale, target) for target in targets)) for sale in sales.values()
        ]
        columns = ["k", "v", "n", AT, "dim_sk", "item_sk"]
        expect("fact", self._select("fact", columns, "ORDER BY k"), expected)

    def _select(self, role, columns, rest=""):
        table = f"{PIPELINE}.{name_of(self._model.world, role)}"
        return self._rig.warehouse.engine.execute(
            f"SELECT {', '.join(columns)} FROM {table} {rest}"
        )


def expect(what, found, expected):
    assert found == expected, f"{what} differs\n  found:    {found}\n  expected: {expected}"


def check_no_overlap(versions):
    """Each is a key, start, end and whether it is current, in order."""
    assert all(start < end for _, start, end, _ in versions), "a version has no length"
    for (key, _, end, current), (next_key, next_start, *_) in pairwise(versions):
        assert key != next_key or (end <= next_start and not current), "versions overlap"
