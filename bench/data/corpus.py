"""Labelled texts, before they are embedded."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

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
