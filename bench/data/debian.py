"""Debian's package descriptions, labelled with their debtags and archive section."""

import os
import re
from pathlib import Path

from bench.cache import cache_path, replacing
from bench.data.corpus import Document, run_apt
from bench.errors import BenchError


def parse_packages(text: str) -> list[Document]:
    """Read a Packages file. Only the one-line description is in it."""
    documents = {}
    for stanza in text.split("\n\n"):
        fields = dict(re.findall(r"^([\w-]+): (.*(?:\n .*)*)", stanza, re.MULTILINE))
        if not {"Package", "Description", "Section"} <= fields.keys():
            continue
        name, synopsis = fields["Package"], fields["Description"].partition("\n")[0]
        tags = fields.get("Tag", "").replace(",", " ").split()
        labels = (f"section::{fields['Section']}", *tags)
        documents[name] = Document(name, f"{name}: {synopsis}", labels)
    return [documents[name] for name in sorted(documents)]


def load_debian() -> list[Document]:
    """Return the packages that apt knew on the first run, or those in $DEBIAN_PACKAGES."""
    chosen = os.environ.get("DEBIAN_PACKAGES")
    path = Path(chosen) if chosen else cache_path("sources", "Packages")
    otherwise = "run `apt-get update` on Debian, or set DEBIAN_PACKAGES to a Packages file"
    if chosen or path.exists():
        text = path.read_text(encoding="utf-8-sig")
    else:
        text = run_apt(["apt-cache", "dumpavail"], otherwise)
    if "\nTag: " not in text:
        raise BenchError(f"the package list has no debtags; {otherwise}")
    if not path.exists():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return parse_packages(text)
