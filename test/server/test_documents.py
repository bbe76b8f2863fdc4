"""JSON filter columns: the index proposes every row that passes, and few others."""

import json
import random
from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from filtering import fill, proposals, stages
from stress import scaled, seeded
from vectors import Search, check, check_exact, create, database, scans, settings

DOCUMENTS = [
    json.dumps(
        {
            "kind": ("book", "film", "song")[n % 3],
            "year": 2015 + n % 10,
            "price": n / 4,
            "zip": str(10_000 + n),
            "tags": [tag for i, tag in enumerate("abc") if n >> i & 1],
            "by": {"name": f"n{n % 4}", "alive": n % 2 == 0},
            "parts": [{"id": n % 5}, {"id": 7}],
        }
        | ({"note": None, "empty": {}} if n % 4 == 0 else {})
    )
    for n in range(24)
]

# The index proposes just the rows that pass these, whether c is json or jsonb.
EXACT = [
    "c->>'kind' = 'book'",
    "'book' = c->>'kind'",
    "c->>'kind' IN ('book', 'song', NULL)",
    "c->>'kind'::varchar = ANY ('{film}'::varchar[])",
    "c->>'year' = '2020'",
    "c->'by'->>'alive' = 'true'",
    "c->'parts'->0->>'id' = '3'",
    "c#>>'{by,name}' = 'n1'",
    "(c#>'{by}')->>'name' = 'n1'",
    "(c->>'year')::float = 2020.0",
    "(c->>'year')::int >= 2020 AND (c->>'year')::int < 2023",
    "(c->>'price')::numeric > 2.5",
    "(c->>'zip')::bigint <= 10007",
    "c IS NULL",
    'J @> \'{"kind": "book", "year": 2.018e3}\'',
    '\'{"by": {"alive": true}}\' <@ J',
    'J @> \'{"tags": ["b", "a"], "parts": [{"id": 2}]}\'',
    "J @> '{\"note\": null}'",
    "J @> '{\"empty\": {}}'",
    "J @> '{\"price\": -1}'",
    'J @> ANY (ARRAY[\'{"year": 2016}\', \'{"kind": "song"}\']::jsonb[])',
    "J ? 'note'",
    "jsonb_exists(J, 'note')",
    "J->'tags' ? 'a'",
    "J->'tags' ?| ARRAY['a', 'c', NULL]",
    "J->'tags' ?& ARRAY['a', 'c', NULL]",
    "J->'tags' @> '[\"b\"]'",
    "J->'tags' @> '\"b\"'",
    "J->'kind' = '\"book\"'",
    "J->'kind' IN ('\"book\"', '\"film\"')",
    "(J)['by']['name'] = '\"n2\"'",
    "(J->'price')::float8 < 1",
    "J @@ '$.kind == \"film\" && ($.year >= 2020 || 1 > $.price)'",
    "J @@ 'strict $.parts[*].id == 4'",
    "jsonb_path_match(J, '$.tags == $value', '{\"value\": \"c\"}')",
    "jsonb_path_match(J, '$.by.alive == $value', '{\"value\": false}')",
    "jsonb_path_match(J, '$.year < $value', '{\"value\": 2017}')",
    "J @> '{\"kind\": \"book\"}' OR (c->>'year')::int > 2022",
]

# Scalars that are easily confused, as JSON.
SCALARS = ['"a"', '"b"', '""', '"5"', '"5.0"', '"0"', "5", "5.0", "5e0", "-5", "0.5", "1e70", "0"]
SCALARS += ["true", '"true"', "null", '"null"', '"[]"', '"\\u00e9"']
KEYS = ("a", "b", "0", "5")


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "documents") as conn:
        conn.execute("SET enable_sort = off")
        yield conn


@pytest.mark.parametrize("type", ["json", "jsonb"])
def test_usual_conditions_get_no_false_match(db: Connection, type: str) -> None:
    conditions = [where.replace("J", "c::jsonb") for where in EXACT]
    for _ in stages(db, type, DOCUMENTS):
        assert not [where for where, extra in proposals(db, conditions).items() if extra]


def test_expression_as_the_column(db: Connection) -> None:
    with fill(db, "json", DOCUMENTS):
        db.execute("""
            DROP INDEX i;
            CREATE INDEX ON t USING fannroute
                (v, (c->>'kind'), (c::jsonb->'tags'), (c->'by'), ((c->>'year')::float))""")
        conditions = ["c->>'kind' = 'book'", "c::jsonb->'tags' ?| '{a,b}'"]
        conditions += ["c->'by'->>'name' = 'n1'", "(c->>'year')::float > 2020.0"]
        assert not any(proposals(db, conditions).values())


def draw_document(chance: random.Random, depth: int) -> str:
    """Keys may repeat, which json keeps."""
    shape = chance.random() if depth > 0 else 1
    parts = [draw_document(chance, depth - 1) for _ in range(chance.randrange(4) * (shape < 0.7))]
    if shape < 0.5:
        return "{" + ", ".join(f'"{chance.choice(KEYS)}": {part}' for part in parts) + "}"
    return f"[{', '.join(parts)}]" if shape < 0.7 else chance.choice(SCALARS)


