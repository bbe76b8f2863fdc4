"""Values in PostgreSQL's binary format."""

import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from bench.data.model import Dataset, Integers, Vectors

INT4_OID = 23
TID_OID = 27
COPY_BATCH_ROWS = 64


def _array(element_oid: int, elements: list[bytes]) -> bytes:
    header = struct.pack(">iiIii", 1, 0, element_oid, len(elements), 1)
    return header + b"".join(map(_sized, elements))


def _sized(value: bytes) -> bytes:
    return struct.pack(">i", len(value)) + value


def vector(values: Vectors) -> bytes:
    """Encode pgvector's `vector`."""
    return struct.pack(">hh", len(values), 0) + values.astype(">f4").tobytes()


def int_array(values: Integers) -> bytes:
    """Encode an `int4[]`."""
    return _array(INT4_OID, [struct.pack(">i", value) for value in values.tolist()])


def tid_array(tids: list[bytes]) -> bytes:
    """Encode a `tid[]`, given its encoded elements."""
    return _array(TID_OID, tids)


def _copy_rows(dataset: Dataset, first_id: int) -> Iterator[bytes]:
    # The three fields, up to the array's elements.
    head = struct.Struct(">h ii iiiIii")
    values = dataset.labels.values
    elements = np.column_stack([np.full(len(values), 4), values]).astype(">i4").tobytes()
    batch = []
    starts = dataset.labels.starts[: len(dataset.vectors) + 1]
    for row, (start, end) in enumerate(pairwise(starts.tolist())):
        size = end - start
        batch += [
            head.pack(3, 4, first_id + row, 20 + 8 * size, 1, 0, INT4_OID, size, 1),
            elements[8 * start : 8 * end],
            _sized(vector(dataset.vectors[row])),
        ]
        if (row + 1) % COPY_BATCH_ROWS == 0 or row + 1 == len(dataset.vectors):
            yield b"".join(batch)
            batch = []


def copy_stream(parts: Iterable[Dataset], first_id: int = 0) -> Iterator[bytes]:
    """Encode the rows (id, labels, embedding) of each part in turn, for a binary COPY."""
    yield b"PGCOPY\n\xff\r\n\0" + bytes(8)
    for part in parts:
        yield from _copy_rows(part, first_id)
        first_id += len(part.vectors)
    yield struct.pack(">h", -1)
