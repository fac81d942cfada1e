"""Resources and prompts are decided, labelled and entered."""

import pytest

from harness import rpc
from harness.process import wait_until
from service.controls import configure, decide
from service.example import Agent

CUSTOMERS = {"sensitivity_level": "pii", "compliance_domain": "customers"}
OPEN = {"sensitivity_level": "public", "compliance_domain": "customers"}
RULES = {
    "resources": [
        {"server": "Records", "match": "crm://customers/*"} | CUSTOMERS,
        {"match": "file:///srv/Secret.txt"} | CUSTOMERS,
        {"server": "Records", "match": "crm://products/*"} | OPEN,
        {"match": "file:///srv/*"} | OPEN,
    ],
    "prompts": [{"match": "summary"} | CUSTOMERS, {"match": "*"} | OPEN],
}
POLICY = """
@id("support") forbid (principal, action in Action::"toolgate/read", resource)
when { resource.sensitivity_level != "public" } unless { principal in Group::"support" };
@id("drafts") forbid (principal, action == Action::"toolgate/read_resource", resource)
when { context.uri like "crm://products/draft*" };
@id("ask") @unless_approved_by("managers") forbid (principal, action, resource)
when { context has name && context.name == "costly" };
"""
CHECKED = {"check_resources": True, "check_prompts": True}


@pytest.fixture
def directory(directory):
    configure(directory, POLICY, **RULES)
    # The example's own rules on a BAA and on finance would cover all that the server has.
    (directory / "policies/access.cedar").write_text("permit (principal, action, resource);")
    return directory


@pytest.fixture(params=[0, 1], ids=["envoy", "oldest"])
def gate(guard, service, request):
    return guard(service, proxy=request.param, **CHECKED)


def ask(agent, gate, method, **params):
    return agent.send(gate, "/records", rpc.request(method, params))


def read(agent, gate, uri):
    return ask(agent, gate, "resources/read", uri=uri).error_code


def test_a_read_is_entered_and_gives_its_label(gate, service):
    agent = Agent(groups=["support"])
    assert (read(agent, gate, "crm://products/1"), agent.post_to_chat(gate)) == (None, None)
    assert read(agent, gate, "crm://customers/7?token=hunter2") is None
    assert agent.post_to_chat(gate) == "POLICY_DENY"
    assert read(agent, gate, "unknown://a") is None
    entries = service.entries(tool="toolgate/read_resource")
    assert [(it["detail"]["uri"], it["effective_data_class"]) for it in entries] == [
        ("crm://products/1", "public"),
        ("crm://customers/7", "pii"),
        ("unknown://a", "hipaa_phi"),
    ]


def test_another_spelling_does_not_escape_its_rule(gate, agent, upstream):
    for uri in [
        "crm://customers/7",
        "CRM://Customers/7",
        "crm://%63ustomers/7",
        "crm://products/../customers/7",
        "crm://products/%2e%2e/customers/7",
        "crm://products/..%252fcustomers/7",
        "crm://products/1\n",
        "crm://products//draft-1",
        "crm://products/%64raft-1#x",
        "file://localhost/srv/Secret.txt",
        "crm://products/x?/../../customers/7",
        "file:///srv//Secret.txt/?.md",
        "file:///srv/secret.TXT",
        "file:///srv\\Secret.txt",
    ]:
        assert read(agent, gate, uri) == "POLICY_DENY", uri
    for params in {"uri": ["crm://customers/7"]}, {"uri": "crm://products/1", "URI": "x"}, {"a": 1}:
        assert ask(agent, gate, "resources/read", **params).error_code == "MCP_INVALID_REQUEST"
    assert upstream.bodies() == []
    assert read(agent, gate, "CRM://products/%31") is None
    assert b"CRM://products/%31" in upstream.bodies()[0]


@pytest.mark.parametrize("scope", [{}, {"cacheScope": "public"}])
def test_no_cache_may_share_a_read(gate, agent, upstream, scope):
    contents = {"contents": [], "ttlMs": 1000}
    upstream.on_request(lambda it: it.respond(rpc.result(contents | scope)))
    answer = ask(agent, gate, "resources/read", uri="crm://products/1")
    assert answer.json["result"] == contents | {"cacheScope": "private"}


def test_a_match_in_a_uri_is_not_entered_in_another_spelling(directory, serve, guard, agent):
    patients = [{"name": "patient", "pattern": "MRN-[0-9]{8}", "arguments": "note"}]
    configure(directory, "", detectors=patients, **RULES)
    service = serve()
    read(agent, guard(service, detectors=patients, **CHECKED), "patients://MRN-00112233")
    assert agent.calls(service)[0]["detail"]["uri"] == "patients://[patient]"


