"""The extension as a whole: its version, its needs, and its comments."""

import json
from pathlib import Path

import psycopg
import pytest

from cluster import Connection
from vectors import value

ROOT = Path(__file__).parents[2]
META = json.loads((ROOT / "META.json").read_text())


def test_all_follow_the_control_file_s_version(conn: Connection) -> None:
    version = value(conn, "SELECT extversion FROM pg_extension WHERE extname = 'fannroute'")
    assert META["version"] == META["provides"]["fannroute"]["version"] == version
    assert (ROOT / META["provides"]["fannroute"]["file"]).exists()
    assert f"\n## {version}" in (ROOT / "CHANGELOG.md").read_text()
    if conn.info.server_version >= 180_000:
        conn.execute("LOAD 'fannroute'")
        loaded = "SELECT version FROM pg_get_loaded_modules() WHERE module_name = 'fannroute'"
        assert value(conn, loaded) == version


def test_each_version_can_be_updated(conn: Connection) -> None:
    stranded = """SELECT source FROM pg_extension_update_paths('fannroute'), pg_extension
                  WHERE extname = 'fannroute' AND target = extversion AND path IS NULL"""
    assert conn.execute(stranded).fetchall() == []
    conn.execute("ALTER EXTENSION fannroute UPDATE")


def test_old_pgvector(conn: Connection) -> None:
    pretend = "UPDATE pg_extension SET extversion = %s WHERE extname = 'vector'"
    conn.execute("DROP EXTENSION fannroute")
    conn.execute(pretend, ["0.7.4"])
    with pytest.raises(psycopg.Error, match=r"needs pgvector 0\.8\.0 or later") as refusal:
        conn.execute("CREATE EXTENSION fannroute")
    assert "ALTER EXTENSION vector UPDATE" in str(refusal.value)

    for version in (META["prereqs"]["runtime"]["requires"]["vector"], "0.10.0", "1.0.0-dev"):
        conn.execute(pretend, [version])
        conn.execute("CREATE EXTENSION fannroute; DROP EXTENSION fannroute")


def test_the_script_calls_no_user_s_function(conn: Connection) -> None:
    conn.execute("DROP EXTENSION fannroute")
    conn.execute("CREATE FUNCTION format(text, text, text) RETURNS text RETURN 'a namesake ran'")
    with conn.transaction():
        before = value(conn, "SHOW search_path")
        conn.execute("CREATE EXTENSION fannroute")
        assert value(conn, "SHOW search_path") == before


def test_every_object_has_a_comment(conn: Connection) -> None:
    """Members, and their triggers. Indexes, rules and row types are parts of their table."""
    objects = """
        WITH members AS (
            SELECT classid, objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
            WHERE extname = 'fannroute' AND deptype = 'e'),
        objects AS (
            SELECT * FROM members WHERE objid NOT IN (
                SELECT unnest(ARRAY[oid, typarray]) FROM pg_type WHERE typrelid <> 0)
            UNION SELECT tableoid, oid FROM pg_trigger WHERE tgrelid IN (SELECT objid FROM members)
            UNION SELECT tableoid, oid FROM pg_extension WHERE extname = 'fannroute')
        SELECT pg_describe_object(classid, objid, 0),
            obj_description(objid, classid::regclass::name)
        FROM objects"""
    comments: dict[str, str | None] = dict(conn.execute(objects).fetchall())
    assert "schema fannroute" in comments
    assert [name for name, comment in comments.items() if not comment] == []
