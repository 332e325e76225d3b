"""What is wrong with an `after_load` script, as far as can be told without the server."""

from lakefall.compiler.parsing.words import Words
from lakefall.compiler.tree import BadSql


def script_problems(script: str) -> list[tuple[int, str]]:
    """Find a loop that commits until no transaction is left, as it would commit the load's too."""
    try:
        words = Words(script)
        while words.peek():
            line = words.line
            if words.next().key == "WHILE" and "@@TRANCOUNT" in [w.key for w in words.until()]:
                words.take("BEGIN")
                if words.peek() == "COMMIT":
                    return [(line, "this loop would commit half a load; take it out")]
    except BadSql:
        pass  # The server has the last word on what is valid.
    return []
