"""`toolgate serve`, and a PostgreSQL server for it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from . import client, envoy, tools
from .catalog import Json
from .process import Command, Process, free_port, run

PERMIT_ALL = "permit (principal, action, resource);"
OPERATOR_TOKEN = "an-operator-token-for-tests-0123456789"


def write_deployment(directory: Path, catalog: list[Json], policy: str = PERMIT_ALL) -> Path:
    """Writes the `catalog.json` and `policies/` that a `Service` in this directory reads."""
    (directory / "policies").mkdir(parents=True, exist_ok=True)
    (directory / "policies/rules.cedar").write_text(policy)
    (directory / "catalog.json").write_text(json.dumps(catalog, indent=2))
    return directory


class Service(Process):
    """Runs in `directory`, and so reads a `toolgate.yaml` there. Give `port` to restart one."""

    def __init__(
        self,
        directory: Path,
        *arguments: str | Path,
        state: str = "state.db",
        port: int | None = None,
        wrapper: Command = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.port = port or free_port()
        self.admin_port = free_port()
        files = ["--catalog", "catalog.json", "--policies", "policies", "--state", state]
        listen = ["--listen", f"127.0.0.1:{self.port}"]
        admin = ["--admin-listen", f"127.0.0.1:{self.admin_port}"]
        super().__init__(
            [*wrapper, tools.TOOLGATE, "serve", *files, *listen, *admin, *arguments],
            cwd=directory,
            env={"TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN, **(env or {})},
        )
        self.wait_for_port(self.port).wait_for_port(self.admin_port)

    def cluster(self, name: str = "toolgate") -> Json:
        return envoy.cluster(name, self.port, http2=True)

    def admin(self, method: str, path: str, body: object = b"") -> client.Stream:
        headers = {"authorization": f"Bearer {OPERATOR_TOKEN}"}
        return client.post(self.admin_port, body, headers, method=method, path=path)

    def get(self, path: str, **query: object) -> Any:
        """The JSON of an admin route that must succeed."""
        answer = self.admin("GET", f"{path}?{urlencode(query)}")
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer}")
        return answer.json

    def entries(self, **query: object) -> list[Json]:
        """The audit entries that match, oldest first."""
        found = self.get("/audit/entries", after=0, limit=10_000, **query)["entries"]
        return [each["entry"] for each in found]

    def metrics(self) -> dict[str, float]:
        """Samples by name and labels, without the prefix `toolgate_`."""
        lines = client.get(self.admin_port, "/metrics").body.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name.removeprefix("toolgate_"): float(value) for name, _, value in samples}

    @property
    def ready(self) -> bool:
        return client.get(self.admin_port, "/readyz").read().status == 200

    @property
    def command_env(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{self.admin_port}"
        return {"TOOLGATE_ADMIN_URL": url, "TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN}

    def command(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Runs `toolgate` against this service's admin port."""
        return run([tools.TOOLGATE, *arguments], env=self.command_env)


class Postgres(Process):
    """A new database server. `settings` are as in postgresql.conf.

    `files` are put in its data directory, where it may read them.
    """

    def __init__(
        self, wrapper: Command = (), files: Mapping[str, str] | None = None, **settings: str
    ) -> None:
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="toolgate-postgres-"))
        # PostgreSQL refuses to run as root. A change of user clears the parent-death signal.
        user: Command = []
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")
            user = ["setpriv", "--reuid", "nobody", "--pdeathsig", "KILL"]
        initdb: Command = [*user, tools.postgres_program("initdb"), "--pgdata", self.directory]
        options = ["--username", "toolgate", "--auth", "trust", "--encoding", "UTF8", "--no-sync"]
        run([*initdb, *options, "--no-locale"], cwd=self.directory).check_returncode()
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
        self.wait_for_log("ready to accept connections")

    def url(self, database: str = "postgres") -> str:
        return f"postgres://toolgate@127.0.0.1:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres") -> str:
        done = run([tools.postgres_program("psql"), self.url(database), "-XAtc", statement])
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def new_database(self, name: str) -> str:
        self.sql(f'create database "{name}"')
        return self.url(name)

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGINT)
        shutil.rmtree(self.directory)
