"""`toolgate catalog import`, from every kind of source."""

import json

import pytest

from cli.command import LOOKUP, POST
from cli.pki import Authority, TlsUpstream
from harness import peers, rpc, tools
from harness.catalog import catalog_hash, digest, entry, tool
from harness.process import free_port
from harness.upstream import Upstream

URL = "http://tools.example/mcp"
SPIFFE_ID = "spiffe://example.com/ns/mcp/sa/notes"


@pytest.fixture
def upstream():
    with Upstream([LOOKUP, POST]) as server:
        yield server


def names(catalog):
    return [each["tool_name"] for each in catalog]


def on_list(upstream, answer):
    def handle(exchange):
        if exchange.body and exchange.json.get("method") == "tools/list":
            return answer(exchange, exchange.json.get("params", {}).get("cursor"))
        upstream.serve_mcp(exchange)

    upstream.on_request(handle)


@pytest.mark.parametrize("transport", ["streamable-http", "http-sse"])
def test_a_live_server_imports_with_all_that_an_official_client_sees(toolgate, transport):
    with peers.Everything(transport) as server:
        catalog = toolgate.json("catalog", "import", server.url, "--approved-by", "security-team")
        [listed] = peers.run_client("typescript-1", server.url, [peers.LIST], transport=transport)
        toolgate("catalog", "diff", toolgate.write("catalog.json", catalog))
    approved = {each["tool_name"]: each for each in catalog}
    assert len(listed["result"]["tools"]) > 10
    for each in listed["result"]["tools"]:
        assert approved[each["name"]]["definition_hash"] == entry(each)["definition_hash"]
    assert {each["server"]["transport"] for each in catalog} == {transport}
    assert toolgate("catalog", "hash", "catalog.json").stdout == catalog_hash(catalog) + "\n"


def test_a_stdio_server_imports_for_the_url_where_it_will_be_served(toolgate):
    command = ["--", tools.program("mcp1", "mcp-server-time")]
    toolgate.imports("--url", URL, *command)
    assert names(toolgate.catalog) == ["get_current_time", "convert_time"]
    assert toolgate.catalog[0]["server"]["url"] == URL
    assert "no differences" in toolgate("catalog", "diff", "catalog.json", *command).stdout


def test_a_server_of_the_newest_revision_alone_imports(toolgate, upstream):
    def handle(exchange):
        message = exchange.json
        common = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
        if exchange.headers.get("mcp-method") != message["method"]:
            error = {"code": -32022, "message": "Unsupported protocol version"}
            exchange.respond({"jsonrpc": "2.0", "id": message["id"], "error": error}, 400)
        elif message["method"] == "server/discover":
            facts = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            exchange.answer(common | facts)
        else:
            exchange.answer(common | {"tools": [LOOKUP]})

    upstream.on_request(handle)
    toolgate.imports(upstream.url)
    assert names(toolgate.catalog) == ["lookup"]


SAVED = json.dumps({"tools": [LOOKUP]}, indent=1)


@pytest.mark.parametrize(
    "saved",
    [[LOOKUP], SAVED, rpc.result({"tools": [LOOKUP]}), "\ufeff" + SAVED.replace("\n", "\r\n")],
    ids=["array", "result", "message", "windows"],
)
def test_a_saved_list_imports(toolgate, saved):
    toolgate.imports(toolgate.write("list.json", saved), "--url", URL)
    assert [each["definition_hash"] for each in toolgate.catalog] == [
        entry(LOOKUP)["definition_hash"]
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"tools": [LOOKUP], "nextCursor": "2"}, "one page of a longer list"),
        ({"prompts": []}, "no `tools` array"),
        ('{"tools": [}', "line 1, column 12"),
        ('event: message\ndata: {"tools": []}\n\n', "an event stream"),
        (SAVED.encode("utf-16"), "not UTF-8"),
        ({"tools": []}, "no tools"),
    ],
)
def test_a_bad_saved_list_is_refused_with_the_cause(toolgate, saved, cause):
    assert cause in toolgate.imports(toolgate.write("list.json", saved), status=2).stderr


