"""The sources as users get them, and private installations of PostgreSQL to put them in."""

import contextlib
import functools
import io
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
VERSION = json.loads((ROOT / "META.json").read_text())["version"]
JOBS = f"-j{os.cpu_count()}"


def _run(command: tuple[str | Path, ...], cwd: Path, *, succeeds: bool) -> str:
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-10_000:]
    return done.stdout


def run(*command: str | Path, cwd: Path = ROOT) -> str:
    """All that a command prints."""
    return _run(command, cwd, succeeds=True)


def refused(*command: str | Path, cwd: Path) -> str:
    """All that a command prints, which must fail."""
    return _run(command, cwd, succeeds=False)


def fetch(*what: str) -> Path:
    return Path(run("test/tools/fetch", *what).splitlines()[-1])


def clone(parent: Path) -> Path:
    """Clone by URL what the checkout would be if its changes were committed."""
    with tempfile.TemporaryDirectory() as origin:
        listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in listing.split("\0"):
            if (ROOT / name).is_file():
                Path(origin, name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, Path(origin, name))
        git = ("git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.org")
        run(*git, "init")
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=test")
        run("git", "clone", Path(origin).as_uri(), parent / "fannroute")
    return parent / "fannroute"


@functools.cache
def _dist() -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        checkout = clone(Path(scratch))
        run("make", "dist", "PG_CONFIG=/nonexistent", cwd=checkout)
        return (checkout / f"fannroute-{VERSION}.zip").read_bytes()


def unzip(parent: Path) -> Path:
    """Unpack what `make dist` writes without PostgreSQL. zipfile drops the execute bits."""
    with zipfile.ZipFile(io.BytesIO(_dist())) as archive:
        archive.extractall(parent)
    return parent / f"fannroute-{VERSION}"


@contextlib.contextmanager
def postgres(version: int, *, bare: bool = False) -> Iterator[Path]:
    """Put a private PostgreSQL on PATH, with fannroute unless `bare`. Gives its root."""
    with tempfile.TemporaryDirectory(prefix="fannroute-") as stage:
        settings = (f"FANNROUTE_PG={version}", f"FANNROUTE_STAGE={stage}")
        options = ["--bare"] if bare else []
        output = run("env", *settings, "test/tools/with-postgres", *options, "printenv", "PATH")
        with mock.patch.dict(os.environ, PATH=output.splitlines()[-1], PG_CONFIG="pg_config"):
            yield Path(stage)


def pg_config(option: str) -> Path:
    return Path(run("pg_config", option).strip())
