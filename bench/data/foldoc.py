"""The Free On-line Dictionary of Computing (Denis Howe): definitions, labelled with subjects."""

import gzip
import re

from bench.data.corpus import Document, packaged

WORDS = 32


def load_foldoc() -> list[Document]:
    """Return the start of each dated entry. Its labels are its subjects, year and first links."""
    with gzip.open(packaged("dict-foldoc", "/usr/share/dictd") / "foldoc.dict.dz", "rt") as file:
        entries = re.findall(r"^(\S.*)\n\n((?: .*\n|\n)+)", file.read(), re.MULTILINE)
    documents = []
    for title, body in entries:
        text = " ".join(body.split())
        if dated := re.search(r"\((\d{4})-\d\d-\d\d\)", text):
            subjects = re.match(r"(?:1\. )?<([a-z, ]+)>", text)
            start = " ".join(text[subjects.end() if subjects else 0 :].split()[:WORDS])
            links = re.findall(r"\{([^{}]+)\}", start)[:2]
            labels = (dated[1], *(subjects[1].split(", ") if subjects else ()), *links)
            documents.append(Document(title, f"{title}: {re.sub('[{}]', '', start)}", labels))
    return documents
