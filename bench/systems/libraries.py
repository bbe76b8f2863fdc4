"""Faiss and hnswlib: in this process, on one thread, each with a switch to an exact scan."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from time import perf_counter, thread_time
from typing import Any

import faiss
import hnswlib
import numpy as np

from bench.cache import cache_path, cached_json, progress
from bench.data.model import Dataset, Integers, Vectors
from bench.data.truth import Truth
from bench.measure import Answer, Build, Contender, Search
from bench.systems.label_index import LabelIndex
from bench.systems.system import Options
from bench.tuning import Peer

HNSW_M = 16
HNSW_EF_CONSTRUCTION = 100
EF_SEARCH = (10, 16, 24, 40, 64, 100, 160, 256, 400, 640, 1000, 2000)
NPROBE = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)

# Faiss's type stubs omit its low-level functions.
_untyped: Any = faiss

# Answers one query, given its number; -1 pads a short answer.
Lookup = Callable[[int], Integers]


def _timed(lookup: Lookup) -> Search:
    def search(queries: Sequence[int]) -> list[Answer]:
        answers = []
        for query in queries:
            start = perf_counter()
            ids = lookup(query)
            seconds = perf_counter() - start
            answers.append(Answer([row for row in ids.tolist() if row >= 0], seconds))
        return answers

    return search


class _Library:
    name: str

    def __init__(self, dataset: Dataset, options: Options):
        faiss.omp_set_num_threads(1)
        self.dataset, self.options = dataset, options
        self.euclidean = dataset.metric == "l2"
        self.vectors = self._normalised(dataset.vectors)
        self.home = cache_path("libraries", dataset.key)
        self.home.mkdir(exist_ok=True)
        self.builds: list[Build] = []

    def lookups(self, queries: Vectors, labels: LabelIndex, k: int) -> dict[str, Lookup]:
        """Return the approximate searches, by the name of their setting."""
        raise NotImplementedError

    def contenders(self, truth: Truth) -> list[Contender]:
        workload = truth.workload
        queries, labels = self._normalised(workload.vectors), LabelIndex(workload)
        lookups = self.lookups(queries, labels, workload.k)
        settings = {name: _timed(lookup) for name, lookup in lookups.items()}
        peer = Peer(self.name, _timed(self.exact(queries, labels, workload.k)), settings)
        return peer.contenders(truth, self.options.sample, self.home, retune=self.options.retune)

    def exact(self, queries: Vectors, labels: LabelIndex, k: int) -> Lookup:
        """Scan the matches in place, with Faiss's kernels."""
        scan = _untyped.knn_L2sqr_by_idx if self.euclidean else _untyped.knn_inner_products_by_idx
        total, width = self.vectors.shape
        values, ids = np.empty(k, np.float32), np.empty(k, np.int64)
        pointer = faiss.swig_ptr
        base, ids_at = pointer(self.vectors), pointer(ids)

        def lookup(query: int) -> Integers:
            rows = labels.rows(query)
            if len(rows) == 0:
                return rows
            vector, subset = pointer(queries[query]), pointer(rows)
            scan(vector, base, subset, width, 1, total, len(rows), k, pointer(values), ids_at)
            return ids

        return lookup

    def index_file(self, label: str, build: Callable[[], Any], save: Callable[..., None]) -> str:
        """Return the path of an index, building it unless it is cached."""
        path = self.home / label.replace(" ", "-")

        def make() -> dict[str, Any]:
            progress(f"{self.dataset.name}: building {label}")
            start = thread_time()
            index = build()
            spent = thread_time() - start
            save(index, str(path))
            return asdict(Build(label, spent, path.stat().st_size))

        stored = cached_json(path.with_suffix(".json"), make, fresh=self.options.fresh)
        self.builds.append(Build(**stored))
        return str(path)

    def _normalised(self, vectors: Vectors) -> Vectors:
        if self.dataset.metric != "cosine":
            return vectors
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


class Faiss(_Library):
    """HNSW or IVF, whichever is faster, with a bitmap selector."""

    name = "faiss"

    def __init__(self, dataset: Dataset, options: Options):
        super().__init__(dataset, options)
        self._hnsw, self._ivf = (
            faiss.read_index(self.index_file(label, partial(self._build, kind), faiss.write_index))
            for label, kind in (
                ("Faiss HNSW", f"HNSW{HNSW_M},Flat"),
                ("Faiss IVF", f"IVF{round(len(self.vectors) ** 0.5)},Flat"),
            )
        )

    def _build(self, kind: str) -> Any:
        metric = faiss.METRIC_L2 if self.euclidean else faiss.METRIC_INNER_PRODUCT
        index: Any = faiss.index_factory(self.vectors.shape[1], kind, metric)
        if kind.startswith("HNSW"):
            index.hnsw.efConstruction = HNSW_EF_CONSTRUCTION
        index.train(self.vectors)
        index.add(self.vectors)
        return index

    def lookups(self, queries: Vectors, labels: LabelIndex, k: int) -> dict[str, Lookup]:
        values, ids = np.empty(k, np.float32), np.empty(k, np.int64)
        pointer = faiss.swig_ptr

        def lookup(index: Any, parameters: Any, query: int) -> Integers:
            bits = labels.bits(query)
            selector = faiss.IDSelectorBitmap(len(bits), pointer(bits))
            parameters.sel = selector
            # Not `search`, whose checks and allocations in Python would be charged to Faiss.
            index.search_c(1, pointer(queries[query]), k, pointer(values), pointer(ids), parameters)
            return ids

        hnsw, ivf = _untyped.SearchParametersHNSW, _untyped.SearchParametersIVF
        return {
            **{f"HNSW ef {n}": partial(lookup, self._hnsw, hnsw(efSearch=n)) for n in EF_SEARCH},
            **{f"IVF nprobe {n}": partial(lookup, self._ivf, ivf(nprobe=n)) for n in NPROBE},
        }


class Hnswlib(_Library):
    """HNSW that goes on until it has `ef` rows that pass the filter."""

    name = "hnswlib"

    def __init__(self, dataset: Dataset, options: Options):
        super().__init__(dataset, options)
        path = self.index_file("hnswlib", self._build, hnswlib.Index.save_index)
        self._index = self._empty()
        self._index.load_index(path)

    def _empty(self) -> Any:
        return hnswlib.Index("l2" if self.euclidean else "ip", self.vectors.shape[1])

    def _build(self) -> Any:
        index = self._empty()
        index.init_index(len(self.vectors), M=HNSW_M, ef_construction=HNSW_EF_CONSTRUCTION)
        index.add_items(self.vectors, num_threads=1)
        return index

    def lookups(self, queries: Vectors, labels: LabelIndex, k: int) -> dict[str, Lookup]:
        exact = self.exact(queries, labels, k)

        def lookup(ef: int, query: int) -> Integers:
            self._index.set_ef(ef)
            # A built-in method, so that no Python code runs per visited row.
            passes = labels.mask(query).data.__getitem__
            try:
                ids: Integers = self._index.knn_query(queries[query], k, 1, passes)[0][0]
            except RuntimeError:  # it found fewer than k
                return exact(query)
            return ids

        return {f"ef {ef}": partial(lookup, ef) for ef in EF_SEARCH}
