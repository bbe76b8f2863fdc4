"""Filter evaluation for the in-memory libraries, which have none of their own."""

import numpy as np
from numpy.typing import NDArray

from bench.data.model import Integers, Workload

Bits = NDArray[np.uint8]


class LabelIndex:
    """A bitmap and a row list per label, and per whole label set for equality.

    They are made in advance, as an index would be. Combining them is left for the timed query.
    """

    def __init__(self, workload: Workload):
        labels, self._rows = workload.dataset.labels, len(workload.dataset.labels)
        self._combine = np.bitwise_or if workload.predicate == "or" else np.bitwise_and
        postings: dict[tuple[int, ...], tuple[Bits, Integers]] = {}

        def posting(term: tuple[int, ...]) -> tuple[Bits, Integers]:
            if term not in postings:
                passes = labels.matching(workload.predicate, np.array(term, np.int64))
                postings[term] = np.packbits(passes, bitorder="little"), np.flatnonzero(passes)
            return postings[term]

        self._terms = []
        for query in range(len(workload)):
            wanted = tuple(workload.filters[query].tolist())
            whole = workload.predicate == "equality" or not wanted
            self._terms.append([posting(wanted)] if whole else [posting((x,)) for x in wanted])

    def bits(self, query: int) -> Bits:
        """Return a bit per row, lowest first."""
        (bits, _), *others = self._terms[query]
        for other, _ in others:
            bits = self._combine(bits, other)
        return bits

    def mask(self, query: int) -> NDArray[np.bool_]:
        """Return a byte per row."""
        return np.unpackbits(self.bits(query), count=self._rows, bitorder="little").view(np.bool_)

    def rows(self, query: int) -> Integers:
        """Return the matching rows."""
        terms = self._terms[query]
        return terms[0][1] if len(terms) == 1 else self.mask(query).nonzero()[0]
