"""What must hold behind either kind of gateway."""

from cli.pki import TlsUpstream
from harness import tools
from harness.catalog import entry, tool
from mesh.network import NODE_ADDRESS
from mesh.sites import API_KEY, CATALOG, NOTES_ROUTE, eventually

SERVER_ID = "spiffe://example.com/crm"


class AtAGateway:
    def test_an_outside_server_is_held_to_its_pins(self, site, authority):
        leaf = authority.issue(spiffe_id=SERVER_ID)
        url = "https://crm.example.com:8443/mcp"
        server = {"display_name": "crm", "transport": "streamable-http", "url": url}
        server |= {"tls_fingerprint": leaf.key_digest, "spiffe_id": SERVER_ID}
        route = {"server": "crm", "host": "crm.agents.example", "path": "/mcp"}
        route["tls"] = {"ca_file": str(authority.file)}
        site.node.names["crm.example.com"] = NODE_ADDRESS
        site.add_outside_route(route["host"], "crm.example.com", 8443, authority)
        site.deploy(
            catalog=[*CATALOG, entry(tool("find"), server=server)], routes=[NOTES_ROUTE, route]
        )

        def call():
            # With a new connection for each call, the proxy must judge each certificate.
            crm.on_request(lambda it: it.respond(crm.reply_to(it.json), headers=closing))
            return site.call("find", host=route["host"])

        closing = {"content-type": "application/json", "connection": "close"}
        renewed = authority.issue(leaf.key, SERVER_ID)
        with TlsUpstream([], renewed, address=(NODE_ADDRESS, 8443)) as crm:
            eventually(lambda: b"done" in call().body)
            assert "x-api-key" not in crm.requests[-1].headers
            other_key = authority.issue(spiffe_id=SERVER_ID)
            for crm.leaf in other_key, authority.issue(leaf.key, f"{SERVER_ID}-other"):
                crm.reset()
                assert call().status == 503
                assert crm.connections > 0
                assert crm.requests == []

    def test_the_oldest_envoy_takes_the_same_configuration(self, site):
        try:
            site.restart_proxy(tools.OLDEST_ENVOY)
            assert site.call("lookup").error_code is None
            assert site.notes.requests[0].headers["x-api-key"] == f"Key {API_KEY}"
            assert site.call("post").error_code == "POLICY_DENY"
            site.remove("WasmPlugin", "EnvoyExtensionPolicy")
            site.assert_nothing_arrives(lambda: site.call("purge"), lambda it: it.status == 403)
            site.deploy()
        finally:
            site.restart_proxy(tools.ENVOY)
