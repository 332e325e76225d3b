"""`init` takes a key only where no row is lost by it."""

import pytest

from lakefall import Lakefall


def days(name, header, *bodies):
    """Each body is a day's rows, with spaces between them."""
    return {
        f"{name}/2031-01-0{day}.csv": "\n".join([header, *body.split(" "), ""])
        for day, body in enumerate(bodies, 1)
    }


def many(row, first=101):
    return " ".join(row.format(n) for n in range(first, first + 40))


CARDS = "card_id,shop,amount"
NO_KEY = {
    "whole rows repeat": (days("cards", CARDS, "7,Metro,2.80 7,Metro,2.80 8,Cafe,4.10"), "repeats"),
    "a customer is there twice": (days("customers", "id,name", "1,a 1,a"), "repeats"),
    "a few sales": (days("cards", CARDS, "7,Metro,2.80 8,Cafe,4.10"), "hold amounts"),
    "many sales": (days("sales", CARDS, many("{},Metro,2.80")), "hold amounts"),
    "the same sale on two days": (
        days("cards", CARDS, "7,Metro,2.80 8,Cafe,4.10", "7,Metro,2.80 9,Bar,1.00"),
        "hold amounts",
    ),
    "a card on two days": (
        days("cards", CARDS, many("{0},Shop{0},2.80"), many("{0},Bar{0},4.10", 140)),
        "other values",
    ),
    "a card with nothing the same": (
        days("cards", "card_id,shop,price", "7,Metro,2.80 8,Cafe,4.10", "7,Bar,1.00"),
        "other values",
    ),
    "an id that numbers the rows": (days("log", "id,page", "1,a 2,b", "1,c 2,d 3,e"), "numbers"),
    "a row number": (days("log", "row_no,page", many("{},a")), "No column"),
    "an unnamed row number": (days("log", "x,page", many("{},a", 0)), "numbers"),
    "a few visits": (days("visits", "customer_id,page", "1,a 2,b"), "too small"),
    "a few names": (days("visits", "name,page", "ann,a bob,b"), "too small"),
    "a visitor on two days": (
        days("visits", "user_id,page", many("{0},a{0}"), many("{0},b{0}")),
        "other values",
    ),
    "a missing id": (days("things", "id,share", "1,0.5 ,0.6"), "lack"),
    "padded text": ({"things.csv": "id,share\nA,0.5\nA ,0.5\n"}, "repeats"),
    "a padded number": ({"things.csv": "id,share\n7,0.5\n 7,0.5\n"}, "repeats"),
    "a padded NULL": ({"things.csv": "id,share\nA,NULL\nNULL ,0.5\n"}, "lack"),
    "parts of one delivery": (
        {f"things/2031-01-01/part-{n}.csv": f"id,name\n7,a\n{n},b\n" for n in (1, 2)},
        "repeats",
    ),
}
KEYS = {
    "the entity's name": (days("things", "name,ThingID", "x,1 y,2"), ["ThingID"]),
    "an abbreviation": (days("employees", "emp_no,name", "1,x 2,y"), ["emp_no"]),
    "no separator": (days("categories", "name,categoryid", "x,1 y,2"), ["categoryid"]),
    "snapshots": (days("hr", "person_id,name,pay", "1,a,5 2,b,6", "1,a,7 2,b,6"), ["person_id"]),
    "changes": (days("customers", "id,name", "1,a 2,b", "1,c"), ["id"]),
    "orders": (days("orders", "order_id,shop,amount", "4,a,5 6,b,7", "4,a,5"), ["order_id"]),
    "lines": (days("sold", "order_id,line_no,qty", "1,1,5 2,1,6"), ["order_id", "line_no"]),
    "a large sample": (days("staff", "person_id,name", many("{},a")), ["person_id"]),
    "a link": (
        days("Shop.ShopperPlace", "ShopperID,PlaceID", "1,5 2,6"),
        ["ShopperID", "PlaceID"],
    ),
    "not the rowguid": (
        days("Shop.Tool", "rowguid,ToolID", many("00000000-0000-0000-0000-000000000{0},{0}")),
        ["ToolID"],
    ),
    "a header's id": (
        days("Shop.OrderHeader", "rowguid,OrderID,Total", many("{0}a,{0},5")),
        ["OrderID"],
    ),
    "only the rowguid": (days("log", "page,rowguid", "a,x1 a,x2"), ["rowguid"]),
}


@pytest.mark.parametrize(("files", "reason"), NO_KEY.values(), ids=NO_KEY)
def test_a_doubtful_key_is_not_taken(start, files, reason):
    entities, said = start(files)
    [entity] = entities.values()
    assert (entity.key, entity.history) == ((), "append")
    assert reason in said


@pytest.mark.parametrize(("files", "key"), KEYS.values(), ids=KEYS)
def test_a_likely_key_is_taken(start, files, key):
    [entity] = start(files)[0].values()
    assert list(entity.key) == key


def test_every_sale_reaches_the_table(start, tmp_path):
    start(days("cards", CARDS, "7,Metro,2.80 8,Cafe,4.10", "7,Metro,2.80"))
    lakefall = Lakefall(tmp_path / "project", {})
    assert lakefall.run().ok
    assert lakefall.rows("SELECT card_id FROM dw.cards ORDER BY 1").rows == [(7,), (7,), (8,)]
