"""Random nearest-neighbour queries on a Schema."""

import random
from dataclasses import dataclass, field

from generator.schema import PARTIAL, Schema
from generator.values import literal, slot, with_literals, with_parameters
from vectors import OPERATORS, exact

# Sort keys of the distance {}, and their directions.
ORDERS = (
    *[("{}", "")] * 5,
    ("1 - ({})", "DESC"),
    ("1 - ({})", "DESC NULLS LAST"),
    ("({}) * -1", "DESC"),
    ("1 + ({})", ""),
)
LEFT_ALONE = (("{}", "DESC"), ("({}) + 0", ""))
# Another session holds a key-share lock on these rows.
LOCKED = "id % 5 = 1"

# A statement, and the values of its parameters.
Statement = tuple[str, list[str | None]]


@dataclass
class Query:
    """Its rows are (probe, id, sort key, ...). Only a LATERAL query has more than one probe."""

    statements: list[Statement] = field(default_factory=list)
    # The same with no LIMIT or OFFSET, and nothing but literals.
    unlimited: str = ""
    limit: int | None = None
    offset: int = 0
    with_ties: bool = False
    sorts_by_id: bool = False
    # Whether our scan can give the order; None if the query has none to speak of.
    routable: bool | None = True
    # The index sees every condition, and few rows are wanted: no other plan could be cheaper.
    easy: bool = True


