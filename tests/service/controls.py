"""The example deployment with further rules, settings and operators."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

from harness import rpc
from service.example import Agent

REFUNDS = '(principal, action == Action::"payments.refund", resource)'
LARGE_REFUNDS = f"""@id("large") @unless_approved_by("managers") @reason("above 500")
    forbid {REFUNDS} when {{ context.arguments.amount.greaterThan(decimal("500.0")) }};"""
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def operator(name, role, *groups):
    """Its token is its name."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"name": name, "token_sha256": digest, "roles": [role], "groups": groups}


OPERATORS = [
    operator("grace", "approver", "managers"),
    operator("hedy", "approver", "managers"),
    operator("ida", "approver", "lawyers"),
    operator("audrey", "auditor", "managers"),
    operator("adam", "admin", "managers"),
]


def configure(directory, policy="", service=None, **keys):
    """By default, a repeat does not wait for its approver."""
    (directory / "policies/controls.cedar").write_text(policy)
    service = {"operators": OPERATORS, "approvals": {"wait_seconds": 0}} | (service or {})
    (directory / "toolgate.yaml").write_text(json.dumps({"service": service, **keys}))


class Clerk(Agent):
    """Each method returns the whole response."""

    def __init__(self, subject=None, **claims):
        super().__init__(subject, groups=["finance"], **claims)

    def refund(self, gate, amount, payment="p1", **params):
        arguments = {"payment_id": payment, "amount": amount, "currency": "EUR"}
        return self.send(gate, "/records", rpc.call("payments.refund", arguments, **params))

    def ask(self, gate, amount=600, payment="p1"):
        """Returns the id of the request for approval."""
        answer = self.refund(gate, amount, payment)
        assert answer.error_code == "APPROVAL_REQUIRED", answer.json
        return fact(answer, "approval_id")


def fact(answer, name):
    return answer.json["result"]["_meta"].get(f"toolgate/{name}")


def decide(service, request, verb="approve", who="grace"):
    return service.admin("POST", f"/approvals/{request}/{verb}", token=who)


def race(count, call):
    """The error codes of `count` calls at once. `call` gets each one's number."""
    with ThreadPoolExecutor(count) as pool:
        return [answer.error_code for answer in pool.map(call, range(count))]
