"""Where slow results are kept between runs."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def cache_path(*parts: str) -> Path:
    """Return a path inside the cache; its parent exists."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    # Root's home is closed to the user that runs the server.
    default = (Path("/var/cache") if os.geteuid() == 0 else home) / "fannroute"
    path = Path(os.environ.get("FANNROUTE_CACHE") or default).absolute().joinpath("bench", *parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def digest(*parts: str | NDArray[Any]) -> str:
    """Name a result after its inputs, so that a stale one is never found."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
        state.update(b"\0")
    return state.hexdigest()[:12]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so no half-written file is cached."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def cached_arrays(path: Path, make: Callable[[], Arrays]) -> Arrays:
    """Read an .npz file, writing it first if it is missing."""
    if not path.exists():
        with replacing(path) as scratch:
            np.savez(scratch, allow_pickle=False, **make())
    with np.load(path) as stored:
        return dict(stored)


def cached_json(path: Path, make: Callable[[], Any], *, fresh: bool = False) -> Any:
    """Read a JSON file, writing it first if it is missing or `fresh`."""
    if fresh or not path.exists():
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(make()))
    return json.loads(path.read_text())


def progress(message: str) -> None:
    """Say what slow step is under way, apart from the results on standard output."""
    print(f"... {message}", file=sys.stderr, flush=True)
