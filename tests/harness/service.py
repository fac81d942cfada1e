"""`toolgate serve`."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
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
        admin_port: int | None = None,
        program: Path = tools.TOOLGATE,
        wait: bool = True,
        wrapper: Command = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.directory = directory
        self.port = port or free_port()
        self.admin_port = admin_port or free_port()
        files = ["--catalog", "catalog.json", "--policies", "policies", "--state", state]
        listen = ["--listen", f"127.0.0.1:{self.port}"]
        admin = ["--admin-listen", f"127.0.0.1:{self.admin_port}"]
        super().__init__(
            [*wrapper, program, "serve", *files, *listen, *admin, *arguments],
            cwd=directory,
            env={"TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN, **(env or {})},
        )
        if wait:
            self.wait_for_ports()

    def wait_for_ports(self) -> Self:
        return self.wait_for_port(self.port).wait_for_port(self.admin_port)

    def cluster(self, name: str = "toolgate") -> Json:
        return envoy.cluster(name, self.port, http2=True)

    def admin(
        self, method: str, path: str, body: object = b"", token: str = OPERATOR_TOKEN
    ) -> client.Stream:
        headers = {"authorization": f"Bearer {token}"}
        return client.post(self.admin_port, body, headers, method=method, path=path)

    def get(self, path: str, **query: object) -> Any:
        """The JSON of an admin route that must succeed."""
        answer = self.admin("GET", f"{path}?{urlencode(query)}")
        if answer.status != 200:
            raise RuntimeError(f"{path}: {answer}")
        return answer.json

    def entries(self, **query: object) -> list[Json]:
        """The audit entries that match, oldest first."""
        entries: list[Json] = []
        after = 0
        while (page := self.get("/audit/entries", after=after, limit=10_000, **query))["entries"]:
            entries += [each["entry"] for each in page["entries"]]
            after = page["next"]
        return entries

    def own_entries(self, *entry_types: str) -> list[Json]:
        """Those of these types that belong to no caller."""
        return [it for it in self.entries(caller="(toolgate)") if it["entry_type"] in entry_types]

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

    def command(
        self, *arguments: str | Path, token: str = OPERATOR_TOKEN
    ) -> subprocess.CompletedProcess[str]:
        """Runs `toolgate` against this service's admin port."""
        env = self.command_env | {"TOOLGATE_OPERATOR_TOKEN": token}
        return run([tools.TOOLGATE, *arguments], env=env)
