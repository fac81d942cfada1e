"""What the offline commands and `render` know of detectors, limits, approvals and resources."""

import json

import pytest
import yaml

from cli.running import REFUSED, Run
from harness import client, rpc
from harness.catalog import entry, tool
from harness.service import PERMIT_ALL
from harness.upstream import Upstream

PAY = tool("pay", {"amount": {"type": "integer"}, "memo": {"type": "string"}})
CARD = "4111111111111111"
POLICY = f"""{PERMIT_ALL}
@id("budget") @allow_up_to("1000 per day") @sum_of("amount") forbid (principal, action, resource)
when {{ context.arguments has amount }};
@id("large") @unless_approved_by("managers") forbid (principal, action, resource)
when {{ context.arguments has amount && context.arguments.amount > 500 }};
@id("mail") @shadow_only forbid (principal, action, resource)
when {{ context.detected.contains("email") }};
@id("hr") forbid (principal, action == Action::"toolgate/read_resource", resource)
when {{ context.uri like "hr://*" }};
"""
SETTINGS = {
    "detectors": [
        {"builtin": "payment_card", "arguments": "refuse"},
        {"builtin": "email", "arguments": "mask", "results": "label", "label": "pii"},
    ],
    "resources": [{"match": "hr://*", "sensitivity_level": "pii"}],
    "prompts": [],
}
CASES = [
    ({"arguments": {"amount": 500}}, None),
    ({"arguments": {"amount": 500}, "used": {"budget": 501}}, "LIMIT_REACHED"),
    ({"arguments": {"amount": -1}}, "POLICY_DENY"),
    ({"arguments": {"amount": 501}}, "APPROVAL_REQUIRED"),
    ({"arguments": {"amount": 501}, "approved_by": ["managers"]}, None),
    ({"arguments": {"amount": 1001}, "approved_by": ["managers"]}, "LIMIT_REACHED"),
    ({"arguments": {"memo": CARD}}, "SENSITIVE_DATA"),
    ({"arguments": {"memo": "a@example.com"}, "shadow": ["mail"]}, None),
    ({"tool": "toolgate/read_resource", "arguments": {"uri": "HR://pay"}}, "POLICY_DENY"),
    ({"tool": "toolgate/get_prompt", "arguments": {"name": "hello"}}, None),
]


def test_explain_and_policy_test_agree_on_each_control(toolgate):
    toolgate.deploy([entry(PAY)], POLICY, **SETTINGS)
    table = []
    for case, code in CASES:
        case = {"tool": "pay"} | case
        flags = [f"--used={rule}={amount}" for rule, amount in case.get("used", {}).items()]
        flags += [f"--approved-by={group}" for group in case.get("approved_by", [])]
        call = case["tool"], json.dumps(case["arguments"])
        explained = toolgate.json("explain", *call, *flags, "--json", status=int(bool(code)))
        assert explained["error_code"] == code
        assert ("shadow" in [it["step"] for it in explained["steps"]]) == ("shadow" in case)
        expect = {None: "allow", "POLICY_DENY": "deny"}.get(code) or code.lower()
        table.append({"name": str(case), "expect": expect, "shadow": []} | case)
    toolgate("policy", "test", toolgate.write("cases.json", table))
    wrong = [
        it | {"expect": "approval_required"} for it in table if it["expect"] != "approval_required"
    ]
    assert (
        "ok "
        not in toolgate("policy", "test", toolgate.write("cases.json", wrong), status=1).stdout
    )
    assert '"memo":"[email]"' in toolgate("explain", "pay", '{"memo": "a@example.com"}').stdout
    assert "no rule with a limit" in toolgate("explain", "pay", "--used=large=1", status=2).stderr
    assert (
        'action "toolgate/read_resource" in ["toolgate/read"]'
        in toolgate("policy", "schema").stdout
    )
    assert "nobody can approve" in toolgate("validate-config").stdout


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"detectors": [{"builtin": "iban"}]}, "set `arguments` or `results`"),
        ({"detectors": [{"name": "a", "pattern": "a+", "results": "mask"}]}, "write a bound"),
        ({"detectors": [{"builtin": "iban", "results": "label", "label": "PII"}]}, "no label"),
        ({"resources": [{"match": "HR://*"}]}, "would match nothing"),
        ({"prompts": [{"server": "Tools", "match": "*"}]}, "no catalog server"),
        ({"resources": [{"match": "hr://staff/{id}"}]}, "only the template"),
        ({"prompts": [{"match": "*"}, {"match": "customer_*"}]}, "would never apply"),
        ({"service": {"approvals": {"webhook": "127.0.0.1:1/hook"}}}, "an http:// URL on loopback"),
        ({"resources": None}, "has no value"),
        ({"service": {"record_arguments": {"pay": ["sum"]}}}, "no argument `sum`"),
        ({"service": {"approvals": {"wait_seconds": 21}}}, "at most 20"),
    ],
)
def test_a_setting_that_would_do_nothing_is_named(toolgate, settings, named):
    toolgate.deploy([entry(PAY)], PERMIT_ALL, **settings)
    assert named in toolgate("validate-config", status=1).stdout


