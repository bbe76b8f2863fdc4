"""Sets too large to hold in memory, generated a chunk at a time."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import PCG64, Generator
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from bench.data.model import PREDICATES, Dataset, LabelSets, Predicate, Vectors, Workload
from bench.data.queries import make_workload
from bench.data.synthetic import HELD_OUT, MAX_LABELS_PER_ROW

CHUNK_ROWS = 25_000
K = 10


@dataclass(frozen=True)
class LargeSet:
    """The paper's recipe: Zipf labels over Gaussian clusters. More rows only add to fewer."""

    family: str
    rows: int
    dimensions: int
    cardinality: int
    most_labels: int = MAX_LABELS_PER_ROW
    predicates: tuple[Predicate, ...] = PREDICATES

    @property
    def name(self) -> str:
        """The family and the size, as the command line has them."""
        millions, rest = divmod(self.rows, 1_000_000)
        return f"{self.family}-{f'{self.rows // 1000}k' if rest else f'{millions}m'}"

    @cached_property
    def head(self) -> Dataset:
        """The first chunk, with the queries; it stands for the set where no rows are needed."""
        # Its digest names the cluster, and products round differently with more threads.
        with threadpool_limits(1):
            return self._with_queries(self.chunk(0))

    @cached_property
    def workloads(self) -> list[Workload]:
        """The queries, which are the same at every size."""
        return [make_workload(self.head, predicate, HELD_OUT, K) for predicate in self.predicates]

    def chunk(self, number: int) -> Dataset:
        """Return the rows from number * CHUNK_ROWS on, also past the set's end."""
        vectors = self._vectors(self._stream("vectors", number), CHUNK_ROWS)
        labels = self._label_sets(self._draws(number * CHUNK_ROWS, CHUNK_ROWS))
        return Dataset(self.name, "l2", vectors, labels, vectors[:0])

    def chunks(self) -> Iterator[Dataset]:
        """Yield all the rows."""
        return map(self.chunk, range(self.rows // CHUNK_ROWS))

    def labels_of(self, rows: Iterable[int]) -> LabelSets:
        """Generate the labels of the given rows again."""
        return self._label_sets(np.concatenate([self._draws(row, 1) for row in rows]))

    def _stream(self, purpose: str, number: int = 0) -> Generator:
        return np.random.default_rng([zlib.crc32(f"{self.family} {purpose}".encode()), number])

    def _clusters(
        self, rng: Generator, rows: int, shape: tuple[int, int], spread: float
    ) -> Vectors:
        centres = self._stream("centres").standard_normal(shape, np.float32)
        vectors = rng.standard_normal((rows, shape[1]), np.float32)
        vectors *= spread
        vectors += centres[rng.integers(len(centres), size=rows)]
        return vectors

    def _vectors(self, rng: Generator, rows: int) -> Vectors:
        return self._clusters(rng, rows, (100, self.dimensions), 0.5)

    def _with_queries(self, head: Dataset) -> Dataset:
        rng = self._stream("queries")
        noise = rng.standard_normal((HELD_OUT, self.dimensions), np.float32)
        noise *= 0.1 * np.median(np.linalg.norm(head.vectors, axis=1)) / np.sqrt(self.dimensions)
        rows = rng.integers(CHUNK_ROWS, size=HELD_OUT)
        return replace(head, query_vectors=head.vectors[rows] + noise)

    def _draws(self, first: int, rows: int) -> NDArray[np.float64]:
        """Each row has its own stretch of one stream: a draw for its size, and one per label."""
        width = 1 + self.most_labels
        stream = PCG64(zlib.crc32(self.family.encode())).advance(first * width)
        return Generator(stream).random((rows, width))

    @cached_property
    def _cumulative_weights(self) -> NDArray[np.float64]:
        sums = np.cumsum(1 / np.arange(1, self.cardinality + 1))
        return np.asarray(sums / sums[-1])

    def _label_sets(self, draws: NDArray[np.float64]) -> LabelSets:
        used = np.arange(self.most_labels) <= draws[:, :1] * self.most_labels
        labels = np.full(used.shape, self.cardinality)
        labels[used] = self._cumulative_weights.searchsorted(draws[:, 1:][used])
        labels.sort(axis=1)
        kept = (labels < self.cardinality) & (np.diff(labels, axis=1, prepend=-1) > 0)
        return LabelSets(np.concatenate([[0], kept.sum(axis=1).cumsum()]), labels[kept])


@dataclass(frozen=True)
class FilterTrack(LargeSet):
    """The shape of the NeurIPS'23 filter track: about ten of 200,000 labels on each row."""

    family: str = "zipf192"
    rows: int = 10_000_000
    dimensions: int = 192
    cardinality: int = 200_000
    most_labels: int = 21
    predicates: tuple[Predicate, ...] = ("and",)

    def _vectors(self, rng: Generator, rows: int) -> Vectors:
        # Like embeddings, these vary in far fewer directions than they have dimensions.
        latent = self._clusters(rng, rows, (1000, 32), 0.7)
        basis = self._stream("basis").standard_normal((32, self.dimensions), np.float32)
        vectors = rng.standard_normal((rows, self.dimensions), np.float32)
        vectors += latent @ basis
        return vectors

    def _with_queries(self, head: Dataset) -> Dataset:
        rng = self._stream("queries")
        filters = LabelSets.of(
            rng.permutation(head.labels[row])[: rng.integers(1, 3)].tolist()
            for row in rng.integers(CHUNK_ROWS, size=HELD_OUT)
        )
        return replace(head, query_vectors=self._vectors(rng, HELD_OUT), query_labels=filters)


SETS = {
    each.name: each
    for each in (
        FilterTrack(rows=100_000),
        FilterTrack(rows=1_000_000),
        FilterTrack(rows=10_000_000),
        LargeSet("synth192", 800_000, 192, 200),
        LargeSet("synth512", 800_000, 512, 30),
        LargeSet("synth768", 800_000, 768, 1000),
    )
}
