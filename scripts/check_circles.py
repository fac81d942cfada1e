"""Fails if a crate's production modules import each other in a circle.

usage: check_circles.py [WORKSPACE]

Siblings in the module tree are compared, each with all that lies below it. A circle is a fault at
a crate's top level, and wherever a folder is part of it. The files of one folder may use each
other, and the items of their own mod.rs or lib.rs.
"""

import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rust_modules import Module, read_crate

# For each module, the siblings that it uses, and one place where it does.
Graph = dict[Module, dict[Module, str]]


def main() -> str | None:
    workspace = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    roots = list(crate_roots(workspace))
    if not roots:
        return f"error: {workspace} has no crate"
    count = 0
    for root in roots:
        graph = sibling_graph(read_crate(root), workspace)
        for circle in filter(is_fault, circles(graph)):
            print(describe(circle, graph, workspace))
            count += 1
    if count:
        return f"error: import circles: {count}. Move what both sides need below them."
    print(f"no import circle in {len(roots)} crates")
    return None


def crate_roots(workspace: Path) -> Iterator[Path]:
    manifest = tomllib.loads((workspace / "Cargo.toml").read_text(encoding="utf-8"))
    packages = [workspace]
    for pattern in manifest.get("workspace", {}).get("members", []):
        packages += sorted(workspace.glob(pattern))
    for package in packages:
        yield from filter(Path.exists, [package / "src/lib.rs", package / "src/main.rs"])


def sibling_graph(crate: Module, workspace: Path) -> Graph:
    graph: Graph = defaultdict(dict)
    for user in crate.walk():
        for used, mention in user.uses():
            # Where the two lineages part. If one holds the other, they never do.
            for ours, theirs in zip(user.lineage, used.lineage, strict=False):
                if ours is not theirs:
                    place = f"{user.file.relative_to(workspace)}:{mention.line}"
                    graph[ours].setdefault(theirs, f"{place} {'::'.join(mention.segments)}")
                    break
    return dict(graph)


def circles(graph: Graph) -> Iterator[list[Module]]:
    """Each largest set of modules that all reach each other."""
    reach = {module: reachable(graph, module) for module in graph}
    for module in graph:
        circle = [other for other in graph if other in reach[module] and module in reach[other]]
        if circle and circle[0] is module:
            yield circle


def reachable(graph: Graph, start: Module) -> set[Module]:
    found: set[Module] = set()
    waiting = [start]
    while waiting:
        new = graph.get(waiting.pop(), {}).keys() - found
        found |= new
        waiting += new
    return found


def is_fault(circle: list[Module]) -> bool:
    at_top_level = len(circle[0].lineage) == 2
    return at_top_level or any(module.is_folder for module in circle)


def describe(circle: list[Module], graph: Graph, workspace: Path) -> str:
    directory = circle[0].directory.parent.relative_to(workspace)
    names = sorted(module.name for module in circle)
    lines = [f"{directory}: a circle of {', '.join(names)}"]
    for user in circle:
        for used, place in graph[user].items():
            if used in circle:
                lines.append(f"  {user.name} -> {used.name}: {place}")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