def test_subscriptions_and_completions_follow_the_rule_for_reading(gate, agent, service):
    def requests(uri, prompt):
        argument = {"name": "id", "value": ""}
        return [
            ("resources/subscribe", {"uri": uri}),
            (
                "subscriptions/listen",
                {"notifications": {"resourceSubscriptions": ["crm://products/1", uri]}},
            ),
            (
                "completion/complete",
                {"ref": {"type": "ref/resource", "uri": uri}, "argument": argument},
            ),
            (
                "completion/complete",
                {"ref": {"type": "ref/prompt", "name": prompt}, "argument": argument},
            ),
            ("prompts/get", {"name": prompt}),
        ]

    def codes(who, pairs):
        return [ask(who, gate, method, **params).error_code for method, params in pairs]

    guarded = requests("crm://customers/{id}", "summary")
    assert codes(agent, requests("crm://products/{id}", "hello")) == [None] * 5
    assert codes(agent, guarded) == ["POLICY_DENY"] * 5
    hidden = [
        (
            "subscriptions/listen",
            {"notifications": {"ResourceSubscriptions": ["crm://customers/7"]}},
        ),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "a", "Name": "summary"}}),
        ("completion/complete", {"ref": {"uri": "crm://customers/{id}"}}),
    ]
    assert codes(agent, hidden) == ["MCP_INVALID_REQUEST"] * 3

    support = Agent(groups=["support"])
    assert (codes(support, guarded[:2]), support.post_to_chat(gate)) == ([None] * 2, None)
    assert (codes(support, guarded[2:3]), support.post_to_chat(gate)) == ([None], "POLICY_DENY")


@pytest.mark.parametrize("as_events", [False, True], ids=["json", "events"])
def test_a_list_shows_each_caller_what_it_could_read(gate, service, agent, upstream, as_events):
    uris = ["crm://customers/7", "crm://products/1", "crm://products/draft", "crm://products/../x"]
    listed = rpc.result(
        {"resources": [{"uri": it, "name": "a"} for it in uris], "ttlMs": 5, "nextCursor": "c"}
    )
    upstream.on_request(
        lambda it: it.stream([rpc.event(listed)]) if as_events else it.respond(listed)
    )

    def shown(who):
        (message,) = ask(who, gate, "resources/list").messages()
        return message

    for who, expected in (agent, uris[1:2]), (Agent(groups=["support"]), uris[:2]):
        result = shown(who)["result"]
        assert [it["uri"] for it in result["resources"]] == expected
        assert (result["cacheScope"], result["nextCursor"]) == ("private", "c")
    service.kill()
    assert rpc.error_code(shown(agent)) == "AUTHZ_UNAVAILABLE"


def test_another_spelling_keeps_its_rules_domain(directory, serve, guard, agent):
    by_domain = """forbid (principal, action in Action::"toolgate/read", resource)
        when { resource.compliance_domain == "staff" };"""
    staff = {"sensitivity_level": "public", "compliance_domain": "staff"}
    rules = {
        "resources": [{"match": "hr://staff/*"} | staff],
        "prompts": [{"match": "pay"} | staff],
    }
    configure(directory, by_domain, **rules)
    gate = guard(serve(), **CHECKED)
    assert read(agent, gate, "hr://other/1") is None
    for uri in "hr://a@staff/1", "hr://staff:1/1":
        assert read(agent, gate, uri) == "POLICY_DENY", uri
    assert ask(agent, gate, "prompts/get", name="Pay").error_code == "POLICY_DENY"


def test_a_long_list_is_filtered_whole(gate, agent, upstream):
    uris = [f"crm://{kind}/{n}" for n in range(2500) for kind in ("customers", "products")]
    listed = rpc.result({"resources": [{"uri": it, "name": "a"} for it in uris]})
    upstream.on_request(lambda it: it.respond(listed))
    shown = ask(agent, gate, "resources/list").json["result"]["resources"]
    assert [it["uri"] for it in shown] == uris[1::2]


def test_a_prompt_can_need_an_approval_for_its_own_arguments(gate, service, agent):
    def get(topic):
        return ask(agent, gate, "prompts/get", name="costly", arguments={"topic": topic})

    request = get("tea").json["error"]["data"]["approval_id"]
    shown = service.admin("GET", f"/approvals/{request}", token="grace").json
    assert shown["arguments"] == {"name": "costly", "arguments": {"topic": "tea"}}
    decide(service, request)
    assert [get(it).error_code for it in ("coffee", "tea")] == ["APPROVAL_REQUIRED", None]


def test_an_advisory_proxy_records_and_one_without_the_keys_asks_nothing(guard, service, agent):
    assert read(agent, guard(service), "crm://customers/7") is None
    assert (
        read(agent, guard(service, enforcement="advisory", **CHECKED), "crm://customers/7") is None
    )
    (entry,) = wait_until(lambda: agent.calls(service), "the entry")
    assert entry["policy_decision"] == "advisory_deny"
