"""Suspensions, exceptions for one caller, and recorded arguments."""

import pytest

from harness import rpc
from service.controls import Clerk, configure
from service.example import Agent
from service.load import assert_chains_verify


def test_a_suspension_holds_on_every_proxy_and_through_a_restart(
    each_store, directory, serve, guard, agent, tmp_path
):
    configure(directory, resources=[])
    first, second = serve(), serve()
    gate = guard(second, proxy=1, check_resources=True)
    assert agent.read_pii(gate) is None
    done = first.command("caller", "suspend", agent.id, "--reason=Incident 7", token="adam")
    assert (done.returncode, done.stderr) == (0, "")
    for message in (
        rpc.call("crm.query", {"query": "Ada"}),
        rpc.request("tools/list"),
        rpc.request("resources/read", {"uri": "crm://a"}),
    ):
        answer = agent.send(gate, "/records", message)
        assert answer.error_code == "CALLER_SUSPENDED" and "Incident" not in answer.body.decode()
    assert Agent().read_pii(gate) is None

    second.kill()
    gate = guard(serve())
    assert agent.read_pii(gate) == "CALLER_SUSPENDED"
    assert agent.id in first.command("caller", "suspended", token="audrey").stdout
    assert first.command("caller", "resume", agent.id, token="adam").returncode == 0
    assert agent.read_pii(gate) is None
    entries = first.own_entries("caller_suspended", "caller_resumed")
    assert [(it["detail"]["agent"], it["detail"]["authorized_by"]) for it in entries] == [
        (agent.id, "adam")
    ] * 2
    assert "NOT_SUSPENDED" in first.command("caller", "resume", agent.id).stderr
    assert "no caller with this id" in first.command("caller", "suspend", agent.subject).stderr
    assert_chains_verify(first, tmp_path)


@pytest.mark.parametrize("subject", ["zoe\u0308", "x" * 600], ids=["escaped", "cut"])
def test_a_caller_is_suspended_by_its_id_as_the_evidence_shows_it(service, gate, subject):
    agent = Agent(subject)
    assert agent.read_pii(gate) is None
    shown = service.entries(tool="crm.query")[0]["detail"]["caller"]
    assert shown != agent.id
    assert service.command("caller", "suspend", shown).returncode == 0
    assert agent.read_pii(gate) == "CALLER_SUSPENDED"


def test_an_exception_for_one_caller_admits_nobody_else(service, gate, upstream):
    ada, bob = Agent(groups=["on-call"]), Agent(groups=["on-call"])
    upstream.tools.append({"name": "crm.repair", "inputSchema": {"type": "object"}})
    terms = ["--server=Records", "--reason=r", "--authorized-by=a", "--compliance-domain=customers"]
    added = service.command("exception", "add", "crm.repair", *terms, "--caller", ada.id)
    assert f"only for {ada.id}" in added.stdout
    assert [it.call(gate, "crm.repair") for it in (ada, bob)] == [None, "TOOL_NOT_IN_CATALOG"]
    assert ["crm.repair" in it.tool_names(gate) for it in (ada, bob)] == [True, False]
    assert ada.calls(service)[0]["detail"]["exceptions"][0]["caller"] == ada.id


def test_chosen_arguments_are_recorded_bounded_and_masked(directory, serve, guard, tmp_path):
    recorded = {"record_arguments": {"payments.refund": ["amount", "payment_id"]}}
    configure(
        directory, service=recorded, detectors=[{"builtin": "payment_card", "arguments": "note"}]
    )
    service = serve()
    clerk = Clerk()
    clerk.refund(guard(service), 12.5, "4111111111111111 é\n" + "x" * 1000)
    (call,) = clerk.calls(service)
    shown = "[payment_card] é\\n" + "x" * 239 + "…"
    assert call["detail"]["arguments"] == {"amount": "12.5", "payment_id": shown}
    assert_chains_verify(service, tmp_path)
