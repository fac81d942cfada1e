"""New catalogs and policies, while calls go on."""

import gzip
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import tools
from harness.catalog import catalog_hash, entry, tool
from harness.process import run, wait_until
from harness.service import PERMIT_ALL, Service
from service.example import CATALOG, RECORDS
from service.load import Load

COUNT = entry(tool("crm.count"), url=RECORDS, server=CATALOG[0]["server"])
NEXT_CATALOG = [*CATALOG, COUNT | {"compliance_domain": "customers"}]
NO_QUERIES = 'forbid (principal, action == Action::"crm.query", resource);'


def bundle_hash(directory):
    done = run([tools.TOOLGATE, "validate-bundle", "--bundle-path", directory / "policies"])
    return done.stdout.split()[0]


def test_reloads_drop_no_call(each_store, service, gate, directory):
    hashes = set()
    with Load(gate) as load:
        for number in range(6):
            text = f"// Revision {number}." if number % 2 else "forbid (nonsense"
            (directory / "policies/new.cedar").write_text(text)
            load.wait_for_allowed(10)
            reloaded = service.admin("POST", "/reload")
            assert reloaded.status == (200 if number % 2 else 422)
            hashes.add(reloaded.json.get("bundle_hash"))
        load.wait_for_allowed(10)
    assert set(load.outcomes) == {None}
    assert len(hashes - {None}) == 3


def test_a_bad_reload_keeps_the_old_rules_and_says_why(service, gate, agent, directory):
    (directory / "policies/new.cedar").write_text(NO_QUERIES + NO_QUERIES.replace("query", "qeury"))
    service.send_signal(signal.SIGHUP)
    service.wait_for_log("reload failed")
    assert "new.cedar:1" in service.log and "crm.qeury" in service.log
    assert service.metrics()["last_reload_successful"] == 0
    assert agent.read_pii(gate) is None

    (directory / "policies/new.cedar").write_text(NO_QUERIES)
    service.send_signal(signal.SIGHUP)
    wait_until(lambda: service.metrics()["last_reload_successful"], "the reload")
    assert agent.read_pii(gate) == "POLICY_DENY"


def test_a_new_bundle_starts_a_new_claim_and_keeps_the_labels(
    each_store, service, gate, agent, directory, state
):
    agent.read_pii(gate)
    old_session, old_hash = agent.session(service), bundle_hash(directory)
    (directory / "policies/new.cedar").write_text(NO_QUERIES)
    for replica in service, *state.get("others", []):
        replica.admin("POST", "/reload")
    assert agent.post_to_chat(gate) == "POLICY_DENY"
    old = service.get(f"/sessions/{old_session}/trace-claim")
    new = service.admin("POST", f"/sessions/{agent.session(service)}/close").json
    hashes = [claim["trace"]["policy"]["bundle_hash"] for claim in (old, new)]
    assert hashes == [old_hash, bundle_hash(directory)]


def test_a_refusal_for_an_unknown_catalog_has_one_entry(service, guard, agent):
    gate = guard(service, catalog=NEXT_CATALOG)
    assert agent.read_pii(gate) == "AUTHZ_UNAVAILABLE"
    listing = agent.send(gate, "/records", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert listing.error_code == "AUTHZ_UNAVAILABLE"
    agent.settle(service, gate)

    entries = service.entries(caller=agent.id)
    refused = [it for it in entries if it["detail"].get("error_code") == "AUTHZ_UNAVAILABLE"]
    assert [it["entry_type"] for it in refused] == ["tool_call", "tool_list"]
    for refusal in refused:
        assert service.entries(call_id=refusal["call_id"]) == [refusal]


def test_dropping_a_catalog_that_is_in_use_draws_a_warning(service, gate, agent, directory):
    def reload_with(catalog):
        (directory / "catalog.json").write_text(json.dumps(catalog))
        return [warning["file"] for warning in service.admin("POST", "/reload").json["warnings"]]

    dropped = f"catalog {catalog_hash(CATALOG)}"
    assert agent.read_pii(gate) is None
    assert dropped not in reload_with(CATALOG)
    assert dropped in reload_with(NEXT_CATALOG)
    assert f"{dropped}: dropped, though a proxy used it" in service.log
    assert agent.read_pii(gate) == "AUTHZ_UNAVAILABLE"
    assert "a catalog that the service does not hold" in service.log
    assert f"catalog {catalog_hash(NEXT_CATALOG)}" not in reload_with(CATALOG)


def test_a_rollout_holds_two_catalogs_with_one_set_of_labels(
    each_store, serve, guard, agent, directory
):
    catalogs = directory / "catalogs"
    catalogs.mkdir()
    (catalogs / "old.json").write_text(json.dumps(CATALOG))
    service = serve("--catalog", catalogs, "--watch")
    old, new = guard(service), guard(service, proxy=1, catalog=NEXT_CATALOG)
    refusal = agent.send(new, "/records", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert refusal.error_code == "AUTHZ_UNAVAILABLE"
    assert catalog_hash(NEXT_CATALOG) in refusal.json["error"]["message"]

    (catalogs / "new.json.gz").write_bytes(gzip.compress(json.dumps(NEXT_CATALOG).encode()))
    wait_until(lambda: agent.call(new, "crm.count") is None, "the new catalog to load")
    assert agent.call(old, "crm.count") == "TOOL_NOT_IN_CATALOG"
    assert agent.read_pii(old) is None
    assert agent.post_to_chat(new) == "POLICY_DENY"
    sessions = service.get("/sessions", caller=agent.id)["sessions"]
    claims = [service.admin("POST", f"/sessions/{it['session_id']}/close").json for it in sessions]
    covered = {claim["gateway"]["catalog"]["hash"] for claim in claims}
    assert covered == {catalog_hash(CATALOG), catalog_hash(NEXT_CATALOG)}


def test_a_bundle_that_is_swapped_as_a_config_map_is_reloaded(serve, guard, agent, directory):
    def publish(revision, text):
        (mount / revision).mkdir(parents=True)
        (mount / revision / "rules.cedar").write_text(f'@id("all") {PERMIT_ALL} {text}')
        (mount / "..draft").symlink_to(revision)
        (mount / "..draft").rename(mount / "..data")

    mount = directory / "policies"
    shutil.rmtree(mount)
    publish("..first", "")
    (mount / "rules.cedar").symlink_to("..data/rules.cedar")
    gate = guard(serve("--watch"))
    assert agent.read_pii(gate) is None
    publish("..second", NO_QUERIES)
    wait_until(lambda: agent.read_pii(gate) == "POLICY_DENY", "the new bundle to load")


def test_files_that_change_while_they_are_read_do_not_load(service, directory):
    # A pipe holds the reload up until the test has changed a file that it already read.
    os.mkfifo(directory / "policies/last.cedar")
    with ThreadPoolExecutor() as pool:
        reloaded = pool.submit(service.admin, "POST", "/reload")
        with (directory / "policies/last.cedar").open("w"):
            (directory / "policies/access.cedar").write_text(NO_QUERIES)
        assert "changed while they were read" in reloaded.result().json["error"]


def test_a_pinned_bundle_cannot_be_changed(serve, directory):
    pin = bundle_hash(directory)
    service = serve("--bundle-hash", pin)
    (directory / "policies/new.cedar").write_text(NO_QUERIES)
    assert f"{pin} is pinned" in service.admin("POST", "/reload").json["error"]
    with pytest.raises(RuntimeError) as failure:
        Service(directory, "--bundle-hash", pin)
    assert f"{pin} is pinned" in failure.value.__notes__[0]
