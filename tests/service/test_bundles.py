"""`validate-bundle`, `policy schema` and `policy test`."""

import json

import pytest

from harness import tools
from harness.catalog import entry
from harness.process import run

SOURCES = ["--catalog", "catalog.json", "--policies", "policies"]


@pytest.fixture
def toolgate(directory):
    return lambda *arguments: run([tools.TOOLGATE, *arguments], cwd=directory)


def test_the_example_passes_its_own_tests_and_fails_them_without_a_rule(toolgate, directory):
    passed = toolgate("policy", "test", "policy-tests.yaml", *SOURCES)
    assert passed.returncode == 0 and "10 cases, 0 failed" in passed.stdout
    (directory / "policies/data.cedar").unlink()
    failed = toolgate("policy", "test", "policy-tests.yaml", *SOURCES)
    assert failed.returncode == 1 and "FAIL but not in bulk" in failed.stdout


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ({"tool": "crm.qeury"}, "crm.qeury"),
        ({"arguments": {"query": "a", "limt": 99}}, "limt"),
        ({"session_labels": ["pi"]}, "`pi`"),
        ({"claims": {"levle": 1}}, "levle"),
        ({"grups": []}, "grups"),
    ],
)
def test_a_mistyped_case_cannot_pass_for_the_wrong_reason(toolgate, directory, case, named):
    sound = {"name": "a case", "tool": "crm.query", "arguments": {"query": "a"}, "expect": "deny"}
    (directory / "cases.json").write_text(json.dumps([sound | case]))
    done = toolgate("policy", "test", "cases.json", *SOURCES)
    assert done.returncode == 2 and named in done.stderr


def test_a_limit_holds_against_null(toolgate, directory):
    catalog = json.loads((directory / "catalog.json").read_text())
    schema = catalog[0]["approved_definition"]["input_schema"]
    schema["properties"]["limit"]["type"] = ["integer", "null"]
    (directory / "catalog.json").write_text(json.dumps(catalog))
    toolgate("catalog", "seal", "catalog.json").check_returncode()
    done = toolgate("explain", "crm.query", '{"query": "a", "limit": null}', *SOURCES)
    assert done.returncode == 1 and "crm-page-size" in done.stdout


def test_the_schema_has_typed_arguments(toolgate):
    schema = toolgate("policy", "schema", *SOURCES, "--claim", "level=long").stdout
    for line in '"limit": Long', '"amount": decimal', '"mentions"?: Set<String>', '"level"?: Long':
        assert line in schema


def test_every_fault_is_reported_with_its_place(toolgate, directory):
    (directory / "policies/typos.cedar").write_text(
        'forbid (principal, action == Action::"crm.qeury", resource);\n\n'
        '@id("large")\nforbid (principal, action, resource) when { context.arguments has limt };'
    )
    done = toolgate("validate-bundle", *SOURCES, "--json")
    faults = [(it["file"], it["line"], it["policy"]) for it in json.loads(done.stdout)["faults"]]
    assert (done.returncode, faults) == (1, [("typos.cedar", 1, None), ("typos.cedar", 3, "large")])


def test_groups_do_not_load_where_the_identity_has_none(toolgate, directory):
    (directory / "toolgate.yaml").write_text("identity: {source: jwt}")
    done = toolgate("validate-bundle", *SOURCES)
    assert done.returncode == 1 and "identity.groups_claim" in done.stdout
    (directory / "toolgate.yaml").write_text("identity: {source: jwt, groups_claim: groups}")
    assert toolgate("validate-bundle", *SOURCES).returncode == 0


def test_a_bundle_saved_on_windows_has_the_same_hash_and_decisions(toolgate, directory):
    clean = toolgate("validate-bundle", *SOURCES).stdout.split()[0]
    files = [*directory.glob("policies/*"), directory / "policy-tests.yaml"]
    for path in files:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert toolgate("validate-bundle", *SOURCES, "--expected-hash", clean).returncode == 0
    for path in files:
        path.write_bytes("\ufeff".encode() + path.read_bytes())
    assert toolgate("policy", "test", "policy-tests.yaml", *SOURCES).returncode == 0
    # As in cMCP, the mark is part of what is hashed.
    assert toolgate("validate-bundle", *SOURCES, "--expected-hash", clean).returncode == 1


@pytest.mark.data
@pytest.mark.parametrize("with_catalog", [False, True])
def test_cmcps_bundle_has_its_hash_and_gets_advice(toolgate, data, with_catalog):
    catalog = ["--catalog", data / "cmcp/catalog.json"] if with_catalog else []
    done = toolgate("validate-bundle", "--bundle-path", data / "cmcp/policy", *catalog)
    assert done.stdout.split()[0] == (data / "cmcp/policy.hash").read_text().strip()
    assert done.returncode == 1
    assert 'write `Action::"post_note"`' in done.stdout
    assert "write `context.session_sensitivity_rank`" in done.stdout


@pytest.mark.data
def test_every_typed_argument_of_public_servers_can_be_named(toolgate, directory, data):
    for path in sorted(data.glob("tools/*.json")):
        listed = json.loads(path.read_text())["tools"]
        (directory / "catalog.json").write_text(json.dumps([entry(tool) for tool in listed]))
        rules = [
            f'forbid (principal, action == Action::"{tool["name"]}", resource) '
            f'when {{ context.arguments has "{name}" }};'
            for tool in listed
            for name, schema in tool["inputSchema"].get("properties", {}).items()
            if schema.get("type") in ("string", "integer", "number", "boolean")
        ]
        assert rules
        (directory / "policies/access.cedar").write_text("permit (principal, action, resource);")
        (directory / "policies/data.cedar").write_text("\n".join(rules))
        done = toolgate("validate-bundle", *SOURCES, "--tool-names", "exact")
        assert done.returncode == 0, f"{path.name}: {done.stdout}{done.stderr}"
