"""LlamaIndex's PostgreSQL store, with its default of json metadata."""

import asyncio
from collections.abc import Iterator

import pytest
from documents import DIMS, DOCUMENTS, Case, K
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.postgres import PGVectorStore
from server import Server


def where(*filters: tuple[str, str, object], condition: str = "and") -> MetadataFilters:
    parts = [MetadataFilter(key=key, operator=op, value=value) for key, op, value in filters]
    return MetadataFilters(filters=parts, condition=condition)


CASES = {
    "none": Case(None, lambda d: True, narrows=False),
    "eq": Case(where(("lang", "==", "de")), lambda d: d.lang == "de"),
    "in": Case(where(("lang", "in", ["de", "fr"])), lambda d: d.lang != "en"),
    "eq number": Case(where(("year", "==", 2020)), lambda d: d.year == 2020),
    "gte": Case(where(("year", ">=", 2022)), lambda d: d.year >= 2022),
    "contains": Case(where(("tags", "contains", "law")), lambda d: "law" in d.tags),
    "any": Case(where(("tags", "any", ["law", "art"])), lambda d: {"law", "art"} & set(d.tags)),
    "all": Case(where(("tags", "all", ["law", "art"])), lambda d: {"law", "art"} <= set(d.tags)),
    "or": Case(
        where(("lang", "==", "de"), ("year", "<", 2018), condition="or"),
        lambda d: d.lang == "de" or d.year < 2018,
    ),
    "ne": Case(where(("lang", "!=", "en")), lambda d: d.lang != "en", narrows=False),
    "nin": Case(where(("lang", "nin", ["en"])), lambda d: d.lang != "en", narrows=False),
    "text match": Case(where(("lang", "text_match", "r")), lambda d: d.lang == "fr", narrows=False),
    "is empty": Case(
        where(("pages", "is_empty", None)), lambda d: d.kind != "report", narrows=False
    ),
}


@pytest.fixture(scope="module")
def store(server: Server) -> Iterator[PGVectorStore]:
    store = PGVectorStore.from_params(
        connection_string=server.url("psycopg2"),
        async_connection_string=server.url("asyncpg"),
        embed_dim=DIMS,
    )
    store.add(
        [TextNode(id_=str(d.id), embedding=d.embedding, metadata=d.metadata) for d in DOCUMENTS]
    )
    server.create_index("llamaindex_search")
    yield store
    asyncio.run(store.close())


@pytest.mark.parametrize("name", CASES)
def test_search(server: Server, store: PGVectorStore, name: str) -> None:
    def search(query: list[float]) -> list[int]:
        request = VectorStoreQuery(query, similarity_top_k=K, filters=CASES[name].filter)
        return [int(n) for n in store.query(request).ids]

    server.check(CASES[name], search)
