"""Generated sets: the paper's, and some that are unlike sentence embeddings."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bench.data.model import Dataset, LabelSets, Vectors

HELD_OUT = 1000
MAX_LABELS_PER_ROW = 5


def zipf_labels(rng: Generator, rows: int, cardinality: int) -> LabelSets:
    """Give each row a few labels, label r being drawn with a weight of 1 / (r + 1)."""
    weights = 1 / np.arange(1, cardinality + 1)
    drawn = rng.choice(cardinality, (rows, MAX_LABELS_PER_ROW), p=weights / weights.sum())
    sizes = rng.integers(1, MAX_LABELS_PER_ROW + 1, rows)
    return LabelSets.of(row[:size] for row, size in zip(drawn.tolist(), sizes, strict=True))


def gaussian_clusters(
    rng: Generator, rows: int, dimensions: int, clusters: int = 100, spread: float = 0.5
) -> Vectors:
    """Scatter rows around standard normal centres."""
    centres = rng.standard_normal((clusters, dimensions), np.float32)
    vectors = rng.standard_normal((rows, dimensions), np.float32)
    vectors *= spread
    vectors += centres[rng.integers(clusters, size=rows)]
    return vectors


def hold_out(rng: Generator, vectors: Vectors, labels: LabelSets) -> Dataset:
    """Shuffle the rows and keep some aside as queries."""
    order = rng.permutation(len(vectors))
    count = min(HELD_OUT, len(vectors) // 2)
    queries, rows = order[:count], order[count:]
    return Dataset("", "l2", vectors[rows], labels.take(rows), vectors[queries])


def paper_set(rng: Generator, rows: int, dimensions: int, cardinality: int) -> Dataset:
    """Zipf labels over Gaussian clusters; a query is a row plus noise of 10% of the median norm."""
    vectors = gaussian_clusters(rng, rows, dimensions)
    noise = rng.standard_normal((HELD_OUT, dimensions), np.float32)
    noise *= 0.1 * np.median(np.linalg.norm(vectors, axis=1)) / np.sqrt(dimensions)
    queries = vectors[rng.integers(rows, size=HELD_OUT)] + noise
    return Dataset("", "l2", vectors, zipf_labels(rng, rows, cardinality), queries)


def _with_zipf_labels(rng: Generator, vectors: Vectors) -> Dataset:
    return hold_out(rng, vectors, zipf_labels(rng, len(vectors), 200))


def clustered(
    rng: Generator, rows: int, dimensions: int, clusters: int = 100, spread: float = 0.5
) -> Dataset:
    """Gaussian clusters of a chosen shape."""
    vectors = gaussian_clusters(rng, rows + HELD_OUT, dimensions, clusters, spread)
    return _with_zipf_labels(rng, vectors)


def unnormalised(rng: Generator, rows: int) -> Dataset:
    """Off-centre vectors with log-normal lengths, under inner product."""
    vectors = gaussian_clusters(rng, rows + HELD_OUT, 128)
    vectors += 0.5
    vectors *= rng.lognormal(0, 0.5, (len(vectors), 1))
    return replace(_with_zipf_labels(rng, vectors), metric="ip")


def far_matches(rng: Generator, rows: int) -> Dataset:
    """Labels name the regions, at three scales, of a 16-dimensional cloud in 128 dimensions."""
    total = rows + HELD_OUT
    latent = rng.standard_normal((total, 16), np.float32)
    vectors = latent @ rng.standard_normal((16, 128), np.float32)
    vectors += rng.standard_normal(vectors.shape, np.float32)
    regions = []
    for count in (4, 32, 256):
        directions = rng.standard_normal((16, count))
        directions /= np.linalg.norm(directions, axis=0)
        regions.append(count + (latent @ directions).argmax(axis=1))
    depths = rng.integers(1, len(regions) + 1, total)
    paths = np.transpose(regions).tolist()
    labels = LabelSets.of(path[:depth] for path, depth in zip(paths, depths, strict=True))
    return replace(hold_out(rng, vectors, labels), far_filters=True)


def topics(rng: Generator, rows: int) -> Dataset:
    """Unit vectors that mix a few of 2,000 topics, unequally common, which are also the labels."""
    labels = zipf_labels(rng, rows + HELD_OUT, 2000)
    weights = rng.exponential(size=(len(labels.values), 1))
    # A few directions carry most of the variance, as in embeddings.
    spectrum = np.arange(1, 257) ** -0.4
    centres = rng.standard_normal((labels.values.max() + 1, len(spectrum)))
    vectors = np.add.reduceat(weights * centres[labels.values], labels.starts[:-1])
    vectors = ((vectors + 1.5 * rng.standard_normal(vectors.shape)) * spectrum).astype(np.float32)
    return replace(hold_out(rng, vectors, labels), metric="cosine")


def pixels(rng: Generator, rows: int) -> Dataset:
    """Raw 12 x 12 RGB patches of photographs that ship with scikit-image."""
    from skimage import data  # noqa: PLC0415 (slow to import, and only this set needs it)

    names = ("astronaut", "chelsea", "coffee", "hubble_deep_field", "rocket")
    patches = []
    for name in names:
        windows = np.lib.stride_tricks.sliding_window_view(getattr(data, name)(), (12, 12, 3))
        places = windows.shape[:2]
        count = -(-(rows + HELD_OUT) // len(names))
        chosen = rng.choice(places[0] * places[1], count, replace=count > places[0] * places[1])
        patches.append(windows[np.unravel_index(chosen, places)].reshape(count, -1))
    return _with_zipf_labels(rng, np.concatenate(patches).astype(np.float32))
