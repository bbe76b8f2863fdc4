"""WordNet 3.0 (Princeton University): glosses, labelled with their hypernyms and category."""

import os
from functools import cache
from pathlib import Path

from bench.data.corpus import Document, packaged
from bench.errors import BenchError

PARTS_OF_SPEECH = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
HYPERNYM_POINTERS = ("@", "@i")

# The lexicographer files, by number; see lexnames(5WN).
_NOUNS = (
    "Tops act animal artifact attribute body cognition communication event feeling food group "
    "location motive object person phenomenon plant possession process quantity relation shape "
    "state substance time"
)
_VERBS = (
    "body change cognition communication competition consumption contact creation emotion motion "
    "perception possession social stative weather"
)
CATEGORIES = (
    "adj.all",
    "adj.pert",
    "adv.all",
    *(f"noun.{name}" for name in _NOUNS.split()),
    *(f"verb.{name}" for name in _VERBS.split()),
    "adj.ppl",
)


def dictionary_directory() -> Path:
    """Find WordNet's data files, fetching Debian's package if none are installed."""
    if chosen := os.environ.get("WNSEARCHDIR"):
        if not Path(chosen, "data.noun").exists():
            raise BenchError(f"WNSEARCHDIR: {chosen} has no data.noun")
        return Path(chosen)
    installed = Path("/usr/share/wordnet")
    if (installed / "data.noun").exists():
        return installed
    otherwise = "set WNSEARCHDIR to the dict directory of WordNet 3.0"
    return packaged("wordnet-base", str(installed), otherwise)


def load_wordnet() -> list[Document]:
    """Return every synset.

    The first label is its category ("noun.animal"). The rest are all its ancestors, each named
    by first word, part of speech and file offset ("dog.n.02084071").
    """
    directory = dictionary_directory()
    synsets: dict[str, tuple[list[str], str, str]] = {}
    parents: dict[str, list[str]] = {}
    for letter, part in PARTS_OF_SPEECH.items():
        for line in (directory / f"data.{part}").read_text(encoding="utf-8").splitlines():
            if line.startswith(" "):  # the licence
                continue
            head, _, gloss = line.partition("|")
            fields = head.split()
            words_end = 4 + 2 * int(fields[3], 16)
            words = [word.partition("(")[0] for word in fields[4:words_end:2]]
            key = f"{letter}.{fields[0]}"
            synsets[key] = (words, gloss.strip(), CATEGORIES[int(fields[1])])
            pointers = range(words_end + 1, words_end + 1 + 4 * int(fields[words_end]), 4)
            parents[key] = [
                f"{fields[at + 2]}.{fields[at + 1]}"
                for at in pointers
                if fields[at] in HYPERNYM_POINTERS
            ]

    @cache
    def lineage(start: str) -> list[str]:
        # Not recursive, since the verbs' hypernyms contain a cycle.
        found = [start]
        for key in found:
            found.extend(parent for parent in parents[key] if parent not in found)
        return [f"{synsets[key][0][0]}.{key}" for key in found]

    def document(key: str) -> Document:
        words, gloss, category = synsets[key]
        ancestors = dict.fromkeys(name for parent in parents[key] for name in lineage(parent))
        return Document(", ".join(words).replace("_", " "), gloss, (category, *ancestors))

    return [document(key) for key in synsets]
