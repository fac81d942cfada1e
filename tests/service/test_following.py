"""`audit tail -f`, and shipping its lines to a SIEM."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import tools
from harness.process import Process, free_port, run, wait_until
from service.example import Agent
from service.follower import Follower
from service.load import Load


@pytest.fixture
def follower(tmp_path):
    return Follower(tmp_path)


def test_new_entries_are_printed_once_and_as_text(gate, service, agent):
    agent.post_to_chat(gate)
    with Process([tools.TOOLGATE, "audit", "tail", "-f"], env=service.command_env) as tail:
        tail.wait_for_log("chat.post")
        agent.call(gate, "\x1b[2Jwipe")
        tail.wait_for_log("wipe")
    assert tail.log.count("chat.post") == 1 and "\x1b" not in tail.log


def test_a_follower_sees_every_entry_through_kills_of_both_ends(each_store, serve, guard, follower):
    followed, other = serve(), serve()
    with Load(guard(followed), guard(other, proxy=1)) as load:
        for _ in range(3):
            with follower.start(followed) as tail:
                load.wait_for_allowed(50)
                follower.wait_for(followed.entries())
                followed.kill()
                tail.wait_for_log("trying again")
                followed = serve(port=followed.port, admin_port=followed.admin_port)
                follower.wait_for(followed.entries())
                tail.kill()
    with follower.start(followed):
        entries = followed.entries()
        follower.wait_for(entries)
    # A kill can repeat the last lines, and nothing else changes their order.
    first_seen = list(dict.fromkeys(follower.ids()))
    assert first_seen[: len(entries)] == [entry["entry_id"] for entry in entries]


def test_an_entry_that_commits_after_a_later_one_is_not_skipped(
    postgres, new_database, serve, guard, agent, follower
):
    database = new_database()
    slow, quick = (serve(state=postgres.url(database)) for _ in range(2))
    # The entry has its position, and its commit waits for a lock that this test holds.
    postgres.sql(
        """CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
        CREATE TRIGGER dawdle AFTER INSERT ON toolgate_audit_entries FOR EACH ROW WHEN
            (NEW.tool_hash = ('x' || left(encode(sha256('chat.post'), 'hex'), 16))::bit(64)::bigint)
            EXECUTE FUNCTION dawdle();""",
        database,
    )

    def count(condition):
        return postgres.sql(f"SELECT count(*) FROM {condition}", database) != "0"

    slow_gate, quick_gate = guard(slow), guard(quick, proxy=1)
    with follower.start(quick), ThreadPoolExecutor() as pool:
        follower.wait_for(quick.entries())
        with postgres.holding_lock(1, database):
            late = pool.submit(agent.post_to_chat, slow_gate)
            wait_until(lambda: count("pg_locks WHERE NOT granted"), "the commit to wait")
            assert Agent().read_pii(quick_gate) is None
            since = postgres.sql("SELECT now()")
            polls = (
                f"pg_stat_activity WHERE query LIKE 'SELECT virtual%' AND query_start > '{since}'"
            )
            wait_until(lambda: count(polls), "the follower to look")
        assert late.result() is None
        entries = quick.entries()
        follower.wait_for(entries)
    assert [it["tool_name"] for it in entries if it["tool_name"]] == ["chat.post", "crm.query"]


def test_a_follower_goes_back_when_the_store_does(serve, guard, agent, follower, directory):
    service = serve()
    gate = guard(service)
    run([tools.TOOLGATE, "backup", "copy.db", "--state=state.db"], cwd=directory)
    for state, calls in ("state.db", 3), ("copy.db", 10), ("new.db", 1):
        service.stop()
        service = serve(state=state, port=service.port)
        for _ in range(calls):
            wait_until(lambda: agent.read_pii(gate) is None, "an allowed call")
        with follower.start(service) as tail:
            follower.wait_for(service.entries())
            follower.wait_for_cursor(service.entries()[-1])
        assert ("restored or replaced" in tail.log) == (state != "state.db")


def test_a_line_that_was_cut_off_does_not_spoil_the_next(service, follower):
    follower.output.write_text('{"call_id":nu')
    with follower.start(service):
        follower.wait_for(service.entries())


def test_the_cursor_stays_behind_lines_that_nobody_took(service, follower):
    tail = [str(tools.TOOLGATE), "audit", "tail", "-f", "--cursor-file", str(follower.cursor)]
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(tail, env=service.command_env, stdout=writer, timeout=30, check=True)
    os.close(writer)
    assert not follower.cursor.exists()

    follower.cursor.write_text("12")
    assert "no cursor file" in run(tail, env=service.command_env).stderr
    follower.cursor.unlink()
    assert "INVALID_BEARER_TOKEN" in service.command(*tail[1:], token="revoked").stderr


def test_the_documented_rsyslog_recipe_delivers_every_entry(
    service, gate, agent, follower, tmp_path
):
    page = (tools.ROOT / "docs/siem.md").read_text()
    recipe = re.search(r"```text\n(global.*?)```", page, re.DOTALL)[1]
    port = free_port()
    for documented, ours in [
        ("/var/log/toolgate", tmp_path),
        ("/var/spool/rsyslog", tmp_path),
        ("siem.example", "127.0.0.1"),
        ('"514"', f'"{port}"'),
    ]:
        assert documented in recipe
        recipe = recipe.replace(documented, str(ours))
    (tmp_path / "shipper.conf").write_text(recipe)
    received = tmp_path / "received"
    received.touch()
    (tmp_path / "siem.conf").write_text(
        f"""global(maxMessageSize="256k")
        module(load="imtcp") input(type="imtcp" address="127.0.0.1" port="{port}")
        template(name="line" type="string" string="%msg%\\n")
        if $programname == "toolgate" then
            action(type="omfile" file="{received}" template="line")"""
    )

    def rsyslog(name):
        files = ["-f", tmp_path / f"{name}.conf", "-i", tmp_path / f"{name}.pid"]
        return Process([tools.daemon("rsyslogd"), "-n", *files])

    def has_all():
        lines = received.read_text().splitlines(keepends=True)
        delivered = [json.loads(line) for line in lines if line.endswith("\n")]
        return all(entry in delivered for entry in service.entries())

    with follower.start(service), rsyslog("shipper"):
        agent.read_pii(gate)
        Agent("Zoë 😀").call(gate, "a\nb")
        follower.wait_for(service.entries())
        with rsyslog("siem"):
            wait_until(has_all, "the entries from before the SIEM was up", 60)
            agent.post_to_chat(gate)
            wait_until(has_all, "a new entry")
