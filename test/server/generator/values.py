"""SQL whose values can be sent as literals or as parameters."""

import re

from psycopg import sql

# Around a value's text and its type.
_SLOT = re.compile("«(.*?)¦(.*?)»")
_NULL = "∅"

Value = tuple[str | None, str]


def slot(text: object, type: str) -> str:
    """A place for one value in a statement."""
    return f"«{_NULL if text is None else text}¦{type}»"


def _value(found: re.Match[str]) -> Value:
    return (None if found[1] == _NULL else found[1], found[2])


def literal(value: Value) -> str:
    return f"{sql.quote(value[0])}::{value[1]}"


def with_literals(statement: str) -> str:
    return _SLOT.sub(lambda found: literal(_value(found)), statement)


def with_parameters(statement: str) -> tuple[str, list[Value]]:
    """The statement with $1, $2 and so on, and their values. Equal values share a number."""
    values = list(dict.fromkeys(map(_value, _SLOT.finditer(statement))))
    numbered = _SLOT.sub(lambda found: f"${values.index(_value(found)) + 1}::{found[2]}", statement)
    return numbered, values
