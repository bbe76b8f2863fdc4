"""Damaged pages give ERRCODE_INDEX_CORRUPTED, and never a crash or a hang."""

import contextlib
import os
import random
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import psycopg
import pytest

import pages
from cluster import Cluster, Connection, wait_until
from pages import PAGE, Image, Region
from specimens import SPECIMENS, Specimen
from stress import FILTERS, check_rows, prefer_index, scaled, seeded
from vectors import ENGINES

HANG_SECONDS = 60
CORRUPTED = "corrupted"
INFINITY_NAN_AND_LARGEST = (0x7F800000, 0x7FC00000, 0x7F7FFFFF)
EDGES = (0, 1, 2, 255, 8128, 2**16, 2**24, 2**31, 2**63, -2, -1, *INFINITY_NAN_AND_LARGEST)
HEADER_FIELDS = ((pages.KIND, 4), (pages.OWNER, 8), (pages.ORDINAL, 4), (pages.NEXT, 4))


class Patient:
    """A specimen's files, to be damaged again and again."""

    def __init__(self, cluster: Cluster, specimen: Specimen):
        self.cluster, self.specimen = cluster, specimen
        with cluster.connect() as conn:
            specimen.fill(conn)
        self.files = pages.read_relations(cluster, specimen.table, specimen.index)
        self.regions = self.image().regions()

    def image(self) -> Image:
        return Image(self.files[self.specimen.index])

    @contextlib.contextmanager
    def using(self, image: Image) -> Iterator[Connection]:
        """A backend that reads the image as the index. It is killed if it hangs."""
        pages.write_relations(self.cluster, self.files | {self.specimen.index: bytes(image.data)})
        with contextlib.closing(self.cluster.connect()) as conn:
            killer = threading.Timer(HANG_SECONDS, os.kill, [conn.info.backend_pid, signal.SIGKILL])
            killer.start()
            try:
                yield prefer_index(conn)
            finally:
                killer.cancel()
            if conn.broken:
                wait_until(self._has_recovered, "the server to recover")

    def _has_recovered(self) -> bool:
        log = self.cluster.log()
        return log.rfind("ready to accept connections") > log.rfind("terminating any other")

    def statements(self, *, merge: bool) -> Iterator[str]:
        """The first is verify()."""
        table, index, search = self.specimen.table, self.specimen.index, self.specimen.search
        yield f"SELECT fannroute.verify('{index}')"
        yield f"SELECT FROM fannroute.statistics('{index}'), fannroute.measurements('{index}')"
        for engine in ("auto", *(ENGINES if self.specimen.engines == "all" else ["ivf"])):
            for where in (*FILTERS, "cluster = 3", "cluster BETWEEN 2 AND 9"):
                yield f"SET LOCAL fannroute.engine = {engine}; {replace(search, where=where).sql}"
        yield f"SELECT count(*) FROM ({replace(search, limit='ALL').sql}) AS everything"
        yield self.specimen.insert_sql(30_000, 600)
        yield f"VACUUM {table}" if merge else f"ANALYZE {table}"
        yield search.sql

    def examine(self, image: Image, *, merge: bool) -> tuple[str, list[str]]:
        """Returns verify()'s outcome, and all outcomes that damage does not excuse."""
        outcomes = []
        with self.using(image) as conn:
            for statement in self.statements(merge=merge):
                if not conn.broken:
                    outcomes.append((_outcome(conn, statement), " ".join(statement.split())[:60]))
        faults = [f"{what} in {sql}" for what, sql in outcomes if what not in ("", CORRUPTED)]
        return outcomes[0][0], faults[:1]


def _outcome(conn: Connection, statement: str) -> str:
    try:
        conn.execute(statement)
    except (psycopg.errors.IndexCorrupted, psycopg.errors.ObjectNotInPrerequisiteState) as error:
        return CORRUPTED if "REINDEX" in (error.diag.message_hint or "") else repr(error)
    except psycopg.Error as error:
        return "a crash or a hang" if conn.broken else repr(error)
    return ""


@pytest.fixture(scope="module")
def unchecked() -> Iterator[Cluster]:
    with pages.unchecked_server() as cluster:
        yield cluster


@pytest.fixture(scope="module", params=SPECIMENS, ids=lambda specimen: specimen.table)
def patient(unchecked: Cluster, request: pytest.FixtureRequest) -> Patient:
    return Patient(unchecked, request.param)


