"""The paper's ablations, with scikit-learn's models, and those of our own inputs and trainer."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.data.model import PREDICATES, Reals, Vectors
from bench.routing.baselines import SETTING_RECALL
from bench.routing.lessons import INPUTS, Lessons
from bench.routing.records import FEATURES, K, Record
from bench.routing.weights import fit, trainer, training_examples

# The paper's five candidates.
METHODS = ("ung", "postfilter", "sieve", "acorn", "filtered_vamana")
PAPER_FEATURES = ("selectivity", "lid_mean")
SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 22)
SEEDS = range(5)
HIDDEN = (64, 32)
DEPTHS = (HIDDEN, (128, 64, 32), (256, 128, 64, 32))


@dataclass(frozen=True, eq=False)
class Table:
    """A row per query: the predicate, FEATURES, and each of METHODS' recall at its setting."""

    predicates: Reals
    features: Reals
    recalls: Reals

    def inputs(self, names: Sequence[str]) -> Reals:
        """Return the predicate's columns, and those of some features."""
        columns = [FEATURES.index(name) for name in names]
        return np.hstack([self.predicates, self.features[:, columns]])


def _setting_recalls(record: Record, method: str, queries: np.ndarray) -> Reals:
    """Return recalls at the least effort that is good enough, or else at the greatest."""
    lessons = record.lessons.where(record.lessons.engine == method)
    # Calibration leaves out efforts past those that a band needs, so keep the last result.
    recalls = np.ones(lessons.query.max() + len(record.limits))
    for effort in np.unique(lessons.effort):
        rows = lessons.effort == effort
        recalls[lessons.query[rows]] = lessons.recall[rows]
        if recalls[queries].mean() >= SETTING_RECALL:
            break
    return np.asarray(recalls[queries])


def make_table(records: Sequence[Record]) -> Table:
    """Take the queries at k = 10 that have enough matches to be routed."""
    parts = []
    for record in records:
        routed = np.isin(np.arange(len(record.limits)), record.lessons.query)
        for number, row in enumerate(np.eye(len(PREDICATES))):
            queries = np.flatnonzero(routed & (record.limits == K) & (record.predicates == number))
            if len(queries) > 0:
                recalls = np.transpose([_setting_recalls(record, m, queries) for m in METHODS])
                parts.append((np.tile(row, (len(queries), 1)), record.features[queries], recalls))
    return Table(*(np.vstack(column) for column in zip(*parts, strict=True)))


def _networks(hidden: Sequence[int], seed: int) -> Any:
    network = MLPRegressor(
        hidden_layer_sizes=hidden, max_iter=25, learning_rate_init=0.003, random_state=seed
    )
    return MultiOutputRegressor(network)


def _route(
    model: Any, names: Sequence[str], training: Table, validation: Table, *, classify: bool = False
) -> tuple[float, float]:
    """Return the recall of the methods that a model picks, and its CPU seconds per query."""
    pipeline = make_pipeline(StandardScaler(), model)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        targets = training.recalls.argmax(axis=1) if classify else training.recalls
        pipeline.fit(training.inputs(names), targets)
    start = process_time()
    output = pipeline.predict(validation.inputs(names))
    seconds = (process_time() - start) / len(output)
    picks = output if classify else output.argmax(axis=1)
    return float(validation.recalls[np.arange(len(picks)), picks].mean()), seconds


def rank_features(training: Table) -> dict[str, float]:
    """Return the importances in a random forest, greatest first."""
    forest = RandomForestRegressor(50, min_samples_leaf=10, max_features=0.3, random_state=0)
    importances = forest.fit(training.features, training.recalls).feature_importances_
    return {FEATURES[i]: float(importances[i]) for i in np.argsort(-importances)}


def nested_features(ranking: Sequence[str], training: Table, validation: Table) -> Reals:
    """Figure 4: a row of recalls, one per seed, for each of SIZES. The predicate counts as one."""
    return np.array(
        [
            [
                _route(_networks(HIDDEN, seed), ranking[: size - 1], training, validation)[0]
                for seed in SEEDS
            ]
            for size in SIZES
        ]
    )


def model_families(training: Table, validation: Table) -> Iterator[tuple[str, str, float]]:
    """Table 6: each model's family, name and recall."""
    forest = {"n_estimators": 50, "min_samples_leaf": 10, "random_state": 0}
    models = {
        ("classification", "logistic"): LogisticRegression(),
        ("classification", "network"): MLPClassifier(HIDDEN, max_iter=25, random_state=0),
        ("classification", "random forest"): RandomForestClassifier(**forest),
        ("regression", "ridge"): Ridge(),
        ("regression", "network"): _networks(HIDDEN, 0),
        ("regression", "random forest"): RandomForestRegressor(**forest),
    }
    for (family, name), model in models.items():
        classify = family == "classification"
        yield (
            family,
            name,
            _route(model, PAPER_FEATURES, training, validation, classify=classify)[0],
        )


def depths(training: Table, validation: Table) -> Iterator[tuple[Sequence[int], float, float]]:
    """Table 7: the hidden layers, the recall, and the seconds per query in a batch."""
    for hidden in DEPTHS:
        yield hidden, *_route(_networks(hidden, 0), PAPER_FEATURES, training, validation)


def predict(weights: Vectors, inputs: Vectors) -> Reals:
    """Run one of the server's networks."""
    values, used = inputs.astype(np.float64), 0
    for units in (*HIDDEN, 1):
        layer = weights[used : used + (values.shape[1] + 1) * units].reshape(-1, units)
        used += layer.size
        values = values @ layer[:-1] + layer[-1]
        values = np.maximum(values, 0) if units > 1 else values
    return np.asarray(1 / (1 + np.exp(-inputs[:, 0] - values[:, 0])))


def our_inputs(
    training: Sequence[Record], validation: Sequence[Record], engine: str
) -> Iterator[tuple[str, list[float]]]:
    """Yield a model's name, and its RMS error in recall on each validation set's own queries."""
    examples = training_examples(training, engine)
    unseen = [
        each.lessons.where(
            (each.lessons.engine == engine) & (each.lessons.query < len(each.limits))
        )
        for each in validation
    ]

    def errors(model: Callable[[Lessons], Reals]) -> list[float]:
        return [float(np.sqrt(np.mean((model(each) - each.recall) ** 2))) for each in unseen]

    yield (
        "table B's mean recall, with no network",
        errors(lambda x: 1 / (1 + np.exp(-x.inputs[:, 0]))),
    )
    mask = np.zeros(examples.inputs.shape[1], np.float32)
    with trainer() as connection:
        for name, groups in (
            ("the paper's three features", ("selectivity", "lid", "predicate")),
            ("and effort and k", ("effort", "k")),
            ("and table B's recalls", ("table B",)),
            ("and the survey of cells: as shipped", ("survey",)),
        ):
            mask[[position for group in groups for position in INPUTS[group]]] = 1
            weights = fit(connection, examples.inputs * mask, examples.recall)
            yield name, errors(lambda x: predict(weights, x.inputs * mask))  # noqa: B023 (used at once)
    peer = MLPRegressor(hidden_layer_sizes=HIDDEN, max_iter=12, batch_size=128, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer.fit(examples.inputs, examples.recall)
    yield "the same inputs, fitted by scikit-learn", errors(lambda x: peer.predict(x.inputs))
