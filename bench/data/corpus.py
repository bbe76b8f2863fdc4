"""Labelled texts, before they are embedded."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.cache import cache_path
from bench.errors import BenchError


@dataclass(frozen=True)
class Document:
    """One future row: `text` is embedded, `title` is for people."""

    title: str
    text: str
    labels: tuple[str, ...]


def run_apt(command: list[str], otherwise: str, cwd: Path | None = None) -> str:
    """Return the output of one of Debian's package tools, or say how to do without them."""
    try:
        done = subprocess.run(command, cwd=cwd, check=True, capture_output=True, encoding="utf-8")
    except (OSError, subprocess.CalledProcessError) as error:
        raise BenchError(f"`{' '.join(command)}` failed; {otherwise}") from error
    return done.stdout


def packaged(package: str, directory: str, otherwise: str = "run this on Debian") -> Path:
    """Return a directory of one of Debian's packages, which is fetched but not installed."""
    unpacked = cache_path("sources", Path(directory).name)
    if not unpacked.exists():
        with tempfile.TemporaryDirectory(dir=unpacked.parent) as name:
            scratch = Path(name)
            run_apt(["apt-get", "download", package], otherwise, scratch)
            archive = next(scratch.glob("*.deb"))
            run_apt(["dpkg-deb", "--extract", archive.name, "."], otherwise, scratch)
            (scratch / Path(directory).relative_to("/")).rename(unpacked)
    return unpacked
