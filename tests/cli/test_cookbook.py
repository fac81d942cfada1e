"""Runs every block of docs/cookbook.md in one deployment, with the official clients."""

import base64
import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from cli.command import Command
from cli.running import Run
from harness import peers, rpc, tools
from harness.peers import LIST, call
from harness.process import wait_until
from harness.service import PERMIT_ALL
from service.example import ISSUER, SIGNING_SECRET, Agent

COOKBOOK = (tools.ROOT / "docs/cookbook.md").read_text()
FILESYSTEM = tools.NODE_MODULES / "@modelcontextprotocol/server-filesystem/dist/index.js"
MANAGER = "the-token-of-a-manager"
LABELS = {
    "find_customer": {"sensitivity_level": "pii", "compliance_domain": "customers"},
    "send_email": {"compliance_domain": "external"},
}
EMAIL = call("send_email", {"text": "Hello"})


def blocks(language):
    return re.findall(f"^```{language}\n(.*?)^```$", COOKBOOK, re.MULTILINE | re.DOTALL)


def add(settings, more):
    for key, value in more.items():
        if isinstance(value, dict):
            add(settings.setdefault(key, {}), value)
        else:
            settings[key] = [*settings.get(key, []), *value]


class Deployment:
    def __init__(self, directory, desk):
        self.toolgate, self.desk = Command(directory), desk
        self.disk = directory / "disk"
        self.shared = self.disk / "shared"
        for name in "shared/a.txt", "shared-old/a.txt", "private/a.txt":
            self.toolgate.write(f"disk/{name}", name)
        files = [peers.NODE, str(FILESYSTEM), str(self.disk)]
        self.toolgate.imports(desk.url, "--name", "Desk")
        self.toolgate.imports("--name", "Files", "--", *files)
        ordinary = {"sensitivity_level": "public", "compliance_domain": "internal"}
        catalog = [it | ordinary | LABELS.get(it["tool_name"], {}) for it in self.toolgate.catalog]
        key = {"kty": "oct", "k": base64.urlsafe_b64encode(SIGNING_SECRET).decode().rstrip("=")}
        digest = hashlib.sha256(MANAGER.encode()).hexdigest()
        manager = {"name": "grace", "token_sha256": digest, "roles": ["approver"]}
        keys = self.toolgate.write("keys.json", {"keys": [key]})
        settings = {
            "jwt": {"issuer": ISSUER, "audiences": ["tools"], "jwks_file": keys},
            "identity": {"source": "jwt", "groups_claim": "groups"},
            "routes": [
                {"server": "Desk", "path": "/desk"},
                {"server": "Files", "path": "/files", "command": files},
            ],
            "service": {"operators": [manager | {"groups": ["managers"]}]},
        }
        for block in blocks("yaml"):
            add(settings, yaml.safe_load(block))
        policy = "\n".join([PERMIT_ALL, *blocks("cedar")]).replace("/srv/shared", str(self.shared))
        self.toolgate.deploy(catalog, policy, **settings)

    def as_manager(self, *arguments):
        url = f"http://127.0.0.1:{self.run.admin_port}"
        env = {"TOOLGATE_ADMIN_URL": url, "TOOLGATE_OPERATOR_TOKEN": MANAGER}
        return self.toolgate("approval", *arguments, env=env).stdout


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with peers.Desk() as desk:
        deployment = Deployment(tmp_path_factory.mktemp("cookbook"), desk)
        with Run(deployment.toolgate) as deployment.run:
            yield deployment


@pytest.fixture(params=peers.CLIENTS)
def take(request, deployment):
    """Takes steps as a new caller, or as `agent`."""

    def take(*steps, groups=(), path="/desk", agent=None):
        agent = agent or Agent(aud="tools", groups=list(groups))
        url = deployment.run.url + path
        return peers.run_client(request.param, url, steps, headers=agent.headers)

    return take


def codes(outcomes):
    return [rpc.error_code(outcome) for outcome in outcomes]


def names(outcome, member, key="name"):
    return [item[key] for item in outcome["result"][member]]


def refund(amount, order="A-1"):
    return call("refund", {"order": order, "amount": amount})


def test_interns_only_read(take):
    steps = call("read_ticket", {"number": 1}), {"read": "handbook://holidays"}, refund(1), EMAIL
    listed, *outcomes = take(LIST, *steps, groups=["interns"])
    assert names(listed, "tools") == ["read_ticket", "watch_ticket", "find_customer"]
    assert codes(outcomes) == [None, None, "POLICY_DENY", "POLICY_DENY"]


