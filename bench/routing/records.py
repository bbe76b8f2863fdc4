"""All that training and the ablations need of one subject, kept so that they need no server."""

from dataclasses import dataclass, replace

import numpy as np

from bench.cache import Arrays, cache_path, cached_arrays, progress
from bench.data.model import PREDICATES, Integers, Reals
from bench.data.queries import make_workload
from bench.routing.lessons import Lessons, query_texts, store_queries, take_lessons
from bench.routing.sets import Subject
from bench.systems.database import Database

QUERIES_PER_PREDICATE = 400
K = 10
MOST_K = 400
QUERY_FEATURES = [
    "labels",
    "selectivity",
    "min_frequency",
    "max_frequency",
    "mean_frequency",
    "cooccurrence",
]
DATA_FEATURES = [
    "live_rows",
    "dimensions",
    "lid_mean",
    "lid_median",
    "lid_stddev",
    "contrast_median",
    "contrast_trimmed_mean",
    "contrast_p95",
    "label_cardinality",
    "label_entropy",
    "label_sets",
    "labels_per_row",
    "distribution_factor",
    "correlation_ratio",
    "normalized_correlation_ratio",
]
FEATURES = (*QUERY_FEATURES, *DATA_FEATURES)


@dataclass(frozen=True, eq=False)
class Record:
    """Queries are numbered by predicate in turn, and then come those that the server sampled."""

    name: str
    lessons: Lessons
    # For each of the former: its LIMIT, its place in PREDICATES, and the paper's FEATURES.
    limits: Integers
    predicates: Integers
    features: Reals


def _features(database: Database, texts: list[str]) -> Reals:
    store_queries(database, texts)
    rows = database.connection.execute(
        f"SELECT {', '.join(FEATURES)} FROM queries, fannroute.query_features(query),"
        " (SELECT * FROM fannroute.index_stats OFFSET 0) stats ORDER BY queries.ctid".encode()
    )
    return np.nan_to_num(np.array(rows.fetchall(), np.float64))


def _collect(subject: Subject, *, fresh: bool) -> Arrays:
    rng = np.random.default_rng(0)
    count = QUERIES_PER_PREDICATE
    larger = K * (MOST_K / K) ** rng.random(count)
    limits = np.where(rng.random(count) < 2 / 3, K, larger).astype(np.int64)
    with subject.indexed(fresh=fresh) as database:
        progress(f"{subject.dataset.name}: running every route")
        workloads = [make_workload(subject.dataset, each, count, K) for each in PREDICATES]
        texts = [text for each in workloads for text in query_texts(database, each, limits)]
        sampled = take_lessons(database, None)
        sampled = replace(sampled, query=sampled.query + len(texts))
        return {
            **Lessons.join([take_lessons(database, texts), sampled]).arrays(),
            "limits": np.tile(limits, len(PREDICATES)),
            "predicates": np.repeat(np.arange(len(PREDICATES)), count),
            "features": _features(database, texts),
        }


def load_record(subject: Subject, *, fresh: bool) -> Record:
    """Return it from the cache, unless `fresh`."""
    path = cache_path("lessons", f"{subject.name}-{subject.engines}.npz")
    if fresh:
        path.unlink(missing_ok=True)
    stored = cached_arrays(path, lambda: _collect(subject, fresh=fresh))
    own = [stored.pop(name) for name in ("limits", "predicates", "features")]
    return Record(subject.name, Lessons(**stored), *own)
