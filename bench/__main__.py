import argparse
import os
import time
from pathlib import Path

from harness import tools
from harness.process import run

from . import console, controls, footprint, hostile, isolation, listing, search, speed, upkeep
from .chart import chart
from .report import HEADER, Figure
from .rig import Options, Rig

ROWS = {
    row.__name__: row
    for row in (
        speed.small,
        speed.stateful,
        speed.large,
        hostile.hostile,
        listing.listing,
        speed.cedar,
        speed.latency,
        speed.policies,
        speed.tools,
        footprint.loading,
        speed.sizes,
        speed.sessions,
        footprint.module,
        footprint.memory,
        speed.postgres,
        controls.limits,
        controls.detectors,
        isolation.lists,
        isolation.isolation,
        search.search,
        console.console,
        upkeep.migration,
        upkeep.expiry,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option = parser.add_argument
    option("--helpers", type=Path, required=True, help="the directory of the built examples")
    option("--released-module", type=Path, help="the last release's module, as a baseline")
    option("--data", type=Path, help="the directory of the test data, for real tools")
    option("--chart", type=Path, help="where to write a chart of the headline figures, as SVG")
    option("--rows", default=",".join(ROWS), help="which rows to run")
    option("--rounds", type=int, default=15, help="timed runs of each variant")
    option("--seconds", type=float, default=0.4, help="length of a timed run")
    option("--calls", type=int, default=1_000_000, help="calls in the memory row")
    option("--sessions", type=int, default=5000, help="sessions in the smaller store")
    option("--entries", type=int, default=2_000_000, help="entries in the larger store")
    arguments = vars(parser.parse_args())
    names = arguments.pop("rows").split(",")
    chart_file = arguments.pop("chart")
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]!r}; the rows are {', '.join(ROWS)}")

    version = run([tools.ENVOY, "--version"]).stdout.partition("version:")[2].split("/")[1]
    print(f"Envoy {version}; {os.cpu_count()} cores; load average {os.getloadavg()[0]:.2f}")
    started = time.monotonic()
    rows: dict[str, list[Figure]] = {name: [] for name in names}
    for name in names:
        print(f"\n### {name}\n\n{ROWS[name].__doc__}\n\n{HEADER}", flush=True)
        with Rig(Options(**arguments)) as rig:
            for figure in ROWS[name](rig):
                print(figure, flush=True)
                rows[name].append(figure)
    if chart_file:
        chart_file.write_text(chart(rows), encoding="utf-8")
    print(f"\nThe run took {time.monotonic() - started:.0f} s.")


main()