def test_numbers_keep_their_spelling_and_hash_as_in_cpython(toolgate, upstream):
    listed = (
        '{"name":"n","inputSchema":{"type":"object","default":[1.0,1E2,12345678901234567890123]}}'
    )
    answer = '{"jsonrpc":"2.0","id":%s,"result":{"tools":[%s]}}'
    on_list(upstream, lambda exchange, _: exchange.respond(answer % (exchange.json["id"], listed)))
    toolgate.imports(upstream.url)
    assert toolgate.catalog[0]["definition_hash"] == entry(json.loads(listed))["definition_hash"]


def test_every_page_is_read(toolgate, upstream):
    pages = {
        None: {"tools": [tool("a")], "nextCursor": ""},
        "": {"tools": [], "nextCursor": "last"},
        "last": {"tools": [tool("b")]},
    }
    on_list(upstream, lambda exchange, cursor: exchange.answer(pages[cursor]))
    toolgate.imports(upstream.url)
    assert names(toolgate.catalog) == ["a", "b"]


def test_a_list_that_never_ends_is_refused(toolgate, upstream):
    on_list(upstream, lambda exchange, _: exchange.answer({"tools": [], "nextCursor": "again"}))
    assert "repeats a cursor" in toolgate.imports(upstream.url, status=2).stderr
    on_list(upstream, lambda exchange, _: exchange.start())
    assert "--timeout" in toolgate.imports(upstream.url, "--timeout", 1, status=2).stderr


def test_a_server_that_is_not_there_is_named(toolgate):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    assert f"cannot list {url}:" in toolgate.imports(url + "?key=secret", status=2).stderr
    assert "ended before" in toolgate.imports("--", "true", status=2).stderr


def test_credentials_reach_the_server_and_not_the_catalog(toolgate, upstream):
    def handle(exchange):
        if exchange.headers.get("authorization") != "Bearer secret":
            return exchange.respond(status=401)
        upstream.serve_mcp(exchange)

    upstream.on_request(handle)
    assert "--header" in toolgate.imports(upstream.url, status=2).stderr
    toolgate.imports(upstream.url, "--header", "Authorization: Bearer secret")
    assert "secret" not in json.dumps(toolgate.catalog)
    env = {"TOOLGATE_HEADERS": "X-Team: a\nAuthorization: Bearer secret"}
    toolgate("catalog", "diff", "catalog.json", env=env)


def test_credentials_follow_no_redirect(toolgate, upstream):
    with Upstream() as other:
        upstream.on_request(lambda exchange: exchange.respond(b"", 307, {"location": other.url}))
        refused = toolgate.imports(upstream.url, "-H", "X-Key: secret", status=2)
        assert other.url in refused.stderr
        assert other.requests == []


def test_only_a_read_only_tool_is_redacted_and_labels_are_set(toolgate, upstream):
    toolgate.imports(upstream.url, "--sensitivity", "pii", "--compliance-domain", "crm")
    fields = "schema_validation_mode", "sensitivity_level", "compliance_domain", "approved_by"
    assert [[each[field] for field in fields] for each in toolgate.catalog] == [
        ["redact", "pii", "crm", "security-team"],
        ["strict", "pii", "crm", "security-team"],
    ]


def test_adding_keeps_what_was_approved(toolgate, upstream):
    toolgate.imports(upstream.url, "--only", "lookup")
    [before] = toolgate.catalog
    upstream.tools[0] = LOOKUP | {"description": "Changed."}
    toolgate.imports(upstream.url)
    toolgate.imports(toolgate.write("list.json", [tool("other")]), "--url", URL)
    assert names(toolgate.catalog) == ["lookup", "post", "other"]
    assert toolgate.catalog[0] == before


