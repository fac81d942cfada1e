"""Backing up and starting a SQLite store."""

import shutil

from harness import tools
from harness.process import run
from service.example import startup_failure
from service.load import Load, assert_chains_verify


def backup(directory, *arguments):
    return run([tools.TOOLGATE, "backup", *arguments], cwd=directory)


def test_a_backup_under_load_is_a_whole_store_with_its_key(
    service, serve, gate, guard, agent, directory
):
    agent.read_pii(gate)
    with Load(gate) as load:
        load.wait_for_allowed(50)
        before = service.entries()
        done = backup(directory, "copy.db", "--state=state.db")
        load.wait_for_allowed(50)
    assert (done.returncode, set(load.outcomes)) == (0, {None}), done.stderr
    assert {path.stat().st_mode & 0o777 for path in directory.glob("copy.db*")} == {0o600}

    restored = serve(state="copy.db")
    assert restored.entries()[: len(before)] == before
    assert restored.get("/audit/public-key") == service.get("/audit/public-key")
    assert agent.post_to_chat(guard(restored)) == "POLICY_DENY"
    assert_chains_verify(restored, directory)


def test_a_backup_replaces_nothing_and_says_what_it_cannot_copy(service, directory):
    files = set(directory.iterdir())
    for arguments, message in [
        (["catalog.json", "--state=state.db"], "exists"),
        (["copy.db"], "there is no store"),
        (["copy.db", "--state=catalog.json"], "not a database"),
        (["nowhere/copy.db", "--state=state.db"], "cannot write"),
        (["copy.db", "--state=postgres://db/toolgate"], "pg_dump"),
    ]:
        done = backup(directory, *arguments)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert set(directory.iterdir()) == files


def test_a_store_without_its_key_gets_a_new_one_only_when_asked(service, serve, directory):
    key = service.get("/audit/public-key")
    service.stop()
    shutil.move(directory / "state.db.key", directory / "lost")
    assert "state.db.key is missing" in startup_failure(serve)
    renewed = serve("--key-file", "state.db.key").wait_for_log("signed with a new key")
    assert serve().get("/audit/public-key") == renewed.get("/audit/public-key") != key


def test_first_starts_at_once_make_one_store(each_database, serve):
    services = [it.wait_for_ports() for it in [serve(wait=False) for _ in range(6)]]
    assert len({service.get("/audit/public-key")["public_key"] for service in services}) == 1


def test_the_file_of_a_stopped_store_is_whole(serve, guard, agent, directory):
    service = serve()
    agent.read_pii(guard(service))
    entries = service.entries()
    assert service.stop() == 0
    for suffix in "", ".key":
        shutil.copy(directory / f"state.db{suffix}", directory / f"copy.db{suffix}")
    assert serve(state="copy.db").entries()[: len(entries)] == entries