def test_files_only_under_one_directory(take, deployment):
    shared, disk = deployment.shared, deployment.disk

    def every_tool(directory):
        file, new = f"{directory}/a.txt", f"{directory}/new"
        reads = ["read_file", "read_text_file", "read_media_file", "get_file_info"]
        lists = ["list_directory", "list_directory_with_sizes", "directory_tree"]
        return [
            *(call(name, {"path": file}) for name in reads),
            *(call(name, {"path": directory}) for name in lists),
            call("read_multiple_files", {"paths": [f"{shared}/a.txt", file]}),
            call("search_files", {"path": directory, "pattern": "*"}),
            call("create_directory", {"path": new}),
            call("write_file", {"path": f"{new}/b.txt", "content": "b"}),
            call(
                "edit_file", {"path": f"{new}/b.txt", "edits": [{"oldText": "b", "newText": "c"}]}
            ),
            call("move_file", {"source": f"{new}/b.txt", "destination": f"{shared}/new/c.txt"}),
            call("move_file", {"source": f"{shared}/new/c.txt", "destination": f"{new}/b.txt"}),
        ]

    inside = [*every_tool(str(shared)), call("list_allowed_directories")]
    ways_out = [f"{disk}/private", f"{shared}/../private", f"{shared}-old", "private", "~"]
    outside = [step for directory in ways_out for step in every_tool(directory)]
    listed, *outcomes = take(LIST, *inside, *outside, path="/files")
    assert set(names(listed, "tools")) == {step["call"] for step in inside}
    assert [it for it in outcomes[: len(inside)] if it["result"].get("isError")] == []
    assert codes(outcomes[len(inside) :]) == ["POLICY_DENY"] * len(outside)
    assert [file.name for file in (disk / "private").iterdir()] == ["a.txt"]


@pytest.mark.parametrize(
    "revealing",
    [
        call("find_customer", {"name": "ada"}),
        {"read": "crm://customers/7"},
        call("read_ticket", {"number": 2}),
    ],
    ids=["tool", "resource", "detector"],
)
def test_nothing_external_after_customer_data(take, revealing):
    harmless = call("read_ticket", {"number": 1}), {"read": "handbook://holidays"}
    outcomes = take(*harmless, EMAIL, revealing, EMAIL, groups=["support"])
    assert codes(outcomes) == [None, None, None, None, "POLICY_DENY"]


def test_refunds_above_500_need_a_manager(take, deployment):
    agent = Agent(aud="tools")
    large = refund(501, agent.subject)

    def request():
        listed = json.loads(deployment.as_manager("list", "--json"))["approvals"]
        return next((it for it in listed if it["caller"] == agent.id), None)

    with ThreadPoolExecutor() as pool:
        outcomes = pool.submit(take, refund(500), large, large, large, agent=agent)
        first = wait_until(request, "the request")["id"]
        assert '"amount": 501' in deployment.as_manager("show", first)
        deployment.as_manager("approve", first)
    small, asked, repeated, once_more = outcomes.result()
    assert codes([small, asked, repeated, once_more]) == [None, "APPROVAL_REQUIRED"] * 2
    assert asked["result"]["_meta"]["toolgate/approval_id"] == first
    assert "nothing ran" in asked["result"]["content"][0]["text"]
    assert deployment.desk.log.count(f"refunded {agent.subject} 501") == 1


def test_20_deletes_an_hour(take):
    outcomes = take(*(call("delete_ticket", {"number": number}) for number in range(21)))
    assert codes(outcomes) == [None] * 20 + ["LIMIT_REACHED"]
    assert 3000 < outcomes[-1]["result"]["_meta"]["toolgate/retry_after_seconds"] <= 3601


def test_2000_in_refunds_a_day(take):
    outcomes = take(*map(refund, [499] * 5 + [-499, 4, 1]))
    assert codes(outcomes) == [*[None] * 4, "LIMIT_REACHED", "POLICY_DENY", None, "LIMIT_REACHED"]


def test_no_key_or_card_number_in_or_out(take, deployment):
    sent = [
        call("send_email", {"text": it}) for it in ("Use 4111-1111-1111-1111", "AKIA" + "B" * 16)
    ]
    reads = call("read_ticket", {"number": 3}), {"read": "crm://customers/7"}
    _, card, key, ticket, customer = take(LIST, *sent, *reads, groups=["support"])
    assert codes([card, key]) == ["SENSITIVE_DATA"] * 2
    assert "`/text`" in card["result"]["content"][0]["text"]
    masked = {"number": 3, "text": "Charge\n[payment_card], with the key [secret]."}
    assert ticket["result"]["structuredContent"] == masked
    assert json.loads(ticket["result"]["content"][0]["text"]) == masked
    assert names(customer, "contents", "text") == ["Customer 7 pays with [payment_card]."]
    assert "4111-" not in deployment.desk.log + deployment.run.log


@pytest.mark.parametrize("group", ["support", "interns"])
def test_resources_and_prompts_by_group(take, group):
    lists = [{"list": kind} for kind in ("resources", "resource_templates", "prompts")]
    open_to_all = {"read": "handbook://holidays"}, {"prompt": "greeting"}
    guarded = {"read": "crm://customers/7"}, {"prompt": "customer_summary"}
    resources, templates, prompts, *outcomes = take(*lists, *open_to_all, *guarded, groups=[group])
    shown = names(resources, "resources") + names(templates, "resourceTemplates")
    shown += names(prompts, "prompts")
    if group == "support":
        assert shown == ["holidays", "customers", "customer", "greeting", "customer_summary"]
        assert codes(outcomes) == [None] * 4
    else:
        assert shown == ["holidays", "greeting"]
        assert codes(outcomes) == [None, None, "POLICY_DENY", "POLICY_DENY"]