def draw_condition(chance: random.Random) -> str:
    keys = chance.choices(KEYS, k=chance.randint(1, 2))
    key, scalar = chance.choice(KEYS), chance.choice(SCALARS)
    steps = "".join(f"->{k}" if k.isdigit() and chance.random() < 0.5 else f"->'{k}'" for k in keys)
    path = "$" + "".join(f'."{k}"' + chance.choice(("", "", "[*]", "[0]")) for k in keys)
    at = chance.choice(
        ("J", f"J{steps}", f"J#>'{{{','.join(keys)}}}'", "(J)" + "".join(f"['{k}']" for k in keys))
    )
    text = chance.choice((scalar.strip('"'), "{}", "[5]", "é", "1" + "0" * 70))
    operator = chance.choice(("==", "==", "<", ">=", "!="))
    return chance.choice(
        (
            f"{at} @> '{draw_document(chance, 2)}'",
            f"{at} = '{draw_document(chance, 1)}'",
            f"{at} ? '{key}'",
            f"{at} ?& '{{{','.join(keys[1:])}}}'",
            f"{at} ?| ARRAY['{text}', '{key}']",
            f"c{'->>'.join(steps.rsplit('->', 1))} = '{text}'",
            f"c#>>'{{{','.join(keys[1:])}}}' = '{text}'",
            f"J @@ '{path} {operator} {scalar}'",
            f"J @@ '{path} > 0 && {path} < 5 || !({path} == {scalar})'",
            f"J @@ '{path} >= 5' AND J @@ '{path} < 1'",
            f"jsonb_path_match({at}, '$v {operator} $.a', '{{\"v\": {draw_document(chance, 1)}}}')",
        )
    ).replace("J", "c::jsonb")


@pytest.mark.parametrize("type", ["json", "jsonb"])
def test_no_row_is_missed(db: Connection, type: str) -> None:
    chance = seeded(f"documents {type}")
    for _ in stages(db, type, [draw_document(chance, 3) for _ in range(300)]):
        proposals(db, [draw_condition(chance) for _ in range(scaled(150, 5000))])


@pytest.mark.parametrize(
    ("cast", "texts"),
    [
        ("int", [" 7 ", "+7", "0x7", "0b111", "1_0", "007", "-7", "7\n"]),
        ("float", ["7.", ".7e1", "NaN", "-inf", "Infinity", "0x1p3", "6." + "9" * 20, " 8"]),
        ("numeric", ["7.0", "1e100000", "nan", "+Infinity", "1_0.5", "0o17"]),
    ],
)
def test_strings_that_casts_take_for_numbers(db: Connection, cast: str, texts: list[str]) -> None:
    with fill(db, "jsonb", [json.dumps({"n": text}) for text in texts]):
        proposals(db, [f"(c->>'n')::{cast} {operator} 7" for operator in ("<", "=", ">=", ">")])


@pytest.mark.parametrize("type", ["json", "jsonb"])
def test_documents_past_the_limits_pass_every_test(db: Connection, type: str) -> None:
    def document(rest: str) -> str:
        return f'{{"rest": {rest}, "kind": "odd"}}'

    within = [str([0] * 9995), "[" * 63 + "]" * 63, '"' + "x" * 4_000_000 + '"']
    past = [str([0] * 9996), "[" * 64 + "]" * 64, '"' + "x" * 4_200_000 + '"']
    past += ["[" * 3000 + "]" * 3000]
    with fill(db, type, [*DOCUMENTS, *map(document, within + past)]):
        db.execute(f"INSERT INTO t (c) VALUES ('{document(past[0])}')")
        conditions = ["c->>'kind' = 'book'", "c->>'kind' = 'odd'", "c IS NULL AND c->>'a' = 'b'"]
        assert list(proposals(db, conditions).values()) == [len(past) + 1, 0, 0]
        proposals(db, [f"c::jsonb @> '{document(rest)}'" for rest in past[:2]])
        db.execute("SELECT fannroute.verify('i')")


def test_json_that_jsonb_cannot_hold(db: Connection) -> None:
    with fill(db, "json", ['{"a": 1e999999}', '{"a": 1}']):
        assert not any(proposals(db, ["c->>'a' = '1e999999'"]).values())
        db.execute("""INSERT INTO t (c) VALUES ('"\\u0000"'), ('"\\ud800"')""")
        db.execute("SELECT fannroute.verify('i')")


def test_search_finds_documents_past_the_limits(conn: Connection) -> None:
    create(conn, 4000)
    conn.execute("""
        ALTER TABLE items ADD meta jsonb;
        UPDATE items SET meta = jsonb_build_object('tags', labels, 'n', id, 'odd', id % 2);
        UPDATE items SET meta = meta || jsonb_build_object('rest', array_fill(0, '{10000}'))
            WHERE id % 400 = 1;
        CREATE INDEX ON items USING fannroute (v, meta);
        SET enable_sort = off""")
    for where in ("meta @> '{\"tags\": [2]}'", "meta->>'odd' = '1' AND (meta->>'n')::int < 999"):
        check_exact(conn, Search(where))
        for route in ("auto", "ivf"):
            with settings(conn, {"fannroute.engine": route}):
                assert check(conn, Search(where, limit=30)) >= 0.8, (route, where)


def test_spelling_does_not_change_the_route(conn: Connection) -> None:
    create(conn, 4000)
    conn.execute("""
        ALTER TABLE items ADD meta jsonb;
        UPDATE items SET meta = jsonb_build_object('k', 'k' || id % 3);
        CREATE INDEX ON items USING fannroute (v, meta);
        SET enable_sort = off""")
    spellings = ('meta @> \'{"k": "k1"}\'', "meta->>'k' = 'k1'", "meta @@ '$.k == \"k1\"'")
    plans = [scans(conn, Search(where).sql)[0] for where in spellings]
    assert len({(plan["Engine"], plan["Effort"], plan["Matching Rows"]) for plan in plans}) == 1
