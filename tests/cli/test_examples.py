"""The files in envoy/, and what `render` says of pins that it cannot enforce."""

import filecmp
import shutil

import pytest

from cli.command import LOOKUP
from harness import tools
from harness.catalog import digest, entry
from harness.process import run

EXAMPLES = tools.ROOT / "envoy"
SPIFFE_ID = "spiffe://example.com/ns/mcp/sa/notes"
CLUSTER = ["--module-url", "oci://registry.example.com/f:1", "--gateway", "agents"]


def test_the_examples_are_what_render_writes(tmp_path):
    copy = shutil.copytree(EXAMPLES, tmp_path / "envoy")
    run([copy / "render.sh"], env={"TOOLGATE": str(tools.TOOLGATE)}).check_returncode()
    assert filecmp.dircmp(EXAMPLES, copy).diff_files == [], "run envoy/render.sh"


def test_the_alert_rules_fire_when_they_should():
    for command in ["check", "rules", "alerts.yaml"], ["test", "rules", "../tests/cli/alerts.yaml"]:
        done = run(["promtool", *command], cwd=EXAMPLES)
        assert done.returncode == 0, done.stdout + done.stderr


def pinned(url, **pins):
    server = {"display_name": "notes", "transport": "streamable-http", "url": url, **pins}
    return [entry(LOOKUP, server=server)]


@pytest.mark.parametrize(
    ("url", "target", "unenforced"),
    [
        ("https", ["plugin-config"], ["tls_fingerprint", "spiffe_id"]),
        ("https", ["envoy"], ["spiffe_id"]),
        ("http", ["envoy"], ["tls_fingerprint", "spiffe_id"]),
        ("https", ["envoy-gateway", *CLUSTER], ["spiffe_id"]),
        ("https", ["istio", *CLUSTER, "--selector", "a=b"], ["tls_fingerprint", "spiffe_id"]),
        ("http", ["istio", *CLUSTER, "--proxy", "waypoint"], ["tls_fingerprint", "spiffe_id"]),
        ("https", ["istio", *CLUSTER, "--proxy", "gateway"], []),
        ("http", ["istio", *CLUSTER, "--proxy", "gateway"], ["tls_fingerprint"]),
    ],
)
def test_each_pin_that_is_not_enforced_is_named(toolgate, url, target, unenforced):
    pins = {"tls_fingerprint": digest("key"), "spiffe_id": SPIFFE_ID}
    toolgate.deploy(pinned(f"{url}://notes.example/mcp", **pins))
    warnings = toolgate("render", *target).stderr
    assert [pin for pin in pins if f"the `{pin}` of" in warnings] == unenforced


def test_a_server_that_nothing_could_verify_is_not_rendered(toolgate):
    toolgate.deploy(pinned("https://notes.example/mcp", spiffe_id=SPIFFE_ID))
    assert "trust bundle" in toolgate("render", "envoy", status=2).stderr