def test_the_specimen_is_sound_and_has_every_region(patient: Patient) -> None:
    names = {region.name for region in patient.regions}
    engines = range(1, len(ENGINES) if patient.specimen.engines == "all" else 2)
    assert names >= {"metapage", "tail", "tail_rest", "map", "dead", "calibration", "trailer"}
    assert names >= {"rows", *pages.SECTIONS, *(f"engine {id}" for id in engines)}

    image = patient.image()
    for region in patient.regions:
        image.repair_checksum(region.positions[0] // PAGE)
    assert image.data == patient.image().data
    assert patient.examine(image, merge=True) == ("", [])


def _spoil(image: Image, position: int, chance: random.Random) -> str:
    """What a disk might do to the page of a byte."""
    block, offset = divmod(position, PAGE)
    start = block * PAGE
    how = chance.choice(("bit", "noise", "zeroes", "misplaced", "truncated"))
    if how == "bit":
        image.data[position] ^= 1 << chance.randrange(8)
    elif how == "noise":
        image.data[position : start + PAGE] = chance.randbytes(PAGE - offset)
    elif how == "zeroes":
        image.data[start : start + PAGE] = bytes(PAGE)
    elif how == "misplaced":
        other = (start + PAGE) % len(image.data)
        image.data[start : start + PAGE] = image.data[other : other + PAGE]
    else:
        del image.data[start:]
    return f"{how} at block {block}, offset {offset}"


def test_verify_reports_damage_to_any_page(patient: Patient) -> None:
    chance, faults = seeded("spoil"), []
    for region in patient.regions * scaled(1, 10):
        image = patient.image()
        change = _spoil(image, chance.choice(region.positions), chance)
        verdict, others = patient.examine(image, merge=chance.random() < 0.2)
        others += [] if verdict == CORRUPTED else [f"verify() said {verdict or 'nothing'}"]
        faults += [f"{region.name}, {change}: {fault}" for fault in others]
    assert not faults, "\n".join(faults)


def _mutate(image: Image, region: Region, chance: random.Random) -> str:
    """Change one field, and make our checksum agree."""
    # Counts and offsets are mostly at the ends of a section.
    length = len(region.positions)
    near_end = int(length ** chance.random()) - 1
    position = region.positions[chance.choice((near_end, -1 - near_end, chance.randrange(length)))]
    size = chance.choice((1, 2, 4, 4, 4, 8))
    block, offset = divmod(position - position % size, PAGE)
    if chance.random() < 0.15:
        offset, size = chance.choice((*HEADER_FIELDS, (pages.LOWER, 2)))

    old = image.read(block, offset, size)
    elsewhere = chance.choice(region.positions)
    new = chance.choice(
        (
            chance.choice(EDGES),
            chance.choice(EDGES),
            old + chance.choice((-8, -1, 1, 8)),
            old ^ 1 << chance.randrange(8 * size),
            chance.randrange(len(image.data) // PAGE),
            image.read(0, elsewhere - elsewhere % size, size),
        )
    )
    # PostgreSQL itself refuses a pd_lower past the page.
    image.write(block, offset, new % (PAGE + 1) if offset == pages.LOWER else new, size)
    image.repair_checksum(block)
    return f"block {block}, offset {offset}: {old:#x} to {image.read(block, offset, size):#x}"


def test_decoders_withstand_pages_that_pass_the_checksum(patient: Patient) -> None:
    chance, faults = seeded("mutate"), []
    verdicts: Counter[str] = Counter()
    for region in patient.regions * scaled(2, 100):
        image = patient.image()
        changes = [_mutate(image, region, chance) for _ in range(chance.randint(1, 3))]
        verdict, others = patient.examine(image, merge=chance.random() < 0.2)
        verdicts[verdict] += 1
        faults += [f"{region.name}, {changes}: {fault}" for fault in others]
    assert not faults, "\n".join(faults)
    assert verdicts[CORRUPTED] > 0


def test_verify_finds_rows_that_the_index_lacks(patient: Patient) -> None:
    image, specimen = patient.image(), patient.specimen
    last = pages.SEGMENTS + (image.read(0, pages.NSEGMENTS) - 1) * pages.SEGMENT_REF.size
    image.write(0, pages.NSEGMENTS, image.read(0, pages.NSEGMENTS) - 1)
    image.write(0, pages.LOWER, last, 2)
    image.repair_checksum(0)
    with patient.using(image) as conn:
        with pytest.raises(psycopg.errors.IndexCorrupted, match="is not indexed"):
            conn.execute(f"SELECT fannroute.verify('{specimen.index}')")
        conn.execute(f"REINDEX INDEX {specimen.index}")
        conn.execute(f"SELECT fannroute.verify('{specimen.index}')")
        assert check_rows(conn, specimen.search)


def test_a_later_format_is_refused(patient: Patient) -> None:
    image = patient.image()
    image.write(0, pages.VERSION, 999)
    image.repair_checksum(0)
    refused = pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="uses format 999")
    with patient.using(image) as conn, refused:
        conn.execute(patient.specimen.search.sql)
