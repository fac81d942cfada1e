"""PostgreSQL, a standby of it, and PgBouncer in front of it."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import tools
from .process import Command, Process, free_port, run


def _own_directory() -> tuple[Path, Command]:
    """A directory, and a wrapper that runs a server as its owner. Neither server runs as root."""
    directory = Path(tempfile.mkdtemp(prefix="toolgate-postgres-"))
    if os.geteuid() != 0:
        return directory, []
    shutil.chown(directory, "nobody")
    # A change of user clears the parent-death signal.
    return directory, ["setpriv", "--reuid", "nobody", "--pdeathsig", "KILL"]


class Postgres(Process):
    """A new database server, or a standby of `primary`. `settings` are as in postgresql.conf.

    `files` are put in its data directory, where it may read them.
    """

    def __init__(
        self,
        wrapper: Command = (),
        files: Mapping[str, str] | None = None,
        primary: "Postgres | None" = None,
        **settings: str,
    ) -> None:
        self.port = free_port()
        self.directory, user = _own_directory()
        create: Command
        if primary:
            options = ["--dbname", primary.url(), "--write-recovery-conf", "--checkpoint=fast"]
            create = [tools.postgres_program("pg_basebackup"), *options]
        else:
            options = ["--username=toolgate", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            create = [tools.postgres_program("initdb"), *options]
        command: Command = [*user, *create, "--no-sync", "--pgdata", self.directory]
        run(command, cwd=self.directory).check_returncode()
        for name, text in (files or {}).items():
            (self.directory / name).write_text(text)
            (self.directory / name).chmod(0o600)
            shutil.chown(self.directory / name, self.directory.stat().st_uid)
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | settings
        flags = [f"--{name}={value}" for name, value in settings.items()]
        server = tools.postgres_program("postgres")
        self._command = [*wrapper, *user, server, "-D", self.directory, "-p", self.port, *flags]
        self.start()

    def start(self) -> None:
        """Starts the server again after `stop`."""
        super().__init__(self._command, cwd=self.directory)
        self.wait_for_log("database system is ready to accept")

    def url(self, database: str = "postgres") -> str:
        return f"postgres://toolgate@127.0.0.1:{self.port}/{database}"

    def psql(self, database: str = "postgres") -> Command:
        return [tools.postgres_program("psql"), self.url(database), "-XAt", "-vON_ERROR_STOP=1"]

    def sql(self, statements: str, database: str = "postgres") -> str:
        done = run([*self.psql(database), "--quiet"], stdin=statements)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    @contextlib.contextmanager
    def holding_lock(self, key: int, database: str) -> Iterator[None]:
        """An advisory lock, in a session of its own."""
        command = [str(word) for word in self.psql(database)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdin and holder.stdout
            holder.stdin.write(f"SELECT 'held' FROM pg_advisory_lock({key});\n".encode())
            holder.stdin.flush()
            assert holder.stdout.readline() == b"held\n"
            yield

    def new_database(self, name: str) -> str:
        self.sql(f'create database "{name}"')
        return self.url(name)

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGINT)
        shutil.rmtree(self.directory)


class PgBouncer(Process):
    """In transaction mode, with fewer server connections than two replicas have."""

    def __init__(self, server: Postgres) -> None:
        self.port = free_port()
        self.directory, user = _own_directory()
        (self.directory / "users").write_text('"toolgate" ""\n')
        settings = [
            "[databases]",
            f"* = host=127.0.0.1 port={server.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = trust",
            "auth_file = users",
            "pool_mode = transaction",
            "default_pool_size = 3",
            "server_round_robin = 1",
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join(settings))
        super().__init__([*user, tools.daemon("pgbouncer"), "pgbouncer.ini"], cwd=self.directory)
        self.wait_for_port(self.port)

    def url(self, database: str) -> str:
        return f"postgres://toolgate@127.0.0.1:{self.port}/{database}"

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.directory)
