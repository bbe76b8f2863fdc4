"""The 22 features of the routing paper, against numpy and SQL."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import psycopg
import pytest
from numpy.typing import NDArray
from psycopg.rows import dict_row

from cluster import Connection
from vectors import Search, create, load, text, value

Floats = NDArray[np.float64]
NEIGHBOURS = 20


def index_stats(conn: Connection) -> dict[str, Any]:
    (row,) = conn.cursor(row_factory=dict_row).execute("TABLE fannroute.index_stats").fetchall()
    return row


def describe(conn: Connection, vectors: Floats, labels: Sequence[list[int]]) -> dict[str, Any]:
    conn.execute(f"CREATE TABLE t (v vector({vectors.shape[1]}), labels int[])")
    with conn.cursor().copy("COPY t FROM STDIN") as copy:
        for vector, own in zip(vectors, labels, strict=True):
            copy.write_row((text(vector.tolist()), own))
    conn.execute("CREATE INDEX ON t USING fann_prefilter (v, labels)")
    return index_stats(conn)


def nearest(vectors: Floats) -> Floats:
    """For each vector, the distances of its neighbours, ascending."""
    distances = np.linalg.norm(vectors[:, None] - vectors[None], axis=2)
    return np.sort(distances, axis=1)[:, 1 : NEIGHBOURS + 1]


def lids(vectors: Floats) -> Floats:
    radii = nearest(vectors)
    return np.asarray(-1 / np.log(radii / radii[:, -1:]).mean(axis=1))


def sliced_wasserstein(some: Floats, every: Floats, directions: Floats) -> float:
    """By the distance between quantile functions, where the index integrates the other way."""
    shares = (np.arange(2000) + 0.5) / 2000
    a, b = (np.sort(x @ directions, axis=0)[(shares * len(x)).astype(int)] for x in (some, every))
    return float(np.abs(a - b).mean())


def test_geometry_of_a_hundred_rows(conn: Connection) -> None:
    """With so few rows nothing is sampled but directions and random subsets."""
    random = np.random.default_rng(1)
    # Whole numbers that span 0 to 255 have exact codes.
    vectors = random.integers(0, 256, (100, 12)).astype(float)
    vectors[:40, 4:] = 40
    vectors[:, :2] = 0, 255
    members = {1: np.arange(40), 2: np.arange(30, 100), 3: np.arange(0, 100, 2)}
    labels = [[n for n in members if row in members[n]] + [100 + row % 10] for row in range(100)]
    stats = describe(conn, vectors, labels)

    lid = lids(vectors)
    radii = nearest(vectors)
    contrast = np.sort(radii[:, -1] / radii[:, 0])
    within = np.concatenate([lids(vectors[rows]) for rows in members.values()]).mean()
    expected = {
        "live_rows": 100,
        "dimensions": 12,
        "lid_mean": lid.mean(),
        "lid_median": np.median(lid),
        "lid_stddev": lid.std(),
        "contrast_median": np.median(contrast),
        "contrast_trimmed_mean": contrast[5:95].mean(),
        "contrast_p95": np.percentile(contrast, 95),
        "correlation_ratio": within / lid.mean(),
    }
    assert {name: stats[name] for name in expected} == pytest.approx(expected, rel=1e-4)

    subsets = [random.permutation(vectors)[: len(rows)] for rows in [*members.values()] * 50]
    by_chance = np.concatenate([lids(subset) for subset in subsets]).mean()
    assert stats["normalized_correlation_ratio"] == pytest.approx(within / by_chance, rel=0.1)


@pytest.mark.parametrize(("dims", "tolerance"), [(1, 0.01), (8, 0.2)])
def test_distribution_factor(conn: Connection, dims: int, tolerance: float) -> None:
    random = np.random.default_rng(2)
    groups = random.integers(0, 8, 1000)
    vectors = random.normal(size=(1000, dims)) + 2 * random.normal(size=(8, dims))[groups]
    directions = random.normal(size=(dims, 200))
    directions /= np.linalg.norm(directions, axis=0)
    distances = [sliced_wasserstein(vectors[groups == n], vectors, directions) for n in range(8)]
    stats = describe(conn, vectors, [[int(n)] for n in groups])
    assert stats["distribution_factor"] == pytest.approx(np.mean(distances), rel=tolerance)


def test_lid_of_a_label_that_lies_in_a_plane(conn: Connection) -> None:
    """More rows than are sampled: half fill 8 dimensions, and half only 2."""
    random = np.random.default_rng(3)
    vectors = random.normal(size=(14000, 8))
    vectors[::2, 2:] = 0
    vectors[::2, 0] += 10
    stats = describe(conn, vectors, [[1], []] * 7000)
    assert stats["lid_mean"] == pytest.approx(5, rel=0.2)
    assert stats["lid_stddev"] == pytest.approx(3, rel=0.25)
    assert stats["correlation_ratio"] == pytest.approx(2 / 5, rel=0.25)
    assert stats["normalized_correlation_ratio"] == pytest.approx(2 / 5, rel=0.25)


def test_equal_vectors_have_no_geometry(conn: Connection) -> None:
    stats = describe(conn, np.ones((50, 4)), [[1]] * 50)
    assert stats["distribution_factor"] == 0
    assert {stats[name] for name in ("lid_mean", "contrast_p95", "correlation_ratio")} == {None}


def test_null_is_no_label(conn: Connection) -> None:
    conn.execute("""
        CREATE TABLE t AS
            SELECT ARRAY[n]::vector(1) AS v, NULL::int AS label FROM generate_series(1, 100) n;
        CREATE INDEX ON t USING fann_prefilter (v, label)""")
    stats = index_stats(conn)
    assert (stats["label_cardinality"], stats["distribution_factor"]) == (0, None)


def test_too_many_labels_to_count(conn: Connection) -> None:
    conn.execute("""
        CREATE TABLE t AS
            SELECT ARRAY[n, n % 7]::vector(2) AS v,
                   ARRAY(SELECT generate_series(n * 100, n * 100 + 99)) || -(n % 3) AS labels
            FROM generate_series(1, 3000) n;
        CREATE INDEX ON t USING fann_prefilter (v, labels)""")
    expected = {
        "label_cardinality": 300_003,
        "label_sets": 3000,
        "labels_per_row": 101,
        "label_entropy": 100 * np.log(3000) + np.log(3),
    }
    stats = index_stats(conn)
    assert {name: stats[name] for name in expected} == pytest.approx(expected, rel=0.01)


def test_too_many_dead_rows_to_read(conn: Connection) -> None:
    conn.execute("""
        CREATE TABLE t AS
            SELECT n, ARRAY[n]::vector(1) AS v, n % 50 AS label FROM generate_series(1, 66000) n;
        CREATE INDEX ON t USING fann_prefilter (v, label);
        DELETE FROM t WHERE n <= 11000""")
    conn.execute("VACUUM t")
    expected = {
        "live_rows": 55000,
        "dead_rows": 11000,
        "label_cardinality": 50,
        "labels_per_row": 1,
        "label_entropy": np.log(50),
    }
    stats = index_stats(conn)
    assert {name: stats[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def has(*labels: int) -> list[str]:
    return [f"{label} = ANY (labels)" for label in labels]


@pytest.mark.parametrize("filled", ["segments", "tail"])
def test_query_features(conn: Connection, filled: str) -> None:
    create(conn, 2000 if filled == "segments" else 0)
    conn.execute("""
        ALTER TABLE items ADD meta jsonb
            GENERATED ALWAYS AS (('[' || (id % 3)::text || ']')::jsonb) STORED;
        CREATE INDEX i ON items USING fannroute (v, labels, cluster, meta)""")
    conn.execute("DELETE FROM items WHERE id % 17 = 0")
    conn.execute("VACUUM items")
    load(conn, 60, first=2001)
    conn.execute("SET enable_sort = off")
    for where, predicate, labels in (
        ("true", "none", []),
        ("labels @> '{3,3}'", "label", has(3)),
        ("labels @> '{1,2,5}'", "and", has(1, 2, 5)),
        ("labels && '{2,7,99}'", "or", has(2, 7, 99)),
        ("labels = '{1,3}'", "equality", has(1, 3)),
        ("labels @> '{1,2}' AND labels <@ '{1,2}'", "equality", has(1, 2)),
        ("labels = '{1,2}' AND cluster = 4", "and", [*has(1, 2), "cluster = 4"]),
        ("labels @> '{1,2}' OR labels @> '{1,3}'", "or", has(1, 2, 3)),
        ("labels <@ (SELECT '{1,2,4}'::int[])", "or", has(1, 2, 4)),
        (
            "cluster > 2 AND cluster < 9 AND 1 = ANY (labels)",
            "and",
            [*has(1), "cluster BETWEEN 3 AND 8"],
        ),
        ("cluster < 3 OR cluster > 17", "or", ["cluster < 3", "cluster > 17"]),
        ("meta @> '[1]'", "label", ["id % 3 = 1"]),
    ):
        every = " AND ".join(labels) or "true"
        selectivity, cooccurrence, *frequencies = (
            value(conn, f"SELECT avg(({condition})::int)::float8 FROM items")
            for condition in (where, every, *labels)
        )
        spread = [f(frequencies) if labels else None for f in (np.min, np.max, np.mean)]
        expected = ("i", predicate, len(labels), selectivity, *spread, cooccurrence)
        found = conn.execute("SELECT * FROM fannroute.query_features(%s)", [Search(where).sql])
        assert found.fetchall() == [pytest.approx(expected)], where


def test_each_scan_has_its_features(conn: Connection) -> None:
    create(conn, 1000)
    conn.execute("CREATE INDEX ON items USING fannroute (v, labels)")
    inner = Search("labels @> ARRAY[n]").sql
    conn.execute("SET work_mem = 64")
    found = value(
        conn,
        "SELECT array_agg(selectivity) FROM fannroute.query_features(%s)",
        [f"SELECT FROM generate_series(1, 1500) n, LATERAL ({inner}) s"],
    )
    shares = """SELECT array_agg((SELECT count(*) / 1000.0 FROM items WHERE n = ANY (labels))::real)
                FROM generate_series(1, 12) n"""
    assert found == pytest.approx(value(conn, shares) + [0] * 1488)


def test_query_features_hide_what_the_user_may_not_count(
    conn: Connection, connect: Callable[..., Connection]
) -> None:
    create(conn, 1000)
    search = Search("cluster = 3").sql
    conn.execute(f"""
        CREATE INDEX ON items USING fannroute (v, cluster);
        CREATE VIEW shown AS {search};
        CREATE FUNCTION as_owner() RETURNS SETOF shown SECURITY DEFINER LANGUAGE sql
            AS 'TABLE shown';
        CREATE ROLE counter LOGIN;
        GRANT SELECT ON shown TO counter""")
    call = "SELECT selectivity FROM fannroute.query_features(%s)"
    with connect(user="counter") as user:
        for query in (search, "TABLE shown", "SELECT * FROM as_owner()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                user.execute(call, [query])
        conn.execute("GRANT SELECT ON items TO counter")
        assert value(user, call, [search]) == pytest.approx(0.05)
        conn.execute("""ALTER TABLE items ENABLE ROW LEVEL SECURITY;
                        CREATE POLICY own ON items USING (cluster = 3)""")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="statistics of index"):
            user.execute(call, [Search().sql])
    conn.execute("DROP OWNED BY counter; DROP ROLE counter")
