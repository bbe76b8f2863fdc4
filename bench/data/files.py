"""Readers for the field's files: TEXMEX's *vecs, big-ann's *bin and spmat, and label text."""

import codecs
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.data.model import Dataset, LabelSets, Metric, Vectors
from bench.errors import BenchError

# Each row starts with its length.
VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
# The file starts with the number of rows and their length.
BIN_TYPES = {".fbin": "<f4", ".u8bin": "u1", ".i8bin": "i1"}
MAX_LABEL = 2**31 - 1


def _read(path: Path, header_bytes: int = 0) -> bytes:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise BenchError(f"{path}: {error.strerror}") from error
    if len(data) < header_bytes:
        raise BenchError(f"{path}: {len(data)} bytes are too few for a {path.suffix} header")
    return data


def _expect_size(path: Path, data: bytes, size: int, claim: str) -> None:
    if len(data) != size:
        raise BenchError(f"{path}: the header says {claim}, or {size} bytes, not {len(data)}")


def _read_vecs(path: Path) -> NDArray[Any]:
    data, element = _read(path, 4), np.dtype(VECS_TYPES[path.suffix.lower()])
    length = int(np.frombuffer(data, "<i4", 1)[0])
    if length <= 0 or len(data) % (4 + length * element.itemsize):
        raise BenchError(f"{path}: {len(data)} bytes are not whole rows of {length} dimensions")
    rows = np.frombuffer(data, [("length", "<i4"), ("values", element, (length,))])
    if (odd := np.flatnonzero(rows["length"] != length)).size:
        raise BenchError(f"{path}: row {odd[0]} does not have the first row's {length} dimensions")
    return rows["values"]


def _read_bin(path: Path) -> NDArray[Any]:
    data, element = _read(path, 8), np.dtype(BIN_TYPES[path.suffix.lower()])
    rows, length = np.frombuffer(data, "<u4", 2).tolist()
    _expect_size(path, data, 8 + rows * length * element.itemsize, f"{rows} rows of {length}")
    if rows * length == 0:
        raise BenchError(f"{path}: holds no vectors")
    return np.frombuffer(data, element, offset=8).reshape(rows, length)


def read_vectors(path: Path) -> Vectors:
    """Read vectors in the format that the file's suffix names."""
    suffix = path.suffix.lower()
    if suffix not in VECS_TYPES | BIN_TYPES:
        known = ", ".join(VECS_TYPES | BIN_TYPES)
        raise BenchError(f"{path}: a vector file's name must end in one of {known}")
    stored = _read_vecs(path) if suffix in VECS_TYPES else _read_bin(path)
    vectors = np.array(stored, np.float32, order="C")
    if (bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))).size:
        raise BenchError(f"{path}: row {bad[0]} holds NaN or infinity")
    return vectors


def _read_spmat(path: Path) -> list[list[int]]:
    data = _read(path, 24)
    rows, columns, entries = np.frombuffer(data, "<u8", 3).tolist()
    labels_at = 24 + 8 * (rows + 1)
    _expect_size(path, data, labels_at + 8 * entries, f"{rows} rows with {entries} labels")
    starts = np.frombuffer(data, "<i8", rows + 1, 24)
    labels = np.frombuffer(data, "<i4", entries, labels_at)
    if starts[0] != 0 or starts[-1] != entries or (np.diff(starts) < 0).any():
        raise BenchError(f"{path}: the row offsets do not rise from 0 to {entries}")
    if ((labels < 0) | (labels >= columns)).any():
        raise BenchError(f"{path}: a label is outside the header's {columns} columns")
    return [labels[starts[row] : starts[row + 1]].tolist() for row in range(rows)]


def _read_label_text(path: Path, rows: int) -> list[list[int]]:
    data = _read(path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        lines = data.decode("utf-16" if wide else "utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise BenchError(f"{path}: is not text, nor named .spmat or .ivecs") from error
    sets = []
    for number, line in enumerate(lines, 1):
        words = re.findall(r'[^\s,;"]+', line)
        for word in words:
            if not re.fullmatch(r"[0-9]{1,10}", word) or int(word) > MAX_LABEL:
                raise BenchError(
                    f"{path}:{number}: {word[:40]!r} is not an integer from 0 to {MAX_LABEL}"
                )
        sets.append([int(word) for word in words])
    # A blank line is a row without labels, unless all the rows have been read.
    while len(sets) > rows and not sets[-1]:
        sets.pop()
    # Files for NHQ and CAPS start with the numbers of rows and of attributes.
    if len(sets) == rows + 1 and re.fullmatch(rf"\s*{rows}\s+\d+\s*", lines[0]):
        del sets[0]
    return sets


def read_labels(path: Path, rows: int) -> LabelSets:
    """Read a label set for each of `rows` vectors: spmat, ivecs, or else a line of text each."""
    match path.suffix.lower():
        case ".spmat":
            sets = _read_spmat(path)
        case ".ivecs":
            sets = _read_vecs(path).tolist()
        case _:
            sets = _read_label_text(path, rows)
    if len(sets) != rows:
        raise BenchError(f"{path}: has labels for {len(sets)} rows, but there are {rows} vectors")
    return LabelSets.of(sets)


def read_dataset(
    metric: Metric, base: Path, labels: Path, queries: Path, query_labels: Path | None
) -> Dataset:
    """Read a set from files, and check that they belong together."""
    vectors, query_vectors = read_vectors(base), read_vectors(queries)
    if query_vectors.shape[1] != vectors.shape[1]:
        raise BenchError(
            f"{queries}: has {query_vectors.shape[1]} dimensions, but {base} has {vectors.shape[1]}"
        )
    for path, rows in ((base, vectors), (queries, query_vectors)):
        if metric == "cosine" and (zero := np.flatnonzero(~rows.any(axis=1))).size:
            raise BenchError(f"{path}: row {zero[0]} is zero, so it has no cosine distance")
    return Dataset(
        re.sub(r"\W+", "_", base.stem),
        metric,
        vectors,
        read_labels(labels, len(vectors)),
        query_vectors,
        read_labels(query_labels, len(query_vectors)) if query_labels else None,
    )
