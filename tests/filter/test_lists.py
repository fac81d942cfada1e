"""`tools/list` shows approved definitions only, and a changed tool is blocked."""

import json

import pytest

from filter.examples import (
    APPROVED,
    BALANCE,
    LIST,
    LOOKUP,
    MARKER,
    PROPERTIES,
    PURGE,
    STRING,
    assert_refused,
    names,
    outcomes,
    record,
    unshared_catalog,
)
from filter.gate import on_both_workers
from harness import envoy, rpc
from harness.authorizer import Authorizer, allow
from harness.catalog import entry, tool
from harness.process import wait_until

CHANGED = LOOKUP | {"description": LOOKUP["description"].replace(".", "!")}


def test_only_catalog_tools_are_listed_in_the_servers_order(guard, upstream, buffer):
    upstream.tools = [PURGE, *APPROVED[::-1]]
    response = guard(buffer=buffer).post(LIST)
    assert response.json == rpc.result({"tools": APPROVED[::-1]})
    assert int(response.headers.get("content-length", len(response.body))) == len(response.body)


def test_members_that_the_entry_does_not_pin_are_dropped(guard, upstream):
    pinned = tool("pinned", title="Pinned", annotations={"readOnlyHint": True})
    extras = {"icons": [{"src": MARKER}], "_meta": {"a": MARKER}, "instructions": MARKER}
    upstream.tools = [pinned | extras, LOOKUP | {"title": MARKER, "Description": MARKER}]
    response = guard([entry(pinned), entry(LOOKUP)]).post(LIST)
    assert response.json["result"]["tools"] == [pinned, LOOKUP]


def test_pages_keep_their_cursors_even_when_emptied(gate, upstream):
    pages = {
        None: {"tools": [PURGE], "nextCursor": ""},
        "": {"tools": [LOOKUP], "nextCursor": "3", "ttlMs": 5, "_meta": {"a": 1}},
        "3": {"tools": [BALANCE], "cacheScope": "public", "resultType": "complete"},
    }
    upstream.on_request(lambda exchange: exchange.answer(pages[exchange.json["params"]["cursor"]]))
    for cursor, page in pages.items():
        listed = gate.post(rpc.request("tools/list", {"cursor": cursor})).json["result"]
        assert listed == page | {"tools": [each for each in page["tools"] if each != PURGE]}


@pytest.mark.parametrize(
    "result", [{"tools": {"0": PURGE}}, {"tools": [], "Tools": [PURGE]}, [PURGE]]
)
def test_a_misshapen_list_is_withheld(gate, upstream, result):
    upstream.on_request(lambda exchange: exchange.answer(result))
    assert_refused(gate.post(LIST), "RESPONSE_UNREADABLE")


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"tools": [[PURGE], MARKER, {"description": MARKER}]}, []),
        ({"tools": [LOOKUP | {"Name": MARKER}]}, [LOOKUP]),
        ({"tools": [PURGE], "resultType": "input_required"}, []),
    ],
)
def test_a_misshapen_list_shows_nothing_unapproved(gate, upstream, result, shown):
    upstream.on_request(lambda exchange: exchange.answer(result))
    assert gate.post(LIST).json == rpc.result(result | {"tools": shown})


def test_another_spelling_of_a_definition_is_no_drift(guard, upstream):
    approved = tool("sized", {"n": {"type": "number", "maximum": 100}})
    text = json.dumps(rpc.result({"tools": [approved]}), sort_keys=True, indent=1)
    text = text.replace("100", "1.0e2").replace("The", "\\u0054he")
    upstream.on_request(lambda exchange: exchange.respond(text))
    assert guard([entry(approved)]).post(LIST).json["result"]["tools"] == [approved]


def test_a_changed_tool_is_blocked_on_every_worker_until_it_changes_back(guard, proxy, upstream):
    def outcomes_of(name):
        responses = on_both_workers(proxy, gate, rpc.call(name, {}))
        return {outcome for response in responses for outcome in outcomes(response)}

    gate = guard(unshared_catalog())
    logged = len(proxy.log)
    upstream.tools = [CHANGED, APPROVED[1]]
    assert outcomes_of("lookup") == {(1, None)}

    assert gate.tool_names() == ["lookup_strict"]
    assert outcomes_of("lookup") == {(1, "CATALOG_DRIFT")}
    assert outcomes_of("lookup_strict") == {(1, None)}
    lines = proxy.log[logged:].splitlines()
    assert [line for line in lines if "lookup" in line and "description" in line]

    upstream.tools = [APPROVED[1]]
    assert gate.tool_names() == ["lookup_strict"]
    assert outcomes_of("lookup") == {(1, "CATALOG_DRIFT")}, "absence is not approval"

    upstream.tools = [LOOKUP, APPROVED[1]]
    assert gate.tool_names() == ["lookup", "lookup_strict"]
    assert outcomes_of("lookup") == {(1, None)}


@pytest.mark.parametrize(
    "listed",
    [
        [LOOKUP | {"inputSchema": record(**PROPERTIES, notes=STRING)}],
        [{"name": "lookup", "inputSchema": LOOKUP["inputSchema"]}],
        [LOOKUP, CHANGED],
        [CHANGED, LOOKUP],
    ],
    ids=["new property", "no description", "second copy", "first copy"],
)
def test_any_change_of_meaning_is_drift(guard, upstream, listed):
    gate = guard(unshared_catalog(), buffer=False)
    upstream.tools = listed
    assert gate.tool_names() == []
    upstream.reset()
    for response in gate.post_every_way(rpc.call("lookup", {})):
        assert_refused(response, "CATALOG_DRIFT")
    gate.assert_received_nothing(upstream)


def test_under_log_the_approved_definition_stands_in(guard, upstream):
    gate = guard(unshared_catalog(), drift="log")
    upstream.tools = [CHANGED]
    assert gate.post(LIST).json["result"]["tools"] == [LOOKUP]
    assert gate.call("lookup").error_code is None


def test_a_bare_ok_does_not_lift_a_drift_block(guard, proxy, upstream):
    """This authorizer takes no reports, so the block stays with the proxy."""
    with Authorizer() as plain:
        proxy.add_cluster(envoy.cluster(f"plain-{plain.port}", plain.port, http2=True))
        gate = guard(unshared_catalog(), authz={"cluster": f"plain-{plain.port}"})
        logged = len(proxy.log)
        upstream.tools = [CHANGED]
        assert gate.tool_names() == []
        wait_until(lambda: "takes no reports" in proxy.log[logged:], "the report to be declined")
        assert_refused(gate.call("lookup"), "CATALOG_DRIFT")
        exceptions = json.dumps([{"id": "e1", "tool": "lookup", "definition": None}])
        plain.decide = lambda _: allow(exceptions=exceptions)
        assert gate.call("lookup").error_code is None
        assert names(gate.post(LIST).json) == ["lookup"]
