"""A script as a row of words, and where in it one statement or clause ends."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NoReturn

from sqlglot import exp
from sqlglot.dialects.tsql import TSQL
from sqlglot.tokenizer_core import TokenType

from lakefall.compiler.parsing.parse import parse, tokenize
from lakefall.compiler.tree import BadSql, T
from lakefall.core.tables import Name

# T-SQL needs no semicolons, because it reserves the words that start a statement.
STARTS = re.compile(
    "ALTER|BACKUP|BEGIN|BREAK|BULK|CHECKPOINT|CLOSE|COMMIT|CONTINUE|CREATE|DBCC|DEALLOCATE|DECLARE|"
    "DELETE|DENY|DROP|ELSE|END|EXEC|EXECUTE|GO|GOTO|GRANT|IF|INSERT|KILL|MERGE|OPEN|PRINT|"
    "RAISERROR|READTEXT|RECONFIGURE|RESTORE|RETURN|REVERT|REVOKE|ROLLBACK|SAVE|SELECT|SET|SETUSER|"
    "SHUTDOWN|TRUNCATE|UPDATE|UPDATETEXT|USE|WAITFOR|WHILE|WRITETEXT|;"
)
_BEFORE_SELECT = ("UNION", "ALL", "EXCEPT", "INTERSECT")
_NAME = re.compile(r'(?s)\[.+\]|".+"|#?[^\W\d][\w$#@]*')


class _Tokenizer(TSQL.Tokenizer):
    """sqlglot would take all that follows PRINT or END, up to a semicolon, as one string."""

    COMMANDS: ClassVar[set[TokenType]] = set()


@dataclass(frozen=True)
class Word:
    """A token. `key` is how the script writes it, in upper case, and `text` has no quotes."""

    key: str
    text: str
    start: int
    end: int
    line: int


Span = list[Word]


def _split(script: str) -> Span:
    words: Span = []
    for token in tokenize(script, _Tokenizer):
        start, end, text = token.start, token.end + 1, token.text
        if words and words[-1].end == start and words[-1].key in ("@", "@@", "#", "##"):
            start = words.pop().start
            text = script[start:end]
        key = " ".join(script[start:end].upper().split())
        line = script.count("\n", 0, start) + 1
        if key == "GO" and script.split("\n")[line - 1].strip().upper() != "GO":
            key = "[GO]"  # It is a name, unless it has a line to itself.
        words.append(Word(key, text, start, end, line))
    return words


class Words:
    """Reads a script from left to right."""

    def __init__(self, script: str) -> None:
        self._script = script
        self._words = _split(script)
        self._at = 0

    def peek(self, ahead: int = 0) -> str:
        """The key of a word to come, or nothing at the end."""
        at = self._at + ahead
        return self._words[at].key if at < len(self._words) else ""

    @property
    def line(self) -> int:
        return self._words[min(self._at, len(self._words) - 1)].line

    def refuse(self, message: str) -> NoReturn:
        raise BadSql(message, self.line)

    def unexpected(self) -> NoReturn:
        if not self.peek():
            self.refuse("the script ends in the middle of a statement")
        self.refuse(f"`{self._words[self._at].text}` is not supported here")

    def next(self, *closing: str) -> Word:
        """Take a word, which the `closing` words must follow."""
        if not self.peek():
            self.unexpected()
        word = self._words[self._at]
        self._at += 1
        self.expect(*closing)
        return word

    def take(self, *keys: str) -> bool:
        """Move past these words, if they come next."""
        found = all(self.peek(ahead) == key for ahead, key in enumerate(keys))
        if found:
            self._at += len(keys)
        return found

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.take(key):
                self.unexpected()

    def number(self, *closing: str) -> int:
        sign = -1 if self.take("-") else 1
        if not self.peek().isdecimal():
            self.unexpected()
        return sign * int(self.next(*closing).text)

    def string(self, *closing: str) -> str:
        if not self.peek().startswith(("'", "N'")):
            self.unexpected()
        return self.next(*closing).text

    def name(self) -> str:
        key = self.peek()
        if not _NAME.fullmatch(key) or STARTS.fullmatch(key) or key == "TOP":
            self.unexpected()
        return self.next().text

    def table(self) -> Name:
        first = self.name()
        return Name(first, self.name()) if self.take(".") else Name("", first)

    def listed(self, read: Callable[[], T], *closing: str) -> list[T]:
        """Items with commas between them, and then any `closing` words."""
        items = [read()]
        while self.take(","):
            items.append(read())
        self.expect(*closing)
        return items

    def until(self, *stops: str, select: bool = False) -> Span:
        """The words up to one of `stops` or the next statement, outside parentheses and CASE.

        With `select`, the first word may be SELECT.
        """
        span: Span = []
        closers: list[str] = []
        while key := self.peek():
            goes_on = key == "SELECT" and (span[-1].key in _BEFORE_SELECT if span else select)
            ends = key in (*stops, ")") or STARTS.fullmatch(key)
            if key == ";" or (ends and not goes_on and not closers):
                break
            if key in ("(", "CASE"):
                closers.append(")" if key == "(" else "END")
            elif closers[-1:] == [key]:
                closers.pop()
            span.append(self.next())
        if not span or closers:
            self.unexpected()
        return span

    def parse(self, *pieces: str | Span) -> exp.Expr:
        """One SELECT, put together from text and parts of the script, which keep their lines."""
        text = ""
        for piece in pieces:
            if isinstance(piece, str):
                text += f" {piece} "
            elif piece:
                text += "\n" * (piece[0].line - 1 - text.count("\n"))
                text += self._script[piece[0].start : piece[-1].end]
        return parse(f"{text};")
