"""Ranges: the index proposes every row that passes, and for round bounds no other."""

import itertools
from collections.abc import Iterator

import pytest

from cluster import Cluster, Connection
from filtering import fill, proposals, stages
from stress import scaled, seeded
from vectors import Search, check, create, database, scans, settings, value

OPERATORS = ("<", "<=", "=", ">=", ">")
SPECIAL = ["NaN", "Infinity", "-Infinity"]
TIMES = ["-infinity", "infinity", "1999-12-31", "2000-01-01", "2024-12-31", "2025-01-01"]

# By type: values that keys tell apart, and those that they need not.
VALUES: dict[str, tuple[list[str], list[str]]] = {
    "smallint": (["-32768", "-1", "0", "3", "32767"], []),
    "int": (["-2147483648", "-10", "0", "3", "4", "2147483647"], []),
    "bigint": (
        ["-1", "0", "3", "99999999999999", "100000000000000"],
        [str(n) for n in (-(2**63), 2**53, 2**53 + 1, 10**17 - 1, 10**17, 10**17 + 1, 2**63 - 1)],
    ),
    "real": (["-0", "0", "2.5", "3", *SPECIAL], ["9.99", "1e-45", "3e38", "16777217"]),
    "float8": (
        ["-9.99", "-0", "1e-60", "3", "9.99", "1e60", *SPECIAL],
        ["5e-324", "-1e300", "2.9999999999999996", "3.0000000000000004", "1e17", "1e64", "1e-65"],
    ),
    "numeric": (
        ["-9.99", "0", "0.00012", "3", "3.000", "9.99", "10000", "12345678.9", *SPECIAL],
        ["3." + "0" * 30 + "1", "2." + "9" * 30, "-2." + "9" * 30, "1e-300", "1e300", "-1e300"],
    ),
    "date": ([*TIMES, "4713-01-01 BC"], ["294277-01-01", "5874897-12-31"]),
    "timestamp": (
        [*TIMES, "2024-12-31 23:59:59"],
        ["2024-12-31 23:59:59.999999", "4714-11-24 BC", "294276-12-31 23:59:59.999999"],
    ),
    "timestamptz": (
        [*TIMES, "2024-12-31 23:59:59"],
        ["2025-01-01 00:00:00.000001", "4714-11-24 00:00+00 BC", "294276-12-31 23:59+00"],
    ),
    "time": (["00:00", "12:00", "12:00:00.000001", "24:00"], []),
    "timetz": ([], ["00:00+15", "12:00+00", "13:00+01", "11:00-01", "24:00-15"]),
    "interval": (
        ["-1 day", "0", "1 day -1 hour", "24 hours", "1 day", "1 month", "30 days", "1 year"],
        ["infinity", "-infinity", "178000000 years", "-178000000 years", "-2562047788 hours"],
    ),
    "money": (["-1", "0", "9.99", "10"], ["92233720368547758.07"]),
    'text COLLATE "C"': (
        ["B", "a", "ab", "abc", "b", "é"],
        ["", "abcdefg", "abcdefgh", "abcdeff", "abcdeffz", "abcdefi"],
    ),
    'varchar COLLATE "POSIX"': (["B", "a", "a ", "b"], []),
    'char(3) COLLATE "C"': (["a", "a  ", "a\t", "ab"], [""]),
    "bytea": (["\\x01", "\\x0101", "\\xff"], ["", "\\x00", "\\x0100", "\\x010000000000000001"]),
    "uuid": ([], [a * 16 + b * 16 for a in "08f" for b in "0f"]),
    "mood": (["sad", "calm", "glad"], []),
    "digit": (["0", "3", "9"], []),
}

# Types that PostgreSQL compares with each other.
FAMILIES = (
    ("smallint", "int", "bigint", "real", "float8", "numeric"),
    ("date", "timestamp", "timestamptz"),
)


@pytest.fixture(scope="module")
def db(shared_cluster: Cluster) -> Iterator[Connection]:
    with database(shared_cluster, "ranges") as conn:
        conn.execute("""
            CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
            CREATE DOMAIN digit AS int CHECK (VALUE < 10);
            SET enable_sort = off""")
        yield conn


