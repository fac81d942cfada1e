"""A new user's first minutes: the release archive, `init` and `run`."""

import hashlib
import json
import signal
import socket
import tarfile

import psutil
import pytest

from cli.command import LOOKUP
from harness import client, peers, rpc, tools
from harness.catalog import entry, tool
from harness.process import Process, free_port, run
from harness.service import OPERATOR_TOKEN
from harness.upstream import Upstream


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    # The module must be the one that the command carries.
    command = ["env", "-u", "TOOLGATE_WASM", tools.ROOT / "scripts/dist.sh", directory]
    done = run(command, env={"TOOLGATE": str(tools.TOOLGATE)})
    assert done.returncode == 0, done.stderr
    run(["sha256sum", "--check", "SHA256SUMS"], cwd=directory).check_returncode()
    [archive] = directory.glob("*.tar.gz")
    run(["tar", "xf", archive, "--strip-components=1"], cwd=directory).check_returncode()
    return directory, done.stdout


def test_the_archive_guards_a_real_server_with_no_file_edited(release, everything, tmp_path):
    program = ["env", "-u", "TOOLGATE_WASM", f"ENVOY={tools.ENVOY}", release[0] / "toolgate"]
    run([*program, "init", everything.url, "--skip", "get-env"], cwd=tmp_path).check_returncode()
    url = f"http://127.0.0.1:{(port := free_port())}/mcp"
    with Process([*program, "run", "--listen", f"127.0.0.1:{port}"], cwd=tmp_path) as running:
        running.wait_for_log("Ready.")
        assert url in running.log
        steps = [
            peers.LIST,
            peers.call("get-env"),
            peers.call("echo", {"message": 1}),
            peers.call("echo", {"message": "hi", "junk": 1}),
        ]
        listed, unknown, mistyped, echoed = peers.run_client("python-2", url, steps)
        running.wait_for_log('"outcome":"redacted"')
        children = psutil.Process(running.pid).children(recursive=True)
        running.send_signal(signal.SIGINT)
        assert running.wait() == 0
        assert len(children) == 2
        assert not any(child.is_running() for child in children)
    names = {each["name"] for each in listed["result"]["tools"]}
    assert "echo" in names
    assert "get-env" not in names
    assert rpc.error_code(unknown) == "TOOL_NOT_IN_CATALOG"
    assert rpc.error_code(mistyped) == "SCHEMA_VIOLATION"
    assert echoed["result"]["content"][0]["text"] == "Echo: hi"
    assert (tmp_path / "toolgate.db").exists()


def test_the_image_is_one_that_istio_takes(release, tmp_path):
    directory, printed = release
    [image] = directory.glob("*.oci.tar")
    copy = ["skopeo", "--insecure-policy", "copy", f"oci-archive:{image}", f"dir:{tmp_path}"]
    run(copy).check_returncode()
    manifest = (tmp_path / "manifest.json").read_bytes()
    assert f"module_sha256: {hashlib.sha256(manifest).hexdigest()}" in printed
    layer = json.loads(manifest)["layers"][-1]
    assert layer["mediaType"] == "application/vnd.oci.image.layer.v1.tar+gzip"
    with tarfile.open(tmp_path / layer["digest"].removeprefix("sha256:"), "r:gz") as files:
        module = files.extractfile("plugin.wasm").read()
    assert module.startswith(b"\0asm")
    assert module == (directory / "toolgate.wasm").read_bytes()


def test_init_copes_with_capitals_and_names_what_it_leaves_out(toolgate):
    remote = tool("remote", {"x": {"$ref": "https://schemas.example/x.json"}})
    with Upstream([tool("API-get"), remote]) as server:
        assert "left out: entry `remote`" in toolgate("init", server.url).stderr
        before = toolgate.catalog
        assert "exists" in toolgate("init", server.url, status=2).stderr
    assert toolgate.catalog == before
    toolgate("validate-config")
    toolgate("explain", "API-get")


def test_run_says_what_stops_it(toolgate):
    assert "toolgate init" in toolgate("run", status=2).stderr
    toolgate.deploy([entry(LOOKUP)], envoy={"listen": "127.0.0.1:0"})
    assert "Envoy 1.36 or later" in toolgate("run", "--envoy", "no-envoy", status=2).stderr
    assert "Envoy ended" in toolgate("run", "--envoy", "false", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "another --listen" in toolgate("run", "--listen", address, status=2).stderr


def test_the_admin_port_does_not_move_from_where_the_token_would_be_sent(toolgate):
    policy = "permit (principal, action, resource);"
    toolgate.deploy([entry(LOOKUP)], policy, envoy={"listen": "127.0.0.1:0"})
    with socket.create_server(("127.0.0.1", 9192)):
        for token, says in (OPERATOR_TOKEN, "service.admin_listen"), ("", "cannot find"):
            env = {"TOOLGATE_OPERATOR_TOKEN": token}
            assert says in toolgate("run", "--envoy", "no-envoy", status=2, env=env).stderr


def test_break_glass_works_after_init_and_a_reload_knows_the_proxy(toolgate):
    admin, listen = (f"127.0.0.1:{free_port()}" for _ in range(2))
    env = {"TOOLGATE_OPERATOR_TOKEN": OPERATOR_TOKEN, "TOOLGATE_ADMIN_URL": f"http://{admin}"}
    flags = ["--envoy", tools.ENVOY, "--listen", listen, "--service-admin-listen", admin]
    with Upstream([LOOKUP, tool("repair")]) as server:
        toolgate("init", server.url, "--skip", "repair")
        with Process([tools.TOOLGATE, "run", *flags], env=env, cwd=toolgate.directory) as running:
            running.wait_for_log("Ready.")

            def refusals():
                calls = [rpc.call(name, {}) for name in ("lookup", "repair")]
                return [client.post(int(listen.split(":")[1]), call).error_code for call in calls]

            assert refusals() == [None, "TOOL_NOT_IN_CATALOG"]
            why = "--server", server.url, "--reason=incident", "--authorized-by=on-call"
            toolgate("exception", "add", "lookup", "repair", *why, env=env)
            assert refusals() == [None, None]

            toolgate.write(
                "policies/a.cedar", 'forbid (principal in Group::"a", action, resource);'
            )
            bearer = f"Authorization: Bearer {OPERATOR_TOKEN}"
            reloaded = run(["curl", "-sX", "POST", "-H", bearer, f"http://{admin}/reload"])
            assert "no caller is in" in reloaded.stdout
