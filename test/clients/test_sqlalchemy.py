"""SQLAlchemy's ORM, with pgvector-python's column type."""

from collections.abc import Iterator
from datetime import date

import pytest
from documents import DIMS, DOCUMENTS, Case, K
from pgvector.sqlalchemy import Vector
from server import Server, manual
from sqlalchemy import Index, String, create_engine, select, true
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

FIRST, LAST = date(2019, 3, 1), date(2022, 12, 31)


class Base(DeclarativeBase):
    pass


class Row(Base):
    __tablename__ = "documents"
    __table_args__ = (eval(manual(r"(?<=\n)Index\(.*?\n\)"), {"Index": Index}),)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[int]
    lang: Mapped[str]
    published: Mapped[date]
    tags = mapped_column(ARRAY(String))
    meta = mapped_column(JSONB)
    embedding = mapped_column(Vector(DIMS))


CASES = {
    "none": Case(true(), lambda d: True, narrows=False),
    "equal": Case(Row.tenant == 2, lambda d: d.tenant == 2),
    "in": Case(Row.lang.in_(["de", "fr"]), lambda d: d.lang != "en"),
    "between": Case(Row.published.between(FIRST, LAST), lambda d: FIRST <= d.published <= LAST),
    "or": Case((Row.tenant == 2) | (Row.lang == "de"), lambda d: d.tenant == 2 or d.lang == "de"),
    "contains": Case(Row.tags.contains(["law"]), lambda d: "law" in d.tags),
    "overlap": Case(Row.tags.overlap(["law", "art"]), lambda d: {"law", "art"} & set(d.tags)),
    "any": Case(Row.tags.any_() == "law", lambda d: "law" in d.tags),
    "json contains": Case(Row.meta.contains({"kind": "memo"}), lambda d: d.kind == "memo"),
    "json key": Case(Row.meta["kind"].astext == "memo", lambda d: d.kind == "memo"),
    "json list": Case(Row.meta["tags"].contains(["law"]), lambda d: "law" in d.tags),
    "like": Case(Row.lang.like("%r"), lambda d: d.lang == "fr", narrows=False),
    "not equal": Case(Row.lang != "en", lambda d: d.lang != "en", narrows=False),
}


@pytest.fixture(scope="module")
def session(server: Server) -> Iterator[Session]:
    engine = create_engine(server.url("psycopg"))
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        names = ("id", "tenant", "lang", "published", "tags", "embedding")
        for d in DOCUMENTS:
            session.add(Row(meta=d.metadata, **{name: getattr(d, name) for name in names}))
        session.commit()
        server.execute("VACUUM ANALYZE")
        yield session
    engine.dispose()


@pytest.mark.parametrize("name", CASES)
def test_search(server: Server, session: Session, name: str) -> None:
    def search(query: list[float]) -> list[int]:
        matches = select(Row).where(CASES[name].filter)
        nearest = matches.order_by(Row.embedding.cosine_distance(query)).limit(K)
        with session.begin():
            return [row.id for row in session.scalars(nearest)]

    server.check(CASES[name], search)
