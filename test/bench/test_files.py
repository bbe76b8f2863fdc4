"""The readers for other people's files."""

import struct
from pathlib import Path

import numpy as np
import pytest

from bench.data.files import read_dataset, read_labels, read_vectors
from bench.errors import BenchError

VALUES = np.array([[1, 2, 3], [4, 5, 126]])
LABELS = [[1, 7], [], [3]]


def vecs(values: np.ndarray, element: str = "<f4") -> bytes:
    return b"".join(struct.pack("<i", len(row)) + row.astype(element).tobytes() for row in values)


def big_ann(values: np.ndarray, element: str = "<f4") -> bytes:
    return struct.pack("<II", *values.shape) + values.astype(element).tobytes()


def spmat(starts: list[int], labels: list[int], columns: int = 8) -> bytes:
    header = struct.pack(f"<{3 + len(starts)}q", len(starts) - 1, columns, len(labels), *starts)
    return header + struct.pack(f"<{len(labels)}i{len(labels)}f", *labels, *[1] * len(labels))


def saved(directory: Path, name: str, content: bytes) -> Path:
    (directory / name).write_bytes(content)
    return directory / name


@pytest.mark.parametrize(
    ("name", "content"),
    {
        "a.fvecs": vecs(VALUES),
        "a.ivecs": vecs(VALUES, "<i4"),
        "a.bvecs": vecs(VALUES, "u1"),
        "A.FBIN": big_ann(VALUES),
        "a.u8bin": big_ann(VALUES, "u1"),
        "a.i8bin": big_ann(VALUES, "i1"),
    }.items(),
)
def test_vectors(tmp_path: Path, name: str, content: bytes) -> None:
    vectors = read_vectors(saved(tmp_path, name, content))
    assert vectors.dtype == np.float32
    assert vectors.tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"1,2", "must end in"),
        ("a.fvecs", b"", "too few"),
        ("a.fvecs", vecs(VALUES)[:-1], "not whole rows"),
        ("a.fvecs", struct.pack("<i", -1), "not whole rows"),
        ("a.fvecs", struct.pack("<ifif", 1, 0, 2, 0), "row 1 does not have"),
        ("a.fvecs", vecs(np.array([[0], [np.nan]])), "row 1 holds NaN"),
        ("a.fbin", big_ann(VALUES, "u1"), "2 rows of 3"),
        ("a.fbin", bytes(8), "no vectors"),
    ],
)
def test_bad_vectors(tmp_path: Path, name: str, content: bytes, cause: str) -> None:
    with pytest.raises(BenchError, match=f"{name}.*{cause}"):
        read_vectors(saved(tmp_path, name, content))


def test_missing_file(tmp_path: Path) -> None:
    with pytest.raises(BenchError, match="No such file"):
        read_vectors(tmp_path / "a.fvecs")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.spmat", spmat([0, 2, 2, 3], [7, 1, 3])),
        ("a.txt", b"1,7\n\n3\n"),
        ("a.txt", b"7,1,7\n\n3"),
        ("a.txt", b"\xef\xbb\xbf1, 7\r\n\r\n3\r\n\r\n"),
        ("a.txt", "1\t7\r\n\r\n3\r\n".encode("utf-16")),
        ("a.txt", b"1,7\r\r3\r"),
        ("a.txt", b"3 2\n1 7\n\n3\n"),
        ("a.csv", b'"1,7"\n,\n3,\n'),
    ],
)
def test_labels(tmp_path: Path, name: str, content: bytes) -> None:
    labels = read_labels(saved(tmp_path, name, content), 3)
    assert [labels[row].tolist() for row in range(len(labels))] == LABELS


def test_last_row_may_have_no_labels(tmp_path: Path) -> None:
    assert read_labels(saved(tmp_path, "a.txt", b"1\n\n\n"), 2).sizes.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"1\nred\n3\n", ":2: 'red' is not an integer"),
        ("a.txt", b"1\n2\n2147483648\n", ":3: "),
        ("a.txt", b"1\n2\n", "2 rows, but there are 3"),
        ("a.txt", b"3\n2\n1\n0\n", "4 rows, but there are 3"),
        ("a.txt", b"\x80\x81", "is not text"),
        ("a.spmat", spmat([0, 2, 2, 3], [7, 1, 3])[:-4], "the header says"),
        ("a.spmat", spmat([0, 2, 1, 3], [7, 1, 3]), "offsets"),
        ("a.spmat", spmat([0, 2, 2, 3], [8, 1, 3]), "outside"),
    ],
)
def test_bad_labels(tmp_path: Path, name: str, content: bytes, cause: str) -> None:
    with pytest.raises(BenchError, match=f"{name}.*{cause}"):
        read_labels(saved(tmp_path, name, content), 3)


def test_files_must_belong_together(tmp_path: Path) -> None:
    base, labels = saved(tmp_path, "a.fvecs", vecs(VALUES)), saved(tmp_path, "a.txt", b"1\n2\n")
    assert len(read_dataset("l2", base, labels, base, labels).labels) == 2
    with pytest.raises(BenchError, match="has 2 dimensions"):
        read_dataset("l2", base, labels, saved(tmp_path, "q.fbin", big_ann(VALUES.T)), None)
    with pytest.raises(BenchError, match="no cosine"):
        read_dataset("cosine", base, labels, saved(tmp_path, "q.fbin", big_ann(0 * VALUES)), None)
