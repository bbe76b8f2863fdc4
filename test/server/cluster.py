"""A throw-away PostgreSQL cluster, for the tests and the benchmark.

It runs the programs on PATH (see test/tools/with-postgres) and listens only on
a Unix socket, in a directory closed to other users.

    with Cluster({"shared_buffers": "1GB"}) as cluster, cluster.connect() as conn:
        conn.execute("CREATE EXTENSION fannroute CASCADE")
"""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import psycopg
from psycopg.rows import TupleRow

Connection = psycopg.Connection[TupleRow]
Settings = Mapping[str, str | int | float | bool]

PORT = 5432
SUPERUSER = "postgres"


def wait_until(condition: Callable[[], object], what: str, timeout: float = 60) -> None:
    """Poll until the condition is true; `what` completes "waiting for"."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {timeout} s")
        time.sleep(0.02)


def _server_account() -> pwd.struct_passwd | None:
    """Who runs the server in our place, since PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    return pwd.getpwnam(os.environ.get("FANNROUTE_SERVER_USER", "nobody"))


def _environment_without_libpq() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def _children(pid: int) -> list[int]:
    children = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                children.append(int(stat.parent.name))
    return children


def _has_exited(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


class Cluster:
    """A data directory and its server. As a context manager: start, then destroy."""

    def __init__(self, settings: Settings | None = None, *, primary: "Cluster | None" = None):
        """Run initdb, or with `primary`, copy that cluster to be its streaming standby."""
        parent = os.environ.get("FANNROUTE_TMPDIR", "/tmp")
        self.directory = Path(tempfile.mkdtemp(prefix="fannroute-", dir=parent))
        self.data = self.directory / "data"
        self._log = self.directory / "log"
        self._account = _server_account()
        self._postmaster: subprocess.Popen[str] | None = None
        try:
            self._log.touch()
            if self._account:
                os.chown(self.directory, self._account.pw_uid, self._account.pw_gid)
            if primary:
                self._copy(primary)
            else:
                self._initdb()
            socket = {"listen_addresses": "", "unix_socket_directories": str(self.directory)}
            self.configure({**socket, "port": PORT, **(settings or {})})
        except BaseException:
            self.destroy()
            raise

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.destroy()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    @property
    def running(self) -> bool:
        return self._postmaster is not None and self._postmaster.poll() is None

    @property
    def pid(self) -> int:
        """The postmaster's process id."""
        if self._postmaster is None or not self.running:
            raise RuntimeError(f"the server is not running:\n{self.log()}")
        return self._postmaster.pid

    def conninfo(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return psycopg.conninfo.make_conninfo(
            host=str(self.directory), port=PORT, dbname=dbname, user=user
        )

    def connect(
        self, dbname: str = "postgres", user: str = SUPERUSER, **options: Any
    ) -> Connection:
        """Open a connection, by default in autocommit mode; options go to psycopg."""
        # An empty hostaddr keeps PGHOSTADDR from sending us to another server.
        defaults: dict[str, Any] = {"autocommit": True, "hostaddr": ""}
        return psycopg.connect(self.conninfo(dbname, user), **(defaults | options))

    def log(self) -> str:
        """Everything the server has logged, across restarts."""
        return self._log.read_text(errors="replace")

    def configure(self, settings: Settings) -> None:
        """Change postgresql.conf, and tell a running server to read it again."""
        with (self.data / "postgresql.conf").open("a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")
        if self.running:
            os.kill(self.pid, signal.SIGHUP)

    def run(self, *command: str | Path) -> str:
        """Run a program such as pg_dump against this cluster; return its output."""
        process = self._spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        if process.returncode != 0:
            raise RuntimeError(f"{command[0]} failed:\n{errors}")
        return output

    def start(self) -> None:
        """Start the server and wait until it accepts connections."""
        if self.running:
            raise RuntimeError("the server is already running")
        # Our own child, not pg_ctl's: a killed postmaster that nobody has
        # reaped would keep the next one from starting.
        with self._log.open("a") as log:
            self._postmaster = self._spawn("postgres", "-D", self.data, stdout=log, stderr=log)
        wait_until(self._accepts_connections, "the server to start", timeout=300)

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        if self._postmaster is not None:
            self._postmaster.send_signal(signal.SIGINT if mode == "fast" else signal.SIGQUIT)
            self._postmaster.wait()
            self._postmaster = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def crash(self, *, kill: bool = False) -> None:
        """Stop with no checkpoint, so that start() must recover; by SIGKILL if `kill`."""
        if kill:
            # Frozen, the postmaster can neither fork nor react to the deaths.
            os.kill(self.pid, signal.SIGSTOP)
            processes = [*_children(self.pid), self.pid]
            for pid in processes:
                os.kill(pid, signal.SIGKILL)
            wait_until(lambda: all(map(_has_exited, processes)), "the server to die")
        self.stop("immediate")

    def standby(self, settings: Settings | None = None) -> "Cluster":
        """Make a streaming standby of this cluster, not yet started."""
        return Cluster(settings, primary=self)

    def catch_up(self, primary: "Cluster") -> None:
        """Wait until this standby has replayed all that the primary has written."""
        with primary.connect() as source, self.connect() as conn:
            # The message flushes the WAL before it, and only flushed WAL is sent.
            mark = "SELECT pg_logical_emit_message(false, 'catch_up', '', flush => true)"
            lsn = source.execute(mark).fetchone()
            replayed = "SELECT 1 WHERE pg_last_wal_replay_lsn() >= %s::pg_lsn"
            wait_until(lambda: conn.execute(replayed, lsn).fetchone(), "the standby to catch up")

    def promote(self) -> None:
        self.run("pg_ctl", "promote", "--wait", "--pgdata", self.data)

    def destroy(self) -> None:
        """Stop the server and delete its files."""
        self.stop("immediate")
        shutil.rmtree(self.directory, ignore_errors=True)

    def _initdb(self) -> None:
        options = ["--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self.run("initdb", "--pgdata", self.data, "--username", SUPERUSER, *options)

    def _copy(self, primary: "Cluster") -> None:
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        self.run("pg_basebackup", "--pgdata", self.data, "--host", primary.directory, *options)

    def _accepts_connections(self) -> bool:
        if not self.running:
            raise RuntimeError(f"the server did not start:\n{self.log()}")
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def _spawn(self, *command: str | Path, **streams: Any) -> subprocess.Popen[str]:
        libpq = {"PGHOST": str(self.directory), "PGPORT": str(PORT), "PGUSER": SUPERUSER}
        account = self._account
        return subprocess.Popen(
            command,
            cwd=self.directory,
            env=_environment_without_libpq() | libpq,
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
            stdin=subprocess.DEVNULL,
            text=True,
            **streams,
        )