@pytest.mark.parametrize("keeps_its_path", [False, True])
def test_import_says_when_a_second_server_moves_the_first(toolgate, upstream, keeps_its_path):
    toolgate.imports(upstream.url, "--name", "notes")
    if keeps_its_path:
        toolgate.deploy(toolgate.catalog, routes=[{"server": "notes", "path": "/mcp"}])
    said = toolgate.imports(toolgate.write("list.json", [tool("other")]), "--url", URL).stderr
    assert ("moves from /mcp to /notes" in said) != keeps_its_path


def test_every_name_collision_is_reported_and_nothing_is_written(toolgate, upstream):
    toolgate.imports(upstream.url)
    before = toolgate.catalog
    source = toolgate.write("list.json", [LOOKUP, POST, tool("other")]), "--url", URL
    report = toolgate.imports(*source, status=1).stderr
    for name in "lookup", "post":
        assert f"`{name}` is already approved for {upstream.url}" in report
    assert toolgate.catalog == before
    toolgate.imports(*source, "--skip", "lookup", "--skip", "post")
    assert names(toolgate.catalog) == ["lookup", "post", "other"]


def test_a_schema_that_cannot_be_enforced_is_named_before_deployment(toolgate):
    remote = tool("remote", {"x": {"$ref": "https://schemas.example/x.json"}})
    refused = toolgate.imports(toolgate.write("list.json", [LOOKUP, remote]), status=1)
    assert "entry `remote`: approved_definition.input_schema" in refused.stderr
    assert not (toolgate.directory / "catalog.json").exists()


@pytest.mark.parametrize("mode", ["key-pinned", "cert-pinned"])
def test_a_verified_certificate_is_pinned(toolgate, authority, mode):
    leaf = authority.issue()
    flags = ["--cert-pinned"] if mode == "cert-pinned" else []
    with TlsUpstream([LOOKUP], leaf) as server:
        toolgate.imports(server.url, "--ca-file", authority.file, *flags)
    pinned = toolgate.catalog[0]["server"]
    assert pinned["rotation_mode"] == mode
    assert pinned["tls_fingerprint"] == (leaf.digest if flags else leaf.key_digest)


def test_an_unverified_server_is_sent_nothing(toolgate, authority):
    leaf = authority.issue()
    with TlsUpstream([LOOKUP], leaf) as server:
        assert f"--fingerprint {leaf.key_digest}" in toolgate.imports(server.url, status=2).stderr
        toolgate.imports(server.url, "--fingerprint", digest("another"), status=2)
        toolgate.imports(server.url, "--ca-file", Authority(toolgate.directory).file, status=2)
        assert (server.connections, server.requests) == (3, [])
        toolgate.imports(server.url, "--trust-on-first-use")
    assert toolgate.catalog[0]["server"]["tls_fingerprint"] == leaf.key_digest


def test_a_spiffe_id_is_verified_and_pinned(toolgate, authority):
    own = authority.issue().file
    flags = ["--ca-file", authority.file, "--cert-file", own, "--key-file", own, "--spiffe-id"]
    with TlsUpstream([LOOKUP], authority.issue(spiffe_id=SPIFFE_ID), authority) as server:
        toolgate.imports(server.url, *flags, SPIFFE_ID + "-other", status=2)
        assert server.requests == []
        toolgate.imports(server.url, *flags, SPIFFE_ID)
    assert toolgate.catalog[0]["server"]["spiffe_id"] == SPIFFE_ID
    assert "tls_fingerprint" not in toolgate.catalog[0]["server"]


@pytest.mark.data
def test_public_servers_lists_import_and_do_not_differ(toolgate, data):
    files = sorted(data.glob("tools/*.json"))
    assert files
    for file in files:
        catalog = toolgate.json("catalog", "import", file, "--approved-by", "a", "--url", URL)
        listed = json.loads(file.read_text())["tools"]
        assert names(catalog) == [each["name"] for each in listed]
        toolgate.write("catalog.json", catalog)
        assert toolgate("catalog", "hash", "catalog.json").stdout.strip() == catalog_hash(catalog)
        assert "no differences" in toolgate("catalog", "diff", "catalog.json", file).stdout
        toolgate("catalog", "check", "catalog.json", "--tool-names", "exact")
