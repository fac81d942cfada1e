"""Searching, counting and exporting the audit chain."""

import json
from datetime import UTC, datetime, timedelta

from harness import tools
from harness.process import run, wait_until
from service.clock import Clock
from service.example import Agent
from service.reports import report_refusals


def tools_of(service, *arguments):
    done = service.command("audit", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line)["tool_name"] for line in done.stdout.splitlines()]


def test_the_commands_filter_entries(each_store, gate, service, agent):
    agent.read_pii(gate)
    agent.post_to_chat(gate)
    agent.call(gate, "crm.query", {"query": "Ada", "limit": 99})
    yesterday = f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%d}"
    for arguments, expected in [
        (["tail", "-n", "2"], ["chat.post", "crm.query"]),
        (["tail", "-n", "0"], []),
        (["query", "--decision=deny", "--since", yesterday], ["chat.post", "crm.query"]),
        (["query", "--caller", agent.id], [None, "crm.query", "chat.post", "crm.query"]),
        (["query", "--policy=no-external-after-pii"], ["chat.post"]),
        (["query", "--tool=crm.query", "--decision=allow", "--caller", agent.id], ["crm.query"]),
        (["query", "--until", "1h"], []),
    ]:
        assert tools_of(service, *arguments) == expected, arguments

    header, line = service.command("audit", "query", "--tool=chat.post").stdout.splitlines()
    row = dict(zip(header.split(), line.split(), strict=True))
    assert (row["CALLER"], row["POLICY"]) == (agent.id, "no-external-after-pii")
    for command in ["audit", "query"], ["audit", "summary"], ["session", "list"]:
        assert f"#{agent.subject};" in service.command(*command, "--caller", agent.subject).stderr


def test_a_policy_is_found_beside_others_that_decided(each_store, serve, guard, agent, directory):
    (directory / "policies/more.cedar").write_text(
        '@id("chat") permit (principal, action == Action::"chat.post", resource);'
    )
    service = serve()
    gate = guard(service)
    assert (agent.post_to_chat(gate), agent.read_pii(gate)) == (None, None)
    assert tools_of(service, "query", "--policy=catalog-tools") == ["chat.post", "crm.query"]
    assert tools_of(service, "query", "--policy=chat") == ["chat.post"]


def test_a_search_of_many_entries_finds_what_a_plain_filter_does(each_store, serve, sql, directory):
    replicas = [serve(), serve(env=Clock(directory, "-3h").env)]
    for turn in range(6):
        report_refusals(replicas[turn % 3 == 2], [f"c{n % (turn + 7)}" for n in range(600)])
    wait_until(lambda: sql("SELECT count(*) FROM toolgate_spans") == "3", "the spans")
    service = replicas[0]
    entries = service.entries()
    times = sorted({entry["timestamp_utc"] for entry in entries})
    for since, until in (
        (times[0], times[2]),
        (times[3], times[-2]),
        (times[-3], "9000-01-01T00:00Z"),
    ):
        in_time = [it for it in entries if since <= it["timestamp_utc"] < until]
        for caller in {}, {"caller": "c8"}, {"caller": "c1", "tool": "crm.query"}:
            wanted = [
                it
                for it in in_time
                if caller.get("caller") in (None, it["detail"]["caller"])
                and caller.get("tool") in (None, it["tool_name"])
            ]
            assert service.entries(since=since, until=until, **caller) == wanted
            newest = service.get("/audit/entries", since=since, until=until, limit=150, **caller)
            assert [it["entry"] for it in newest["entries"]] == wanted[-150:]


def test_the_id_that_a_server_received_finds_the_calls_entry(gate, service, upstream, agent):
    for _ in range(2):
        assert agent.read_pii(gate, headers={"Mcp-Session-Id": "one"}) is None
    alias = upstream.requests[-1].json["id"]
    found = service.command("audit", "query", "--call-id", alias, "--json").stdout
    assert json.loads(found) == agent.calls(service)[-1]


def test_a_search_says_where_to_go_on_even_if_nothing_matched(each_store, gate, service, agent):
    agent.read_pii(gate)
    agent.post_to_chat(gate)
    *_, before, start, read, post = service.get("/audit/entries")["entries"]
    for query, entries, last in [
        ({"tool": "another"}, [], post),
        ({"tool": "another", "after": 0}, [], post),
        ({"tool": "crm.query", "limit": 1}, [read], post),
        ({"after": before["position"], "limit": 2}, [start, read], read),
        ({"after": post["position"]}, [], post),
    ]:
        found = service.get("/audit/entries", **query)
        assert (found["entries"], found["next"]) == (entries, last["position"]), query


def test_a_summary_counts_by_policy_tool_and_caller(each_store, gate, service, agent):
    other = Agent()
    for caller in agent, agent, other:
        caller.read_pii(gate)
    agent.post_to_chat(gate)

    def tally(allow=0, deny=0):
        return {"allow": allow, "deny": deny, "advisory_deny": 0, "redact": 0}

    assert json.loads(service.command("audit", "summary", "--json").stdout) == {
        "total": tally(3, 1),
        "policies": {"catalog-tools": tally(3), "no-external-after-pii": tally(0, 1)},
        "tools": {"crm.query": tally(3), "chat.post": tally(0, 1)},
        "callers": {agent.id: tally(2, 1), other.id: tally(1)},
    }
    text = service.command("audit", "summary", "--caller", other.id).stdout
    assert "1 allowed, 0 denied" in text and agent.id not in text


def test_a_periods_export_has_every_session_that_was_open_in_it(
    each_store, gate, service, tmp_path
):
    def now():
        return datetime.now(UTC).isoformat()

    def closed_session():
        agent = Agent()
        agent.read_pii(gate)
        session = agent.session(service)
        service.admin("POST", f"/sessions/{session}/close")
        return session, agent.session(service)

    _, still_open = closed_session()
    since, within, until = now(), closed_session(), now()
    closed_session()
    lines = service.command("audit", "export", "--since", since, "--until", until).stdout
    exports = [json.loads(line) for line in lines.splitlines()]
    own = service.get("/sessions", caller="(toolgate)")["sessions"][0]["session_id"]
    assert {it["session_id"] for it in exports} == {own, still_open, *within}

    def verify(text):
        (tmp_path / "period.jsonl").write_text(text, newline="")
        keys = ["--public-key", "A" * 43, "--public-key", exports[0]["public_key"]]
        return run([tools.TOOLGATE, "audit", "verify", tmp_path / "period.jsonl", *keys])

    for text in lines, "\ufeff" + lines.replace("\n", "\r\n"):
        assert "of 4 sessions" in verify(text).stdout
    first = lines.splitlines()[0]
    for text in lines.replace('"allow"', '"deny"'), lines[:-50], f"{lines}{first}", "":
        assert verify(text).returncode == 1


def test_verify_names_the_bundle_of_an_open_session_and_refuses_what_is_no_key(
    gate, service, agent, tmp_path
):
    agent.read_pii(gate)
    export = service.command("audit", "export", "--since=1h", "--caller", agent.id).stdout
    (tmp_path / "period.jsonl").write_text(export)
    verify = ["audit", "verify", tmp_path / "period.jsonl"]
    bundle = service.entries(caller=agent.id)[0]["detail"]["bundle_hash"]
    assert f"Bundle:  {bundle}" in service.command(*verify).stdout
    mistaken = service.command(*verify, "--public-key", "key.txt")
    assert mistaken.returncode == 2 and "the key itself" in mistaken.stderr
