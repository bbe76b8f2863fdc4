"""The zip and a clone build, install and uninstall, or say what they lack."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import psycopg
import pytest

from cluster import PORT, SUPERUSER, Cluster
from sources import JOBS, clone, fetch, pg_config, postgres, refused, run, unzip


@pytest.fixture
def source(tmp_path: Path) -> Iterator[Path]:
    """The unpacked zip, with a PostgreSQL to build against."""
    with postgres(18, bare=True):
        yield unzip(tmp_path)


def script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_contents(source: Path) -> None:
    assert {path.name for path in source.iterdir()} == {
        *("CHANGELOG.md", "LICENSE", "META.json", "Makefile", "README.md", "fannroute.control"),
        *("docs", "expected", "sql", "src", "test"),
    }
    assert {path.name for path in (source / "test").iterdir()} == {"isolation", "unit"}
    for target in ("demo", "test", "bench", "lint", "dist"):
        assert f"make {target} needs a clone" in refused("make", target, cwd=source)


def test_meta_json(source: Path) -> None:
    validator, meta = fetch("validator") / "bin/pgxn_meta", source / "META.json"
    run(validator, meta)
    meta.write_text(meta.read_text().replace('"license"', '"licence"'))
    refused(validator, meta, cwd=source)


@pytest.mark.parametrize(("get", "version"), [(unzip, 18), (clone, 17)])
def test_install(tmp_path: Path, get: Callable[[Path], Path], version: int) -> None:
    source = get(tmp_path / "any where")
    with postgres(version, bare=True) as installation:
        before = set(installation.rglob("*"))
        assert "warning" not in run("make", "-s", JOBS, cwd=source)
        run("make", "install", "CC=nonesuch", cwd=source)  # as under sudo, with another PATH
        run("make", "clean", cwd=source)
        with Cluster({"fsync": False}) as cluster:
            libpq = (f"PGHOST={cluster.directory}", f"PGPORT={PORT}", f"PGUSER={SUPERUSER}")
            run(
                "env",
                "-u",
                "PGHOSTADDR",
                "-u",
                "PGSERVICE",
                *libpq,
                "make",
                "installcheck",
                cwd=source,
            )
        run("make", "uninstall", cwd=source)
        assert set(installation.rglob("*")) == before


@pytest.mark.parametrize("version", ["16.4", "19beta1", "9.6.24"])
def test_other_postgres(source: Path, version: str) -> None:
    other = script(source / "pg_config", f"echo 'PostgreSQL {version} (Debian 17.1)'")
    message = refused("make", f"PG_CONFIG={other}", cwd=source)
    assert f"is for PostgreSQL {version}: install PostgreSQL 17 or 18" in message


def test_no_postgres(source: Path) -> None:
    assert "install PostgreSQL 17 or 18" in refused("make", "PG_CONFIG=/nonexistent", cwd=source)


def test_no_headers(source: Path) -> None:
    body = '[ "$1" = --includedir-server ] && echo /nonexistent || pg_config "$@"'
    headless = script(source / "headless", body)
    assert "postgresql-server-dev-18" in refused("make", f"PG_CONFIG={headless}", cwd=source)


def test_no_compiler(source: Path) -> None:
    assert "There is no nonesuch" in refused("make", "CC=nonesuch", cwd=source)


def test_unusable_croaring(source: Path) -> None:
    (source / "croaring").mkdir()
    assert "There is no croaring/roaring.h. Put roaring.c and" in refused("make", cwd=source)
    shutil.copytree(fetch("croaring", "2.0.0"), source / "croaring", dirs_exist_ok=True)
    assert "older than version 4. Put roaring.c and" in refused("make", cwd=source)


def test_no_pgvector() -> None:
    with postgres(18):
        (pg_config("--sharedir") / "extension/vector.control").unlink()
        assert "install pgvector" in run("make", "--old-file=all", "mention-pgvector")
        with (
            Cluster() as cluster,
            cluster.connect() as conn,
            pytest.raises(psycopg.Error, match='extension "vector" is not available'),
        ):
            conn.execute("CREATE EXTENSION fannroute CASCADE")
