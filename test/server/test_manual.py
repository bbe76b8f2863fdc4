"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
from pathlib import Path

import psycopg
import pytest

from cluster import Cluster, Connection, wait_until
from vectors import ENGINES, Search, create, scanning, value

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("bench/**/*.md")])
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# The extension's functions and relations, but for those that it calls internal.
PUBLIC = """SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
            JOIN pg_description d ON (d.classoid, d.objoid, d.objsubid) = (classid, objid, 0)
            WHERE extname = 'fannroute' AND deptype = 'e' AND NOT description ^@ 'internal:'"""


def page_name(page: Path) -> str:
    return str(page.relative_to(ROOT))


def examples(page: Path) -> str:
    return "".join(code for language, code in BLOCK.findall(page.read_text()) if language == "sql")


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def reference(heading: str) -> dict[str, list[str]]:
    """For each name in the first column of a section's tables, the other cells of its row."""
    section = prose(ROOT / "docs/reference.md").partition(f"\n## {heading}\n")[2]
    rows = re.findall(r"^\| (`.*) \|$", section.partition("\n## ")[0], re.MULTILINE)
    cells = [[cell.strip() for cell in f"{row} ".split("|")] for row in rows]
    return {name: rest for first, *rest in cells for name in re.findall(r"`([\w.]+)", first)}


def names(conn: Connection, query: str) -> set[str]:
    return {name for (name,) in conn.execute(query)}


def refusal(conn: Connection, option: str) -> psycopg.errors.Diagnostic | None:
    try:
        conn.execute(f'ALTER INDEX probe SET ("{option}" = -1)')
    except psycopg.Error as error:
        return error.diag
    return None


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=page_name)
def test_examples(cluster: Cluster, page: Path) -> None:
    script = cluster.directory / "examples.sql"
    script.write_text(examples(page))
    script.chmod(0o644)
    # A page that creates the extension itself gets a database without it.
    database = "template1" if "CREATE EXTENSION fannroute" in examples(page) else "postgres"
    options = ("-X", "--set=ON_ERROR_STOP=1", "--echo-errors")
    output = cluster.run("psql", *options, "--file", script, database)

    if page.name == "getting-started.md":
        before, after = map(int, re.findall(r"count *\n-+\n *(\d+)", output))
        assert before < after == 10
        assert "Custom Scan (FannRoute)" in output


def test_open_sessions_follow_the_switch(cluster: Cluster) -> None:
    """As getting-started.md says, of a session that began before the library was loaded."""
    with cluster.connect() as admin, cluster.connect() as client:

        def switch(enable: str) -> None:
            admin.execute(f"ALTER SYSTEM SET fannroute.enable = {enable}")
            admin.execute("SELECT pg_reload_conf()")
            setting = "SELECT current_setting('fannroute.enable', true)"
            wait_until(lambda: value(client, setting) == enable, "the session to follow")

        def search(routed: bool) -> None:
            with scanning(client, routed):
                client.execute("EXECUTE nearest")

        create(admin, 2000)
        admin.execute("CREATE INDEX ON items USING hnsw (v vector_l2_ops)")
        client.execute(f"PREPARE nearest AS {Search('cluster < 10').sql}")
        search(routed=False)
        switch("off")
        admin.execute("CREATE INDEX CONCURRENTLY ON items USING fannroute (v, cluster)")
        search(routed=False)
        switch("on")
        search(routed=True)
        switch("off")
        search(routed=False)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links(page: Path) -> None:
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_design_names_files_that_exist() -> None:
    paths = re.findall(r"`((?:\w+/)+[\w.]*)`", prose(ROOT / "docs/design.md"))
    missing = [
        path for path in paths if not any((top / path).exists() for top in (ROOT, ROOT / "src"))
    ]
    assert paths
    assert missing == []


def test_reference_settings(conn: Connection) -> None:
    conn.execute("LOAD 'fannroute'")
    defaults = conn.execute("SELECT name, boot_val FROM pg_settings WHERE name ^@ 'fannroute.'")
    listed = {name: cells[0].strip("`") for name, cells in reference("Settings").items()}
    assert listed == dict(defaults.fetchall())


def test_reference_index_options(conn: Connection) -> None:
    """No catalog lists index options, so try every word that the source quotes."""
    source = "".join(path.read_text() for path in ROOT.glob("src/*/*.[ch]"))
    words = set(re.findall(r'"([a-z][a-z0-9_]*)"', source))
    listed = reference("Index options")
    conn.execute("CREATE TABLE items (v vector(2))")
    conn.execute("CREATE INDEX probe ON items USING fannroute (v)")

    existing = set()
    for option in {*listed, *words, *(f"{engine}_{word}" for engine in ENGINES for word in words)}:
        error = refusal(conn, option)
        if error and error.message_primary == f'unrecognized parameter "{option}"':
            continue
        existing.add(option)
        bounds = re.findall(r'between "(\d+)" and "(\d+)"', str(error and error.message_detail))
        if bounds and option in listed:
            assert "{:,} to {:,}".format(*map(int, bounds[0])) in listed[option], option
    assert set(listed) == existing


def test_reference_functions(conn: Connection) -> None:
    functions = f"""SELECT oid::regproc::text FROM pg_proc
                    WHERE oid IN ({PUBLIC}) AND prorettype <> 'index_am_handler'::regtype"""
    assert set(reference("Functions")) == names(conn, functions)


def test_reference_views(conn: Connection) -> None:
    views = names(conn, f"SELECT oid::regclass::text FROM pg_class WHERE oid IN ({PUBLIC})")
    sections = re.findall(r"^## (fannroute\..*)", prose(ROOT / "docs/reference.md"), re.MULTILINE)
    assert set(sections) == views
    for view in views:
        columns = f"SELECT attname FROM pg_attribute WHERE attrelid = '{view}'::regclass"
        assert set(reference(view)) == names(conn, f"{columns} AND attnum > 0"), view


def test_engines_page(conn: Connection) -> None:
    methods = names(conn, "SELECT substr(amname, 6) FROM pg_am WHERE amname ^@ 'fann_'")
    section = prose(ROOT / "docs/engines.md").partition("\n## Methods\n")[2].partition("\n## ")[0]
    assert set(re.findall(r"^\| `(\w+)`", section, re.MULTILINE)) == methods == set(ENGINES)
