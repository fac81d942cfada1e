"""Envoy takes a configuration only if its catalog is whole and matches the pin."""

import base64
import gzip
import json

import pytest

from filter.examples import CATALOG, LIST, LOOKUP, assert_refused, record
from filter.gate import Gate
from harness import envoy
from harness.catalog import catalog_hash, entry, plugin_config, tool
from harness.process import free_port

PIN = catalog_hash(CATALOG)
GOOD = plugin_config(CATALOG)
TEXT = json.dumps(CATALOG, indent=2)


def edited(old, new):
    assert old in GOOD["catalog"]
    return GOOD | {"catalog": GOOD["catalog"].replace(old, new, 1)}


def with_schema(schema):
    return plugin_config([entry(tool("broken", inputSchema=schema))])


# A configuration, and the words that the log must have.
FAULTS = {
    "no pin": ({"catalog": TEXT}, ["catalog_hash", "CMCP_CATALOG_HASH"]),
    "changed approver": (edited("security-team", "security-tean"), [PIN]),
    "changed description": (edited("The lookup", "The Lookup"), ["lookup", "definition_hash"]),
    "changed mode": (edited('"strict"', '"log"'), [PIN]),
    "changed url": (GOOD | {"catalog": TEXT.replace("tools.example", "evil.example")}, [PIN]),
    "removed entry": (GOOD | {"catalog": json.dumps(CATALOG[1:])}, [PIN]),
    "unknown key": (GOOD | {"enforcment": "advisory"}, ["enforcment"]),
    "unknown value": (GOOD | {"drift": "ignore"}, ["ignore"]),
    "long cluster name": (GOOD | {"authz": {"cluster": "a" * 126}}, ["authz.cluster", "125"]),
    "denial of nothing": (GOOD | {"methods": {"deny": ["resources/*"]}}, ["resources/read"]),
    "everything exempt": (GOOD | {"exempt_paths": ["/*"]}, ["exempt_paths", "unguarded"]),
    "no caller to forward": (GOOD | {"forward_caller": "x-user"}, ["forward_caller", "identity"]),
    "not JSON": ("catalog: []", ["configuration"]),
    "duplicate tool": (plugin_config([entry(LOOKUP), entry(LOOKUP)]), ["lookup"]),
    "capitals": (plugin_config([entry(tool("API-get"))]), ["API-get", "tool_names"]),
    "exception": (plugin_config([entry(LOOKUP, catalog_exception=True)]), ["catalog_exception"]),
    "label": (plugin_config([entry(LOOKUP, sensitivity_level="top")]), ["sensitivity_level"]),
    "two servers": (
        plugin_config([entry(LOOKUP), entry(tool("b"), url="http://b.example/")]),
        ["server"],
    ),
    "unknown server": (GOOD | {"server": "http://b.example/"}, ["http://b.example/"]),
    "dialect": (with_schema({"$schema": "urn:my-dialect", **record()}), ["broken", "$schema"]),
    "remote reference": (with_schema(record(a={"$ref": "urn:elsewhere"})), ["broken", "elsewhere"]),
}


def assert_rejected(proxy, listener, words):
    logged = len(proxy.log)
    assert not proxy.offer(listener)
    proxy.wait_for(lambda: "Unable to create Wasm" in proxy.log[logged:], "the rejection")
    for word in words:
        assert word in proxy.log[logged:]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_configuration_is_rejected_with_its_cause(proxy, fault):
    plugin, words = FAULTS[fault]
    assert_rejected(proxy, Gate(plugin, free_port()), words)


@pytest.mark.parametrize("fault", ["no pin", "changed approver"])
def test_validate_mode_fails_with_the_cause(envoy_binary, fault):
    plugin, words = FAULTS[fault]
    done = envoy.validate(envoy.bootstrap([Gate(plugin, free_port())]), envoy_binary)
    assert done.returncode == 1
    for word in words:
        assert word in done.stderr


def test_the_pin_can_come_from_the_environment_and_both_pins_must_match(proxy, upstream):
    env = {"CMCP_CATALOG_HASH": PIN}
    gate = Gate({"catalog": TEXT}, upstream.port, env=env)
    proxy.add(gate)
    assert gate.call("lookup").error_code is None
    assert_rejected(proxy, Gate(plugin_config(CATALOG[1:]), upstream.port, env=env), [PIN])
    other = catalog_hash(CATALOG[1:])
    assert_rejected(proxy, Gate(GOOD | {"catalog_hash": other}, upstream.port, env=env), [other])


FORMS = {
    "array": CATALOG,
    "reordered": json.dumps(CATALOG[::-1], sort_keys=True),
    "saved on Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "compressed": {"gzip_base64": base64.b64encode(gzip.compress(TEXT.encode())).decode()},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_catalog_has_the_same_hash(proxy, upstream, form):
    gate = Gate({"catalog": FORMS[form], "catalog_hash": PIN}, upstream.port)
    proxy.add(gate)
    assert gate.call("lookup").error_code is None
    assert_refused(gate.call("purge"), "TOOL_NOT_IN_CATALOG")


def test_awkward_values_hash_in_the_module_as_in_cpython(guard, upstream):
    values = [
        1e16,
        1e-7,
        -0.0,
        5e-324,
        1.7976931348623157e308,
        10**40,
        "é\x7f😀\u2028",
        {"\uffff": 1, "😀": 2},
    ]
    upstream.tools = [tool("awkward", {"a": {"examples": values}})]
    assert guard([entry(upstream.tools[0])]).post(LIST).json["result"]["tools"] == upstream.tools


@pytest.mark.data
@pytest.mark.parametrize("name", ["catalog", "guide-catalog"])
def test_cmcp_catalogs_load_under_their_stated_hashes(proxy, upstream, data, name):
    text = (data / f"cmcp/{name}.json").read_text()
    pin = (data / f"cmcp/{name}.hash").read_text().strip()
    server = json.loads(text)[0]["server"]["url"]
    assert proxy.offer(
        Gate({"catalog": text, "catalog_hash": pin, "server": server}, upstream.port)
    )


@pytest.mark.data
def test_the_cmcp_catalog_with_wrong_hashes_is_refused_by_entry(envoy_binary, data):
    entries = json.loads((data / "cmcp/guide-catalog-wrong-hashes.json").read_text())
    plugin = plugin_config(entries, server=entries[0]["server"]["url"])
    done = envoy.validate(envoy.bootstrap([Gate(plugin, free_port())]), envoy_binary)
    assert done.returncode == 1
    for word in ("crm.query", "kyc.verify", "definition_hash"):
        assert word in done.stderr


@pytest.mark.data
def test_every_tool_of_the_public_servers_loads_and_is_listed(guard, upstream, data):
    files = sorted((data / "tools").glob("*.json"))
    assert files
    for file in files:
        upstream.tools = json.loads(file.read_text())["tools"]
        entries = [entry(listed, url=f"http://{file.stem}.example/") for listed in upstream.tools]
        listed = guard(entries, tool_names="exact").post(LIST).json["result"]["tools"]
        assert listed == upstream.tools, file.name
