"""The documents that every client stores, and the true answers to searches among them."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

DIMS = 32
K = 10

_CENTRES = np.random.default_rng(0).normal(size=(20, DIMS))


def _point(seed: int) -> list[float]:
    noise = np.random.default_rng(seed).normal(scale=0.7, size=DIMS)
    return (_CENTRES[seed % len(_CENTRES)] + noise).round(3).tolist()


@dataclass(frozen=True)
class Document:
    id: int
    tenant: int
    lang: str
    published: date
    tags: list[str]
    kind: str
    embedding: list[float]

    @property
    def year(self) -> int:
        return self.published.year

    @property
    def metadata(self) -> dict[str, Any]:
        always = {"lang": self.lang, "year": self.year, "tags": self.tags, "kind": self.kind}
        return always | ({"pages": self.id % 30} if self.kind == "report" else {})


def _document(n: int) -> Document:
    chance = random.Random(n)
    return Document(
        id=n,
        tenant=chance.randrange(4),
        lang=chance.choice(["de", "en", "en", "fr"]),
        published=date(2016, 1, 1) + timedelta(chance.randrange(3650)),
        tags=chance.sample(["art", "food", "law", "music", "sport"], chance.randint(1, 3)),
        kind=chance.choice(["article", "memo", "report"]),
        embedding=_point(n),
    )


DOCUMENTS = [_document(n) for n in range(4000)]
# Enough for a driver to prepare the statement, and then for the server to try a generic plan.
QUERIES = [_point(len(DOCUMENTS) + n) for n in range(12)]


@dataclass(frozen=True)
class Case:
    """A filter in a client's own terms, and its meaning."""

    filter: Any
    passes: Callable[[Document], object]
    # Whether the postings serve it, as docs/frameworks.md says; otherwise it is only rechecked.
    narrows: bool = True


def recall(found: Sequence[int], query: list[float], passing: Sequence[Document]) -> float:
    """Assert that no row is wrong, missing or out of order by cosine distance."""
    vectors = np.array([each.embedding for each in passing])
    cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    distances = {each.id: 1 - cosine for each, cosine in zip(passing, cosines, strict=True)}
    nearest = sorted(distances, key=distances.__getitem__)[:K]

    assert set(found) <= set(distances), "a row fails the filter"
    assert len(found) == len(set(found)) == len(nearest)
    # The server computes in single precision, or from half.
    assert np.diff([distances[n] for n in found]).min() > -1e-3, "out of order"
    return len(set(found) & set(nearest)) / len(nearest)