class QueryMaker:
    """Makes one query."""

    def __init__(self, schema: Schema, chance: random.Random):
        self.schema, self.chance, self.query = schema, chance, Query()
        self.source = "items"
        self.conditions = [PARTIAL] if schema.layout == "partial" else []

    def make(self) -> Query:
        chance, query = self.chance, self.query
        lateral, window, locks = (chance.random() < share for share in (0.1, 0.05, 0.12))
        distance = self._distance(lateral)
        self.conditions += [self._condition(2) for _ in range(chance.choice([0, 1, 1, 1, 2]))]
        if chance.random() < 0.2:
            self._join()
        if chance.random() < 0.15 and not lateral:
            self.conditions.append(self._threshold(distance))
        if lateral and chance.random() < 0.5:
            self.conditions.append("tenant = wanted")

        template, direction = chance.choice(ORDERS)
        if chance.random() < 0.03:
            (template, direction), query.routable = chance.choice(LEFT_ALONE), False
        key = template.format(distance)
        columns = f"{'probe' if lateral else 0}::int AS probe, id, {key} AS key"
        if window:
            columns += f", rank() OVER (ORDER BY {key} {direction})"
        order = f"ORDER BY {chance.choice([key, 'key', '3'])} {direction}"
        if chance.random() < 0.15:
            order += f", id {chance.choice(['ASC', 'DESC'])}"
            query.sorts_by_id = True
        limit = self._limit()
        lock = self._lock() if locks and not window else ""
        query.easy &= not (window or lock)

        def select(conditions: list[str], ending: str) -> str:
            where = " AND ".join(f"({each})" for each in conditions) or "true"
            text = f"SELECT {columns} FROM {self.source} WHERE {where} {order} {ending}"
            return f"SELECT n.* FROM probes, LATERAL ({text}) AS n" if lateral else text

        unlocked = [f"NOT {LOCKED}"] if "SKIP" in lock else []
        query.unlimited = with_literals(select(self.conditions + unlocked, "OFFSET 0"))
        query.statements = self._send(select(self.conditions, f"{limit} {lock}"), window)
        return query

    def _distance(self, lateral: bool) -> str:
        schema, chance = self.schema, self.chance
        point = chance.choice(schema.points)
        operand = "point" if lateral else slot(point, schema.vector_type)
        if point is None and not lateral:
            self.query.routable = None
        if chance.random() < 0.1:
            operand = f"(SELECT {operand})"
        sides = [schema.vector, operand][:: -1 if chance.random() < 0.1 else 1]
        return f" {OPERATORS[schema.metric]} ".join(sides)

    def _condition(self, depth: int) -> str:
        schema, chance = self.schema, self.chance
        if depth and chance.random() < 0.25:
            parts = [f"({self._condition(depth - 1)})" for _ in range(chance.randint(2, 3))]
            return chance.choice([" AND ", " OR ", " OR "]).join(parts)
        column = chance.choice(schema.columns)
        condition = column.condition(chance, schema.pools[column])
        self.query.easy &= column in schema.indexed
        if chance.random() < 0.8:
            return condition
        self.query.easy = False
        tenant = slot(chance.choice([None, 0, 7]), "int")
        return chance.choice(
            [
                f"NOT ({condition})",
                f"({condition}) IS NOT TRUE",
                f"{column.key} IS {chance.choice(['', 'NOT'])} NULL",
                f"{tenant} IS NULL OR tenant = {tenant}",
                f"id % {chance.choice([2, 12, 100, 2000])} = {slot(1, 'int')}",
                f"md5(id::text) LIKE {slot(chance.choice(['a%', '%ab%', 'abc%', 'z%']), 'text')}",
            ]
        )

    def _join(self) -> None:
        chance = self.chance
        region, tenant = slot(chance.randrange(6), "int"), chance.randrange(6)
        joined = "items JOIN tenants ON tenant_id = tenant"
        noted = "EXISTS (SELECT FROM notes WHERE item = id)"
        self.source, condition = chance.choice(
            [
                (joined, f"tenant = {slot(tenant, 'int')}"),
                (joined, f"name = {slot(f't{tenant}', 'text')}"),
                (joined, f"region = {region}"),
                ("items LEFT JOIN tenants ON tenant_id = tenant", "region IS DISTINCT FROM 0"),
                ("items JOIN notes ON item = id", "true"),
                ("items LEFT JOIN notes ON item = id", "true"),
                (f"{joined} JOIN notes ON item = id", f"region <> {region}"),
                ("items", f"tenant IN (SELECT tenant_id FROM tenants WHERE region = {region})"),
                ("items", noted),
                ("items", f"NOT {noted}"),
            ]
        )
        self.conditions.append(condition)
        self.query.easy = False

    def _threshold(self, distance: str) -> str:
        """At some row's very distance, or just short of it."""
        chance = self.chance
        key, nearer = chance.choice([(distance, "<"), (f"1 - ({distance})", ">")])
        nth = f"ORDER BY {distance} LIMIT 1 OFFSET {chance.choice([0, 3, 40, 1000])}"
        ((edge,),) = exact(self.schema.conn, with_literals(f"SELECT {key} FROM items {nth}"))
        bound, farther = slot(edge, "float8"), "<" if nearer == ">" else ">"
        equal = chance.choice(["", "="])
        self.query.easy = False
        return chance.choice(
            [
                f"{key} {nearer}{equal} {bound}",
                f"{bound} {farther}{equal} ({key})",
                f"{key} {farther}{equal} {bound}",
            ]
        )

    def _limit(self) -> str:
        chance, query = self.chance, self.query
        query.limit = chance.choice([0, 1, 1, 3, 10, 10, 10, 10, 10, 40, 40, 300, 10_000, None])
        query.offset = chance.choice([0] * 8 + [5, 150])
        query.easy &= query.limit is not None and query.limit + query.offset <= 15
        count = slot(query.limit, "bigint")
        offset = f"OFFSET {slot(query.offset, 'int')}" if query.offset else ""
        if query.limit is None:
            return f"{chance.choice(['', f'LIMIT {count}'])} {offset}"
        if chance.random() < 0.1:
            query.with_ties = True
            return f"{offset} FETCH FIRST ({count}) ROWS WITH TIES"
        return f"LIMIT {chance.choice([count, count, f'least({count}, 20000)'])} {offset}"

    def _lock(self) -> str:
        locks = ["FOR SHARE OF items", "FOR NO KEY UPDATE OF items"]
        if not self.query.with_ties:
            locks += ["FOR UPDATE OF items SKIP LOCKED"] * 2
        return self.chance.choice(locks)

    def _send(self, select: str, window: bool) -> list[Statement]:
        """The statements whose rows, taken together, are the query's."""
        inline, (numbered, values) = with_literals(select), with_parameters(select)
        parameters = [text for text, _ in values]
        results = f"probe int, id int, key float8{', rank bigint' if window else ''}"
        types = ", ".join(type for _, type in values)
        function = f"CREATE FUNCTION nearest({types}) RETURNS TABLE ({results})"
        call = f"SELECT * FROM nearest({', '.join(map(literal, values))})"
        stable = "" if " FOR " in select else "STABLE"
        plpgsql = f"#variable_conflict use_column\nBEGIN RETURN QUERY {numbered}; END"

        def plain(*statements: str) -> list[Statement]:
            return [(statement, []) for statement in statements]

        ways = [
            *[plain(inline)] * 3,
            *[[(numbered, parameters)]] * 5,
            [(f"WITH nearest AS ({numbered}) TABLE nearest", parameters)],
            plain(f"CREATE VIEW nearest AS {inline}", "TABLE nearest"),
            plain(f"{function} {stable} LANGUAGE sql AS $$ {numbered} $$", call),
            plain(f"{function} LANGUAGE plpgsql AS $$\n{plpgsql} $$", call),
            [
                (f"DECLARE c CURSOR FOR {numbered}", parameters),
                *plain("FETCH 2 FROM c", "FETCH 20 FROM c", "FETCH ALL FROM c"),
            ],
        ]
        return self.chance.choice(ways)
