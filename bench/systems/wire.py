"""Values in PostgreSQL's binary format."""

import struct
from collections.abc import Iterator

from bench.data.model import Dataset, Integers, Vectors

INT4_OID = 23
TID_OID = 27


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


def copy_stream(dataset: Dataset) -> Iterator[bytes]:
    """Encode the rows (id, labels, embedding) for a binary COPY."""
    yield b"PGCOPY\n\xff\r\n\0" + bytes(8)
    for row, values in enumerate(dataset.vectors):
        fields = (struct.pack(">i", row), int_array(dataset.labels[row]), vector(values))
        yield struct.pack(">h", len(fields)) + b"".join(map(_sized, fields))
    yield struct.pack(">h", -1)