@pytest.mark.parametrize("target", ["istio", "envoy-gateway"])
def test_a_mesh_gets_the_controls_and_room_for_a_held_result(toolgate, target):
    kubernetes = {
        "module_url": "oci://registry.example/filter:1",
        "service_image": "registry.example/toolgate:1",
        "gateway": "agents",
        "selector": {"app": "pay"},
        "service_account": "pay",
    }
    catalog = [entry(PAY, url="http://pay.shop.svc.cluster.local/mcp")]
    toolgate.deploy(catalog, POLICY, kubernetes=kubernetes, **SETTINGS)
    text = toolgate("render", target).stdout
    assert "check_resources" in text and "check_prompts" in text and str(18 << 20) in text
    files = (it.get("data", {}) for it in yaml.safe_load_all(text) if it["kind"] == "ConfigMap")
    (settings,) = (
        yaml.safe_load(text) for it in files for name, text in it.items() if "toolgate-yaml" in name
    )
    assert settings | SETTINGS == settings

    webhook = {"approvals": {"webhook": "https://hooks.example/hunter2"}}
    toolgate.deploy(catalog, POLICY, kubernetes=kubernetes, service=webhook, **SETTINGS)
    refusal = toolgate("render", target, status=2).stderr
    assert "Secret" in refusal and "hunter2" not in refusal


def test_run_holds_the_largest_result_and_takes_a_new_detector_while_it_serves(toolgate):
    with Upstream([PAY]) as server:
        catalog = [entry(PAY, url=server.url)]
        toolgate.deploy(catalog, POLICY, **SETTINGS)
        with Run(toolgate) as run:
            server.call_result = rpc.text_result("a@example.com " + "x" * ((16 << 20) - 200))
            for http2 in False, True:
                answer = client.post(run.port, rpc.call("pay", {}), http2=http2)
                assert answer.json["result"] == server.call_result
            server.reset()
            iban = rpc.call("pay", {"memo": "DE89 3704 0044 0532 0130 00"})
            assert client.post(run.port, iban).error_code is None
            more = {
                "detectors": [*SETTINGS["detectors"], {"builtin": "iban", "arguments": "refuse"}]
            }
            with run.change():
                toolgate.deploy(catalog, POLICY, **SETTINGS | more)
            assert client.post(run.port, iban).error_code == "SENSITIVE_DATA"
            counter = 'toolgate_detections{outcome="refuse",detector="iban"} 1'
            assert counter in run.envoy_admin("/stats/prometheus")
            with run.change(REFUSED):
                toolgate.deploy(catalog, POLICY, limits={"result_bytes": 32 << 20}, **SETTINGS)
