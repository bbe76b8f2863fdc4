"""The kinds of filter column: how each is filled, and the conditions that can be put on it."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass

from generator.values import slot

# Values of the column as text, drawn as its rows' are. So a few occur in no row.
Pool = Sequence[str | None]


def skewed(count: int) -> str:
    return f"floor(random() ^ 3 * {count})::int"


def one_of(*choices: str) -> str:
    """Earlier choices are the more common."""
    cases = " ".join(f"WHEN {n} THEN {choice}" for n, choice in enumerate(choices))
    return f"CASE {skewed(len(choices))} {cases} END"


def _seldom(usual: str, *odd: str) -> str:
    cases = " ".join(f"WHEN {n} THEN {choice}" for n, choice in enumerate(odd))
    return f"CASE floor(random() * 50) {cases} ELSE {usual} END"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    # SQL for a new value. It may refer to the row's id, as n.
    draw: str
    # What is indexed and compared, if not the column as it is.
    expression: str = ""

    @property
    def key(self) -> str:
        return f"({self.expression})" if self.expression else self.name

    def condition(self, chance: random.Random, pool: Pool) -> str:
        """One that an index on the column can see."""
        raise NotImplementedError


@dataclass(frozen=True)
class Scalar(Column):
    # The types that it can be compared with, if not just its own.
    operands: Sequence[str] = ()

    def condition(self, chance: random.Random, pool: Pool) -> str:
        type = chance.choice(self.operands or [self.type])
        a, b, c = (slot(chance.choice(pool), type) for _ in range(3))
        some = [chance.choice(pool) for _ in range(chance.choice([0, 1, 3, 30]))]
        array = ",".join("NULL" if each is None else json.dumps(each) for each in some)
        inequality = chance.choice(["<", "<=", ">", ">="])
        return chance.choice(
            [
                f"{self.key} = {a}",
                f"{a} = {self.key}",
                f"{self.key} IN ({a}, {b}, {c})",
                f"{self.key} = ANY ({slot('{' + array + '}', type + '[]')})",
                f"{self.key} {inequality} {a}",
                f"{a} {inequality} {self.key}",
                f"{self.key} BETWEEN least({a}, {b}) AND greatest({a}, {b})",
                f"{self.key} BETWEEN SYMMETRIC {a} AND {b}",
                f"{self.key} = (SELECT {a})",
            ]
        )


class Boolean(Column):
    def condition(self, chance: random.Random, pool: Pool) -> str:
        value = slot(chance.choice(pool), "boolean")
        return chance.choice([self.key, f"NOT {self.key}", f"{self.key} = {value}"])


class Array(Column):
    def condition(self, chance: random.Random, pool: Pool) -> str:
        a, b = (slot(chance.choice(pool), self.type) for _ in range(2))
        operator = chance.choice(["@>", "&&", "<@", "="])
        return chance.choice(
            [
                f"{self.key} {operator} {a}",
                f"{a} {operator} {self.key}",
                f"{self.key} @> ({a})[1:1]",
                f"{self.key} <@ ({a} || {b})",
                f"({a})[1] = ANY ({self.key})",
            ]
        )


JSON_SCALARS = ("a", "b", 5, "5", 5.0, True, "true", None, 2.5)
TAGS = ("x", "y", "z", "w", 5)


def _json(value: object) -> str:
    return f"'{json.dumps(value)}'::jsonb"


def _json_list_condition(chance: random.Random, key: str) -> str:
    tags = chance.sample(TAGS, chance.choice([0, 1, 1, 2]))
    names = slot("{" + ",".join(map(str, tags)) + "}", "text[]")
    return chance.choice(
        [
            f"{key} ? {slot(chance.choice(TAGS), 'text')}",
            f"{key} ?| {names}",
            f"{key} ?& {names}",
            f"{key} @> {slot(json.dumps(tags), 'jsonb')}",
            f"{key} @> {slot(json.dumps(chance.choice(TAGS)), 'jsonb')}",
        ]
    )


class JsonList(Column):
    def condition(self, chance: random.Random, pool: Pool) -> str:
        return _json_list_condition(chance, self.key)


class Json(Column):
    def condition(self, chance: random.Random, pool: Pool) -> str:
        value, tags = chance.choice(JSON_SCALARS), chance.sample(TAGS, chance.randrange(3))
        kind, nested = {"kind": value}, {"owner": {"kind": value}}
        pattern = chance.choice([{}, kind, nested, {"tags": tags}, kind | {"tags": tags}, [kind]])
        a, b = (slot(str(chance.choice(JSON_SCALARS)).lower(), "text") for _ in range(2))
        key, name = self.key, slot(chance.choice(["kind", "kind", "tags", "absent"]), "text")
        variables = slot(json.dumps({"value": value}), "jsonb")
        return chance.choice(
            [
                f"{key} @> {slot(json.dumps(pattern), 'jsonb')}",
                f"{slot(json.dumps(pattern), 'jsonb')} <@ {key}",
                f"{key} @> {slot(chance.choice(pool), 'jsonb')}",
                f"{key} = {slot(chance.choice(pool), 'jsonb')}",
                f"{key} ->> {name} = {a}",
                f"{key} ->> 'kind' IN ({a}, {b})",
                f"{key} -> 'owner' ->> 'kind' = {a}",
                f"{key} #>> '{{owner,kind}}' = {a}",
                f"{key} -> {name} = {slot(json.dumps(value), 'jsonb')}",
                f"{key} ? {name}",
                f"jsonb_path_match({key}, {slot('$.kind == $value', 'jsonpath')}, {variables})",
                _json_list_condition(chance, f"{key} -> 'tags'"),
                _json_list_condition(chance, f"{key}['tags']"),
            ]
        )


def _array(element: str, *, nulls: bool = True) -> str:
    elements = _seldom(element, "NULL") if nulls else element
    # "0 * n" makes the subquery run for each row.
    return f"ARRAY(SELECT {elements} FROM generate_series(1, (random() * 4)::int + 0 * n))"


_WORD = f"'w' || {skewed(25)}"
_UUID = f"md5({skewed(40)}::text)::uuid"
_TIME = "'2020-01-01'::timestamp + random() * interval '2000 days'"
_KIND = one_of(*map(_json, JSON_SCALARS), _json(["a", 5]), _json({"kind": "a"}))
_TAGS = _seldom(f"to_jsonb({_array(one_of(*map(_json, TAGS)))})", _json("x"), _json({"y": 1}))
_DOCUMENT = _seldom(
    f"jsonb_build_object('kind', {_KIND}, 'tags', {_TAGS}, 'year', 1990 + {skewed(40)},"
    f" 'owner', jsonb_build_object('kind', {_KIND}))",
    *map(_json, ({}, [{"kind": "a"}], "kind", ["kind", "tags"], None)),
)
_INTEGERS = ("int", "bigint", "smallint", "numeric")

# Every table has this, for partitions, joins and row security.
TENANT = Scalar("tenant", "int", skewed(40), operands=_INTEGERS)

COLUMNS = (
    Scalar("serial", "bigint", "n * 3", operands=("int", "bigint")),
    Scalar("stars", "smallint", f"3 - {skewed(7)}", operands=_INTEGERS),
    Scalar('"Owner Id"', "uuid", _UUID),
    Scalar("lang", "text", _WORD, operands=("text", "varchar", "name")),
    Scalar("code", "varchar(10)", f"substr(md5(n::text), 1, {skewed(6)})", operands=("text",)),
    Scalar("padded", "char(4)", _WORD),
    Scalar("mood", "mood", one_of("'sad'", "'glad'", "'calm'")),
    Scalar("price", "numeric", _seldom(f"round({skewed(900)} / 4.0, 2 + n % 2)", "'NaN'", "1e30")),
    Scalar(
        "score",
        "float8",
        _seldom("random_normal()", "'-0'", "0", "'NaN'", "'Infinity'", "'-Infinity'"),
        operands=("float8", "float4"),
    ),
    Scalar(
        "day",
        "date",
        _seldom(_TIME, "'infinity'", "'-infinity'"),
        operands=("date", "date", "timestamp", "timestamptz"),
    ),
    Scalar("moment", "timestamptz", _TIME, operands=("timestamptz", "timestamp", "date")),
    Scalar("span", "interval", f"{skewed(60)} * " + one_of("interval '1 day'", "'24 hours'")),
    Scalar("title", "text", one_of(_WORD, f"upper({_WORD})"), "lower(title)"),
    Scalar("a", "json", _DOCUMENT, "a ->> 'kind'", operands=("text",)),
    Scalar("b", "json", _DOCUMENT, "(b ->> 'year')::float", operands=("float8", "numeric")),
    Boolean("flag", "boolean", "random() < 0.2"),
    # intarray refuses NULL elements.
    Array("labels", "int[]", _array(skewed(20), nulls=False)),
    Array("shorts", "smallint[]", _array(skewed(8))),
    Array("longs", "bigint[]", _array(f"{skewed(20)} * 10000000000")),
    Array("words", "text[]", _array(_WORD)),
    Array("names", "varchar(20)[]", _array(_WORD)),
    Array("readers", "uuid[]", _array(_UUID)),
    Json("meta", "jsonb", _DOCUMENT),
    Json("c", "json", _DOCUMENT, "c::jsonb"),
    JsonList("d", "json", _DOCUMENT, "d::jsonb -> 'tags'"),
)
