"""What each stage has measured, kept until it runs again."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeVar

from bench.cache import cache_path, replacing

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Row = TypeVar("Row")


def save(stage: str, set_name: str, rows: Iterable["DataclassInstance"]) -> None:
    """Replace a stage's results on one set."""
    with replacing(cache_path("scale", f"{stage}-{set_name}.json")) as scratch:
        scratch.write_text(json.dumps([asdict(row) for row in rows]))


def load(stage: str, set_name: str, kind: Callable[..., Row]) -> list[Row]:
    """Return those results, which are none if the stage has not run."""
    path = cache_path("scale", f"{stage}-{set_name}.json")
    return [kind(**fields) for fields in json.loads(path.read_text())] if path.exists() else []
