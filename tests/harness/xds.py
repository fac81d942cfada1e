"""An Envoy whose listeners come and go through file-based xDS, on a VM that is compiled once."""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import envoy, tools
from .catalog import Json, entry, plugin_config, tool
from .envoy import Envoy, Listener
from .process import free_port

_TYPES = {"cds": "envoy.config.cluster.v3.Cluster", "lds": "envoy.config.listener.v3.Listener"}
_STATS = {"cds": "cluster_manager.cds.update_", "lds": "listener_manager.lds.update_"}


class DynamicEnvoy(Envoy):
    def __init__(
        self, binary: Path = tools.ENVOY, clusters: Iterable[Json] = (), **options: Any
    ) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="toolgate-xds-"))
        self._resources: dict[str, dict[str, Json]] = {kind: {} for kind in _TYPES}
        keeps_the_vm = Listener(plugin_config([entry(tool("idle"))]), free_port())
        sources = {
            f"{kind}_config": {"path_config_source": {"path": str(self._write(kind))}}
            for kind in _TYPES
        }
        config = envoy.bootstrap([keeps_the_vm], clusters)
        node = {"id": "tests", "cluster": "tests"}
        super().__init__({**config, "node": node, "dynamic_resources": sources}, binary, **options)

    def add_cluster(self, cluster: Json) -> None:
        if not self._update("cds", cluster):
            raise RuntimeError(f"Envoy rejected a cluster:\n{self.log[-2000:]}")

    def offer(self, listener: Listener) -> bool:
        """Adds a listener, or replaces the one on its port. False if Envoy rejects it."""
        self.add_cluster(listener.cluster())
        if not self._update("lds", listener.config()):
            return False
        warming = "listener_manager.total_listeners_warming"
        self.wait_for(lambda: not self.stat(warming), "the listener was warm")
        self.wait_for_port(listener.port)
        return True

    def add(self, listener: Listener) -> None:
        if not self.offer(listener):
            raise RuntimeError(f"Envoy rejected a listener:\n{self.log[-2000:]}")

    def _update(self, kind: str, resource: Json) -> bool:
        def count(*outcomes: str) -> int:
            stats = self.stats(_STATS[kind])
            return sum(stats.get(_STATS[kind] + outcome, 0) for outcome in outcomes)

        accepted, settled = count("success"), count("success", "rejected", "failure")
        before = self._resources[kind]
        self._resources[kind] = before | {resource["name"]: resource}
        self._write(kind)
        self.wait_for(lambda: count("success", "rejected", "failure") > settled, "an update")
        if count("success") == accepted:
            self._resources[kind] = before
            return False
        return True

    def _write(self, kind: str) -> Path:
        resources = [envoy.typed(_TYPES[kind]) | each for each in self._resources[kind].values()]
        draft = self._directory / "draft"
        draft.write_text(json.dumps({"resources": resources}))
        return draft.rename(self._directory / f"{kind}.json")  # Envoy watches for a move.

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._directory)
