"""An index's pages as bytes, after src/store/format.h, and relations' files."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from pathlib import Path

from cluster import Cluster, Connection
from stress import INDEX, server
from vectors import value

PAGE = 8192
# Offsets in a page.
LOWER, CHECKSUM, KIND, OWNER, ORDINAL, NEXT, PAYLOAD = 12, 24, 28, 32, 40, 44, 64
PAYLOAD_SIZE = PAGE - PAYLOAD
# Offsets in the metapage.
VERSION, NEXT_ID, DRAFTS, TAIL_FIRST, NSEGMENTS, SEGMENTS = (
    PAYLOAD + offset for offset in (4, 16, 24, 48, 136, 144)
)
DRAFT_NAMES = ("minor", "major", "side")
SEGMENT_REF = struct.Struct("=" + "Q8x" * 3 + "8x")
NPAGES_IN_FILE_REF = 12
MAX_SEGMENTS = (PAGE - SEGMENTS) // SEGMENT_REF.size
# Only the offsets of the sections.
TRAILER = struct.Struct("=24x23Q")
SECTIONS = ("cells", "centroids", "radii", "marks", "dictionary", "fences", "ranges")


class Kind(IntEnum):
    META = 1
    TAIL = 2
    TAIL_REST = 3
    DATA = 4
    MAP = 5


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes | bytearray) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


@dataclass(frozen=True)
class Region:
    """Bytes that one decoder reads: their positions in the index's file."""

    name: str
    positions: list[int]


class Image:
    """The main fork of an index, or its first pages."""

    def __init__(self, data: bytes):
        self.data = bytearray(data)

    def read(self, block: int, offset: int, size: int = 4) -> int:
        start = block * PAGE + offset
        return int.from_bytes(self.data[start : start + size], "little")

    def write(self, block: int, offset: int, number: int, size: int = 4) -> None:
        start = block * PAGE + offset
        self.data[start : start + size] = (number % 256**size).to_bytes(size, "little")

    def repair_checksum(self, block: int) -> None:
        end = min(self.read(block, LOWER, 2), PAGE)
        self.write(block, CHECKSUM, crc32c(self.data[block * PAGE + KIND : block * PAGE + end]))

    def drafts(self) -> dict[str, int]:
        """The ids of the files that were begun and not published."""
        ids = {name: self.read(0, DRAFTS + 8 * i, 8) for i, name in enumerate(DRAFT_NAMES)}
        return {name: file for name, file in ids.items() if file}

    def largest_segment_pages(self) -> int:
        """Of its data file."""
        return self.read(0, SEGMENTS + NPAGES_IN_FILE_REF)

    def regions(self) -> list[Region]:
        """Everything that is in use, but for the pages' headers."""
        first = self.read(0, TAIL_FIRST, 8)
        regions = [Region("metapage", self._payloads([0]))]
        for kind in (Kind.TAIL, Kind.TAIL_REST):
            blocks = [each for each in self._blocks(kind) if self.read(each, OWNER, 8) >= first]
            regions.append(Region(kind.name.lower(), self._payloads(blocks)))
        for segment in range(self.read(0, NSEGMENTS)):
            files = SEGMENT_REF.unpack_from(self.data, SEGMENTS + segment * SEGMENT_REF.size)
            for name, file in zip(("data", "dead", "calibration"), files, strict=True):
                contents = self._file(Kind.DATA, file)
                regions += self._sections(contents) if name == "data" else [Region(name, contents)]
                regions.append(Region("map", self._file(Kind.MAP, file)))
        return [region for region in regions if region.positions]

    def _blocks(self, kind: Kind) -> list[int]:
        return [block for block in range(len(self.data) // PAGE) if self.read(block, KIND) == kind]

    def _payloads(self, blocks: list[int]) -> list[int]:
        return [b * PAGE + at for b in blocks for at in range(PAYLOAD, self.read(b, LOWER, 2))]

    def _file(self, kind: Kind, file: int) -> list[int]:
        blocks = [block for block in self._blocks(kind) if self.read(block, OWNER, 8) == file]
        return self._payloads(sorted(blocks, key=lambda block: self.read(block, ORDINAL)))

    def _sections(self, file: list[int]) -> list[Region]:
        """Each runs to the next that the trailer names, so it takes in the nameless ones."""
        offsets = TRAILER.unpack(bytes(self.data[at] for at in file[-TRAILER.size :]))
        names = [*SECTIONS, *(f"engine {id}" for id in range(len(offsets) - len(SECTIONS)))]
        starts = dict(zip(offsets, names, strict=True))
        starts |= {0: "rows", len(file) - TRAILER.size: "trailer"}
        bounds = pairwise([*sorted(starts), len(file)])
        return [Region(starts[start], file[start:end]) for start, end in bounds]


def metapage(conn: Connection) -> Image:
    """Needs the extension pageinspect."""
    return Image(value(conn, f"SELECT get_raw_page('{INDEX}', 0)"))


@contextlib.contextmanager
def unchecked_server() -> Iterator[Cluster]:
    """A server without data checksums, which takes pages as it finds them."""
    with server({"shared_buffers": "16MB"}) as cluster:
        with cluster.connect() as conn:
            conn.execute("CREATE EXTENSION pg_buffercache")
            checked = value(conn, "SHOW data_checksums") == "on"
        if checked:
            cluster.stop()
            cluster.run("pg_checksums", "--disable", "--no-sync", "--pgdata", cluster.data)
            cluster.start()
        yield cluster


def _path(cluster: Cluster, conn: Connection, relation: str) -> Path:
    return cluster.data / str(value(conn, "SELECT pg_relation_filepath(%s)", [relation]))


def read_relations(cluster: Cluster, *relations: str) -> dict[str, bytes]:
    """The main forks."""
    with cluster.connect() as conn:
        conn.execute("CHECKPOINT")
        return {name: _path(cluster, conn, name).read_bytes() for name in relations}


def write_relations(cluster: Cluster, files: dict[str, bytes]) -> None:
    """Replace main forks, and empty the others. Only connections opened later may use them."""
    cached = "FROM pg_buffercache WHERE relfilenode = pg_relation_filenode(%s)"
    with cluster.connect() as conn:
        # Or recovery would replay changes of the old pages on the new.
        conn.execute("CHECKPOINT")
        for name, data in files.items():
            while value(conn, f"SELECT count(pg_buffercache_evict(bufferid)) {cached}", [name]):
                pass
            path = _path(cluster, conn, name)
            for fork in path.parent.glob(f"{path.name}_*"):
                fork.write_bytes(b"")
            path.write_bytes(data)
