"""What passes the official conformance suite directly also passes it through the filter."""

import json
import re

import pytest

from harness import peers, rpc, tools
from harness.process import run

SUITES = ["stable", "alpha"]


@pytest.fixture(scope="session")
def server(fixtures_server):
    return fixtures_server


def run_suite(suite, url, directory):
    """The checks that passed, and the messages of those that did not, by scenario and id."""
    node = [peers.NODE, "--import", tools.PEERS / "glob-sync.mjs"]
    script = tools.NODE_MODULES / f"conformance-{suite}/dist/index.js"
    run([*node, script, "server", "--url", url, "--suite", "all", "-o", directory], timeout=280)
    passed, failed = set(), {}
    for file in directory.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", file.parent.name)[1]
        for check in json.loads(file.read_text()):
            name = f"{scenario}: {check['id']}"
            if check["status"] == "SUCCESS":
                passed.add(name)
            elif check["status"] in ("FAILURE", "WARNING"):
                failed[name] = check.get("errorMessage")
    return passed - failed.keys(), failed


@pytest.fixture(scope="session")
def passed_directly(server, tmp_path_factory):
    return {
        suite: run_suite(suite, server.url, tmp_path_factory.mktemp(suite))[0] for suite in SUITES
    }


@pytest.mark.parametrize(("suite", "at_least"), [("stable", 40), ("alpha", 200)])
def test_the_filter_costs_no_conformance(guard, server, passed_directly, tmp_path, suite, at_least):
    assert len(passed_directly[suite]) >= at_least, "the server's fixtures have stopped working"
    passed, failed = run_suite(suite, guard(server.catalog, port=server.port).url, tmp_path)
    lost = {name: failed.get(name) for name in passed_directly[suite] - passed}
    assert not lost, json.dumps(lost, indent=1)


@pytest.mark.parametrize("name", ["python-2", "typescript-2"])
def test_clients_of_2026_make_round_trips_and_mirror_headers(guard, server, name):
    steps = [
        peers.LIST,
        peers.call("test_input_required_result_multi_round", {"junk": 1}),
        peers.call("test_custom_header", {"region": "süd"}),
        peers.call("greet", {"name": 1}),
        peers.call("purge"),
        peers.call("test_reconnection"),
    ]
    url = guard(server.catalog, port=server.port).url
    listed, rounds, mirrored, mistyped, unknown, structured = peers.run_client(name, url, steps)
    assert len(listed["result"]["tools"]) == len(server.catalog)
    assert "Ada" in rounds["result"]["content"][0]["text"]
    assert mirrored["result"]["content"][0]["text"] == "süd"
    assert rpc.error_code(mistyped) == "SCHEMA_VIOLATION"
    assert rpc.error_code(unknown) == "TOOL_NOT_IN_CATALOG"
    assert structured["result"]["structuredContent"] == {"cents": 42}


def test_a_client_resumes_a_stream_that_a_real_server_closed(guard, server):
    url = guard(server.catalog, port=server.port).url
    [resumed] = peers.run_client("typescript-1", url, [peers.call("test_reconnection")])
    assert resumed["result"]["structuredContent"] == {"cents": 42}
