"""Remake the demo's sample; README.md beside this file gives the command and the format."""

import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.data.embed import DIMENSIONS, embed
from bench.data.wordnet import dictionary_directory, load_wordnet

SAMPLE = Path(__file__).parent / "sample"
MAX_BYTES = 5_000_000

# Whole categories, so that a search finds what a reader expects to be there.
CATEGORIES = {
    f"noun.{name}" for name in ("animal", "artifact", "body", "food", "plant", "substance")
}
MIN_LABEL_ROWS = 20
MAX_LABEL_SHARE = 0.5

# load.sql subtracts this from each digit.
ZERO_DIGIT = 4

QUESTIONS = [
    "pulls sleds across the snow",
    "lives in the cold Antarctic sea",
    "a sweet wine to drink after dinner",
]


def digits(vectors: NDArray[np.float32]) -> list[str]:
    """Round unit vectors to steps of one standard deviation, a digit to a dimension."""
    steps = np.rint(vectors * np.sqrt(DIMENSIONS)).clip(-ZERO_DIGIT, ZERO_DIGIT)
    return [row.tobytes().decode() for row in (steps + ZERO_DIGIT + ord("0")).astype(np.uint8)]


def write(name: str, lines: Iterable[str], strategy: int = zlib.Z_DEFAULT_STRATEGY) -> None:
    """Write lines for COPY's text format, gzipped with no timestamp."""
    text = "".join(f"{line}\n" for line in lines).replace("\\", "\\\\")
    packer = zlib.compressobj(9, wbits=16 + zlib.MAX_WBITS, memLevel=9, strategy=strategy)
    (SAMPLE / f"{name}.gz").write_bytes(packer.compress(text.encode()) + packer.flush())


def wordnet_licence() -> str:
    """Each data file opens with it, on numbered lines that start with a space."""
    lines = (dictionary_directory() / "data.adv").read_text(encoding="utf-8").splitlines()
    return "".join(f"{line.strip().partition(' ')[2]}\n" for line in lines if line.startswith(" "))


def main() -> None:
    documents = load_wordnet()
    # All of them, since that is what the benchmark has cached.
    vectors = embed([document.text for document in documents])
    rows = [row for row, document in enumerate(documents) if document.labels[0] in CATEGORIES]

    # An ancestor goes by its first word alone: "dog", not "dog.n.02084071".
    names = {
        row: {documents[row].labels[0], *(key.split(".")[0] for key in documents[row].labels[1:])}
        for row in rows
    }
    counts = Counter(name for found in names.values() for name in found)
    kept = sorted(
        name
        for name, count in counts.items()
        if MIN_LABEL_ROWS <= count <= MAX_LABEL_SHARE * len(rows)
    )
    numbers = {name: number for number, name in enumerate(kept, 1)}

    def item(row: int) -> str:
        word = documents[row].title.partition(", ")[0]
        labels = sorted(numbers[name] for name in names[row] if name in numbers)
        return f"{word}\t{documents[row].text}\t{{{','.join(map(str, labels))}}}"

    SAMPLE.mkdir(exist_ok=True)
    write("labels", (f"{number}\t{name}" for name, number in numbers.items()))
    write("items", map(item, rows))
    # Digits hold no repeats worth finding, and they pack tighter if zlib does not look.
    write("vectors", digits(vectors[rows]), zlib.Z_HUFFMAN_ONLY)
    write("questions", map("\t".join, zip(QUESTIONS, digits(embed(QUESTIONS)), strict=True)))
    (SAMPLE / "LICENSE").write_text(wordnet_licence())

    size = sum(path.stat().st_size for path in SAMPLE.iterdir())
    print(f"{len(rows):,} rows, {len(kept):,} labels, {size:,} bytes")
    if size > MAX_BYTES:
        raise SystemExit(f"the sample must not exceed {MAX_BYTES:,} bytes")


if __name__ == "__main__":
    main()
