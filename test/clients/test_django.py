"""Django's ORM, with pgvector-python's field and distance."""

from collections.abc import Iterator
from datetime import date

import django
import pytest
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import connection, models
from django.db.models import Q
from documents import DIMS, DOCUMENTS, Case, K
from pgvector.django import CosineDistance, VectorField
from server import Server

from cluster import PORT, SUPERUSER

DAY = date(2022, 12, 31)

CASES = {
    "none": Case(Q(), lambda d: True, narrows=False),
    "exact": Case(Q(tenant=2), lambda d: d.tenant == 2),
    "in": Case(Q(lang__in=["de", "fr"]), lambda d: d.lang != "en"),
    "gt": Case(Q(published__gt=DAY), lambda d: d.published > DAY),
    "year": Case(Q(published__year=2020), lambda d: d.year == 2020),
    "or": Case(Q(tenant=2) | Q(lang="de"), lambda d: d.tenant == 2 or d.lang == "de"),
    "contains": Case(Q(tags__contains=["law"]), lambda d: "law" in d.tags),
    "overlap": Case(Q(tags__overlap=["law", "art"]), lambda d: {"law", "art"} & set(d.tags)),
    "contained by": Case(
        Q(tags__contained_by=["law", "art"]), lambda d: {"law", "art"} >= set(d.tags)
    ),
    "json contains": Case(Q(meta__contains={"kind": "memo"}), lambda d: d.kind == "memo"),
    "json key": Case(Q(meta__kind="memo"), lambda d: d.kind == "memo"),
    "json list": Case(Q(meta__tags__contains=["law"]), lambda d: "law" in d.tags),
    "endswith": Case(Q(lang__endswith="r"), lambda d: d.lang == "fr", narrows=False),
    "exclude": Case(~Q(lang="en"), lambda d: d.lang != "en", narrows=False),
}


@pytest.fixture(scope="module")
def rows(server: Server) -> Iterator[models.Manager]:
    database = {"NAME": "postgres", "USER": SUPERUSER, "HOST": str(server.directory), "PORT": PORT}
    settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}},
        INSTALLED_APPS=["django.contrib.postgres"],
    )
    django.setup()

    # A model cannot be declared before Django is set up.
    class Row(models.Model):
        id = models.BigIntegerField(primary_key=True)
        tenant = models.BigIntegerField()
        lang = models.CharField(max_length=2)
        published = models.DateField()
        tags = ArrayField(models.CharField(max_length=20))
        meta = models.JSONField()
        embedding = VectorField(dimensions=DIMS)

        class Meta:
            app_label = "search"
            db_table = "documents"

    with connection.schema_editor() as editor:
        editor.create_model(Row)
    Row.objects.bulk_create(
        Row(d.id, d.tenant, d.lang, d.published, d.tags, d.metadata, d.embedding) for d in DOCUMENTS
    )
    server.create_index("documents_search")
    yield Row.objects
    connection.close()


@pytest.mark.parametrize("name", CASES)
def test_search(server: Server, rows: models.Manager, name: str) -> None:
    def search(query: list[float]) -> list[int]:
        measured = rows.annotate(distance=CosineDistance("embedding", query))
        return [row.id for row in measured.filter(CASES[name].filter).order_by("distance")[:K]]

    server.check(CASES[name], search)
