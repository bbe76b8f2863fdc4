"""The specimens' files in a given storage format. Run this to store the present format:

test/tools/with-postgres test/tools/with-python test/requirements.txt \\
    python test/server/stored_format.py

Once a format is released, its file must not be made again.
"""

import zipfile
from pathlib import Path

import pages
from specimens import SPECIMENS

LSN_SIZE = 8


def _path(version: int) -> Path:
    return Path(__file__).with_name("formats") / f"{version}.zip"


def read(version: int) -> dict[str, bytes]:
    """The main fork of each table and index."""
    with zipfile.ZipFile(_path(version)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _without_lsns(file: bytes) -> bytes:
    """Another cluster's WAL may not reach as far."""
    image = pages.Image(file)
    for block in range(len(file) // pages.PAGE):
        image.write(block, 0, 0, LSN_SIZE)
    return bytes(image.data)


def main() -> None:
    files: dict[str, bytes] = {}
    with pages.unchecked_server() as cluster, cluster.connect() as conn:
        for specimen in SPECIMENS:
            specimen.fill(conn)
            files |= pages.read_relations(cluster, specimen.table, specimen.index)
    path = _path(pages.Image(files[SPECIMENS[0].index]).read(0, pages.VERSION))
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), _without_lsns(file), zipfile.ZIP_LZMA)
    print(f"wrote {path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
