"""Idle sessions, wrong clocks and retention."""

from harness.process import wait_until
from service.clock import Clock
from service.reports import report_refusals


def callers(count):
    return [f"caller-{number}" for number in range(count)]


def test_a_clock_that_jumps_clears_no_label(each_database, serve, guard, agent, directory):
    clock = Clock(directory)
    gate = guard(serve(env=clock.env))
    clock.set("-25h")
    assert agent.read_pii(gate) is None
    for setting in "+0", "+25h", "+0":
        clock.set(setting)
        assert agent.post_to_chat(gate) == "POLICY_DENY"


def test_a_start_with_a_wrong_clock_clears_no_label_for_good(
    each_database, serve, guard, agent, directory
):
    assert agent.read_pii(guard(serve())) is None
    clock = Clock(directory, "+25h")
    ahead = guard(serve(env=clock.env))
    # On SQLite nothing tells such a start from one after a day's pause.
    assert agent.post_to_chat(ahead) == ("POLICY_DENY" if each_database == "postgres" else None)
    clock.set("+0")
    assert agent.post_to_chat(ahead) == "POLICY_DENY"


def test_sessions_that_expire_together_are_all_signed_and_forgotten(each_store, serve, sql):
    report_refusals(serve("--idle-expiry", "1s"), callers(1200))
    unsigned = "SELECT count(*) FROM toolgate_audit_sessions WHERE seal IS NULL"
    wait_until(lambda: sql(unsigned) == "0", "every session's signature")
    assert sql("SELECT count(*) FROM toolgate_callers") == "0"


def test_retention_deletes_closed_sessions_whole_and_says_so(each_store, sql, serve, guard, agent):
    service = serve("--retention", "1s")
    gate = guard(service)
    agent.read_pii(gate)
    closed = agent.session(service)
    service.admin("POST", f"/sessions/{closed}/close")
    (entry,) = wait_until(lambda: service.own_entries("sessions_deleted"), "the deletion's entry")
    assert entry["detail"]["count"] == 1
    assert service.admin("GET", f"/audit/export?session_id={closed}").status == 404
    assert service.entries(session_id=closed) == []
    rows, kept = "SELECT count(*) FROM toolgate_audit_entries", len(service.entries())
    wait_until(lambda: sql(rows) == str(kept), "the rows to go")
    assert agent.post_to_chat(gate) == "POLICY_DENY"


def test_kills_during_retention_leave_no_deletion_uncounted(each_store, serve, sql):
    filler = serve("--idle-expiry", "1s")
    report_refusals(filler, callers(4000))
    sealed = "SELECT count(*) FROM toolgate_audit_sessions WHERE seal IS NOT NULL"
    wait_until(lambda: sql("SELECT count(*) FROM toolgate_callers") == "0", "every session's end")
    unsigned = "SELECT count(*) FROM toolgate_audit_sessions WHERE seal IS NULL"
    wait_until(lambda: sql(unsigned) == "0", "every session's signature")
    filler.stop()
    total = int(sql(sealed))
    observer = serve()

    def kept():
        sessions = observer.get("/sessions", all="true", limit=10_000)["sessions"]
        return sum(session["closed_at"] is not None for session in sessions)

    def counted():
        return sum(it["detail"]["count"] for it in observer.own_entries("sessions_deleted"))

    left, kills = total, 0
    while left:
        # Two at once, so that both pick the same sessions.
        sweepers = [serve("--retention", "1s", wait=False) for _ in range(2)]
        wait_until(lambda left=left: counted() > total - left, "a deletion")
        for sweeper in sweepers:
            sweeper.kill()
        # A commit that was on its way may still arrive between the two readings.
        wait_until(lambda: kept() + counted() == total, "the count to match", 5)
        left, kills = kept(), kills + 1
    assert kills > 1 and counted() == total

    serve("--retention", "1s")
    rows = "SELECT count(*) FROM toolgate_audit_entries"
    wait_until(lambda: sql(rows) == str(len(observer.entries())), "the rows to go")
