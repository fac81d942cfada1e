"""The row on a long list of real tools. The first line of the docstring is the row's title."""

import itertools
import json
from pathlib import Path

from harness import rpc, tools
from harness.catalog import Json, entry, plugin_config

from .rig import Rig, Variant
from .speed import Figures, cpu_against

TOOLS = 500
PATH = "/list/real"


def real_tools(data: Path) -> list[Json]:
    """The public servers' tools, repeated under new names, with only what a catalog pins."""
    files = sorted((data / "tools").glob("*.json"))
    every = [listed for file in files for listed in json.loads(file.read_text())["tools"]]
    chosen = itertools.islice(itertools.cycle(every), TOOLS)
    return [each | {"name": f"{each['name'].lower()}_{n}"} for n, each in enumerate(chosen)]


def listing(rig: Rig) -> Figures:
    """A `tools/list` of 500 real tools, catalog only: Envoy's CPU time for each list"""
    if not (rig.options.data and rig.options.released_module):
        print("NOT RUN: this row needs --data and --released-module")
        return
    listed = real_tools(rig.options.data)
    rig.replies[PATH] = rpc.encode(rpc.result({"tools": listed}))
    plugin = plugin_config([entry(each) for each in listed])
    request = rpc.encode(rpc.request("tools/list"))
    order = "name title description inputSchema outputSchema annotations icons execution _meta"
    shown = [{key: each[key] for key in order.split() if key in each} for each in listed]
    # The list has the catalog's spelling, which is all ASCII.
    expected = json.dumps(rpc.result({"tools": shown}), separators=(",", ":")).encode()

    def variant(name: str, module: Path) -> Variant:
        listener = rig.listen(plugin, buffer=True, module=module)
        return Variant(name, listener, [rig.proxy], request, PATH, expected=expected)

    bare = Variant("bare Envoy", rig.listen(None), [rig.proxy], request, PATH)
    released = variant("last release", rig.options.released_module)
    yield from cpu_against(rig, released, (bare, None), (variant("Toolgate", tools.WASM), 0.5))
