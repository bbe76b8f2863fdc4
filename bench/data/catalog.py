"""The built-in data sets, by name."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
from numpy.random import Generator

from bench.cache import Arrays, cache_path, cached_arrays, progress
from bench.data import synthetic
from bench.data.corpus import Document
from bench.data.debian import load_debian
from bench.data.fashion import fashion
from bench.data.foldoc import load_foldoc
from bench.data.model import Dataset, LabelSets, Metric
from bench.data.wordnet import load_wordnet


@dataclass(frozen=True)
class Recipe:
    """How to make a set of a given size."""

    make: Callable[[Generator, int], Dataset]
    # The set's size as a share of --rows; 0 for real texts, which are used whole.
    share: float


def _embedded(load: Callable[[], list[Document]], rng: Generator, _rows: int) -> Dataset:
    from bench.data.embed import embed  # noqa: PLC0415 (slow to import, and seldom needed)

    documents = load()
    names = sorted({label for document in documents for label in document.labels})
    numbers = {name: number for number, name in enumerate(names)}
    labels = LabelSets.of([numbers[name] for name in document.labels] for document in documents)
    vectors = embed([document.text for document in documents])
    return replace(synthetic.hold_out(rng, vectors, labels), metric="cosine")


RECIPES = {
    "wordnet": Recipe(partial(_embedded, load_wordnet), 0),
    "debian": Recipe(partial(_embedded, load_debian), 0),
    "synth192": Recipe(partial(synthetic.paper_set, dimensions=192, cardinality=200), 1),
    "synth512": Recipe(partial(synthetic.paper_set, dimensions=512, cardinality=30), 1),
    "synth768": Recipe(partial(synthetic.paper_set, dimensions=768, cardinality=1000), 1),
    "pixels": Recipe(synthetic.pixels, 0.5),
    "unnormalised": Recipe(synthetic.unnormalised, 0.5),
    "tight": Recipe(partial(synthetic.clustered, dimensions=128, clusters=50, spread=0.02), 0.5),
    "dim16": Recipe(partial(synthetic.clustered, dimensions=16), 0.5),
    "dim1536": Recipe(partial(synthetic.clustered, dimensions=1536), 0.2),
    "far": Recipe(synthetic.far_matches, 0.5),
}

# These serve only to train the router.
TRAINING_RECIPES = {
    "foldoc": Recipe(partial(_embedded, load_foldoc), 0),
    "fashion": Recipe(fashion, 0.5),
    "blobs": Recipe(partial(synthetic.clustered, dimensions=96, clusters=24, spread=0.8), 1),
    "topics": Recipe(synthetic.topics, 1),
}


def load_dataset(name: str, rows: int, *, fresh: bool = False) -> Dataset:
    """Return a built-in set, from the cache unless `fresh`."""
    recipe = (RECIPES | TRAINING_RECIPES)[name]
    rows = round(rows * recipe.share)

    def make() -> Arrays:
        progress(f"{name}: making the data")
        made = recipe.make(np.random.default_rng(zlib.crc32(name.encode())), rows)
        return {
            "metric": np.array(made.metric),
            "vectors": made.vectors,
            "starts": made.labels.starts,
            "values": made.labels.values,
            "queries": made.query_vectors,
            "far_filters": np.array(made.far_filters),
        }

    path = cache_path("sets", f"{name}-{rows or 'all'}.npz")
    if fresh:
        path.unlink(missing_ok=True)
    stored = cached_arrays(path, make)
    return Dataset(
        name,
        cast("Metric", str(stored["metric"])),
        stored["vectors"],
        LabelSets(stored["starts"], stored["values"]),
        stored["queries"],
        far_filters=bool(stored["far_filters"]),
    )