def all_values(type: str) -> list[str]:
    return VALUES[type][0] + VALUES[type][1]


def literal(text: str, type: str) -> str:
    return f"'{text}'::{type}"


def comparisons(texts: list[str], type: str) -> list[str]:
    return [f"c {operator} {literal(text, type)}" for operator in OPERATORS for text in texts]


@pytest.mark.parametrize("type", VALUES)
def test_round_values_get_no_false_match(db: Connection, type: str) -> None:
    round, _ = VALUES[type]
    conditions = comparisons(round, type)
    for low, high in itertools.pairwise(literal(text, type) for text in round):
        conditions += [f"{low} < c AND c <= {high}", f"c < {low} OR c > {high}"]
        conditions += [f"c IN ({low}, {high}, NULL)", f"c > ANY (ARRAY[{low}, {high}])"]
    for _ in stages(db, type, round):
        assert not [where for where, extra in proposals(db, conditions).items() if extra]


@pytest.mark.parametrize("type", VALUES)
def test_no_row_is_missed(db: Connection, type: str) -> None:
    others = next((family for family in FAMILIES if type in family), (type,))
    conditions = [c for other in others for c in comparisons(all_values(other), other)]
    with fill(db, type, all_values(type)):
        extras = proposals(db, conditions)
    # Unseen, the equalities would propose nearly every row in vain.
    for other in others:
        assert min(extras[c] for c in extras if " = " in c and c.endswith(other)) <= 1


@pytest.mark.parametrize("type", FAMILIES[1])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/New_York", "2024-03-10"),
        ("America/New_York", "2024-11-03"),
        ("America/Sao_Paulo", "2017-10-15"),  # had no midnight
        ("Pacific/Apia", "2011-12-30"),  # was skipped
        ("XXX-167", "2024-06-01"),
    ],
)
def test_changes_of_the_clock(db: Connection, type: str, zone: str, day: str) -> None:
    times = "SELECT array_agg((%s::timestamp + n * interval '90 min')::text) FROM unnest(%s) n"
    texts = value(db, times, [day, [-112, -16, -1, 0, 1, 2, 3, 4, 5, 7, 16, 112]])
    with fill(db, type, texts), settings(db, {"timezone": zone}):
        others = [t for t in FAMILIES[1] if (t == "timestamptz") != (type == "timestamptz")]
        proposals(db, [where for other in others for where in comparisons(texts, other)])


def test_other_zone_gets_no_false_match_while_clocks_keep(db: Connection) -> None:
    hours = [f"2024-07-0{day} {hour}:00" for day in (1, 2) for hour in range(24)]
    for type, other in (("timestamptz", "date"), ("timestamp", "timestamptz")):
        with fill(db, type, hours), settings(db, {"timezone": "Europe/Berlin"}):
            assert not any(proposals(db, comparisons(["2024-07-02"], other)).values())


def test_enum_that_is_renumbered(conn: Connection) -> None:
    conn.execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); SET enable_sort = off")
    conn.execute("CREATE TABLE t (id serial, v vector(1) DEFAULT '[1]', c mood)")
    conn.execute(
        "INSERT INTO t (c) VALUES ('sad'), ('glad'); CREATE INDEX ON t USING fannroute (v, c)"
    )
    for n in range(30):
        conn.execute(f"ALTER TYPE mood ADD VALUE 'm{n}' AFTER 'sad'")
        conn.execute(f"INSERT INTO t (c) VALUES ('m{n}')")
    assert not any(proposals(conn, comparisons(["sad", "m0", "m28", "glad"], "mood")).values())


@pytest.mark.parametrize(
    ("type", "where"),
    [
        ('text COLLATE "und-x-icu"', "c > 'a'"),
        ('text COLLATE "und-x-icu"', "c > 'a' COLLATE \"C\""),
        ('text COLLATE "C"', "c > 'a' COLLATE \"und-x-icu\""),
        ('varchar COLLATE "C"', "c > 'a'::char(2)"),
    ],
)
def test_other_orders_of_text_are_not_trusted(db: Connection, type: str, where: str) -> None:
    with fill(db, type, ["A", "a", "a ", "B", "b"]):
        assert proposals(db, [where])[where] > 0


