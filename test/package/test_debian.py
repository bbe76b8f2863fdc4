"""The manual's way to install on Debian, in a new Debian 13 with Debian's own packages."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from sources import JOBS, ROOT, fetch, refused, run, unzip

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("debootstrap"), reason="needs root and debootstrap"
)

MANUAL = (ROOT / "docs/installing.md").read_text()
PACKAGES = re.findall(r"apt-get install (.*)", MANUAL)[0].split()
CROARING = re.findall(r"CRoaring/releases/download/v([\d.]+)/", MANUAL)[0]
LIBRARY = "/usr/lib/postgresql/17/lib/fannroute.so"

# As the user postgres, with no TCP, and with nothing left of the build.
INSTALLCHECK = """
make -s clean
rm -r croaring
chown -R postgres .
runuser -u postgres -- /usr/lib/postgresql/17/bin/initdb --no-sync data >/dev/null
runuser -u postgres -- /usr/lib/postgresql/17/bin/pg_ctl start -D data -l log -o "-F -h '' -k $PWD"
PGHOST=$PWD runuser -u postgres -- make installcheck ||
    { find -name regression.diffs | xargs cat; exit 1; }
"""


class Debian:
    """A shell in the unpacked zip. Whatever it starts ends with it."""

    def __init__(self, root: Path, source: Path):
        self.source = source
        self._enter = (
            *("unshare", "--pid", "--net", "--ipc", "--kill-child", "--mount-proc"),
            *(f"--root={root}", f"--wd=/{source.relative_to(root)}"),
            *("env", "-i", "PATH=/usr/sbin:/usr/bin"),
            *(f"{name}={value}" for name, value in os.environ.items() if name == "OPTFLAGS"),
            *("sh", "-ec"),
        )

    def run(self, commands: str) -> str:
        return run(*self._enter, commands)

    def refused(self, commands: str) -> str:
        return refused(*self._enter, commands, cwd=ROOT)


@pytest.fixture
def debian() -> Iterator[Debian]:
    root = fetch("debian", *PACKAGES, "gcc-12", "libroaring-dev")
    with tempfile.TemporaryDirectory(dir=root / "tmp") as scratch:
        Path(scratch).chmod(0o755)
        yield Debian(root, unzip(Path(scratch)))


def test_its_croaring_is_too_old(debian: Debian) -> None:
    assert "older than version 4. Put roaring.c and" in debian.refused("make")


def test_no_croaring(debian: Debian) -> None:
    message = debian.refused("mount -t tmpfs none /usr/include/roaring; make")
    assert "CRoaring is missing" in message


# gcc 12 is Debian 12's compiler.
@pytest.mark.parametrize(("compiler", "croaring"), [("gcc", CROARING), ("gcc-12", "4.1.1")])
def test_install(debian: Debian, compiler: str, croaring: str) -> None:
    shutil.copytree(fetch("croaring", croaring), debian.source / "croaring")
    assert "warning" not in debian.run(f"make -s {JOBS} CC={compiler}")
    try:
        debian.run("make install")
        assert "roaring" not in debian.run(f"ldd {LIBRARY}; nm --dynamic {LIBRARY}")
        debian.run(INSTALLCHECK)
    finally:
        debian.run("make uninstall")
    assert debian.run("find /usr -name 'fannroute*'") == ""