def test_casts_that_round_are_not_trusted(db: Connection) -> None:
    with fill(db, "numeric", ["2.6", "2.99999999", "3", "3.4", "4"]):
        proposals(db, ["c::int = 3", "c::real >= 3::real", "c::numeric(5, 0) <= 3"])
    with fill(db, "int", ["-1", "1"]):
        proposals(db, ["c::oid > 5::oid"])


def test_ranges_across_many_slices(conn: Connection) -> None:
    """Unique, skewed and sparse columns, through sealing, deletion and merging."""
    create(conn, 12_000)
    conn.execute("""
        SET enable_sort = off;
        CREATE TABLE t (id int, v vector(16), at timestamptz, skewed int, rare float8)
            WITH (autovacuum_enabled = off);
        CREATE VIEW made (id, v, at, skewed, rare) AS
            SELECT id, v, timestamptz '2024-01-01 UTC' + id * 7919 % 12007 * interval '1 hour',
                   12000 / id, CASE WHEN id % 50 = 0 THEN id / 100.0 END FROM items;
        INSERT INTO t SELECT * FROM made WHERE id % 4 > 0;
        CREATE INDEX i ON t USING fannroute (v, at, skewed, rare);
        INSERT INTO t SELECT * FROM made WHERE id % 4 = 0""")
    chance = seeded("ranges")

    def bounds() -> str:
        hour = chance.randrange(-100, 12_100)
        width = int(12_000 ** chance.random())
        start = f"timestamptz '2024-01-01 UTC' + interval '{hour} hours'"
        return chance.choice(
            (
                f"at BETWEEN {start} AND {start} + interval '{width} hours'",
                f"at {chance.choice(OPERATORS)} {start}",
                f"skewed {chance.choice(OPERATORS)} {int(12_000 ** chance.random() ** 2)}",
                f"rare {chance.choice(OPERATORS)} {hour / 100}",
            )
        )

    for change in ("", "DELETE FROM t WHERE id % 3 = 0", "SELECT fannroute.compact('i')"):
        conn.execute(change)
        conn.execute("VACUUM t")
        conn.execute("SELECT fannroute.verify('i')")
        conditions = [bounds() for _ in range(scaled(15, 300))]
        conditions += [f"{a} {chance.choice(('AND', 'OR'))} {bounds()}" for a in conditions]
        assert not [where for where, extra in proposals(conn, conditions).items() if extra]


def test_calibration_samples_ranges(conn: Connection) -> None:
    create(conn, 3000)
    predicates = "SELECT array_agg(DISTINCT predicate) FROM fannroute.benchmark"
    for columns, expected in (
        ("(id::float8)", ["none", "or"]),
        ("cluster", ["label", "none", "or"]),
        ("cluster, (id::float8)", ["and", "label", "none", "or"]),
    ):
        with conn.transaction(force_rollback=True):
            conn.execute(f"CREATE INDEX ON items USING fannroute (v, {columns})")
            assert sorted(value(conn, predicates)) == expected


def test_bounds_from_the_clock(conn: Connection) -> None:
    create(conn, 3000)
    conn.execute("""
        CREATE TABLE t AS SELECT *, date_trunc('hour', now()) - id * interval '1 hour' AS at
            FROM items;
        CREATE INDEX ON t USING fannroute (v, labels, at);
        SET timezone = 'UTC';
        SET enable_sort = off""")
    with conn.transaction():
        for where in (
            "at > now() - interval '100 days'",
            "labels @> '{1}' AND at < current_date - 30",
            "labels @> '{9}' OR at > localtimestamp - interval '20 days'",
        ):
            assert check(conn, Search(where, limit=30, table="t")) >= 0.8
            (scan,) = scans(conn, Search(where, table="t").sql)
            assert scan["Matching Rows"] == value(conn, f"SELECT count(*) FROM t WHERE {where}")
