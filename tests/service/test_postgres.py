"""How the service connects to PostgreSQL, and follows it to another server."""

import signal
import socket
import tempfile
from pathlib import Path

from cryptography import x509

from harness.postgres import Postgres
from harness.process import wait_until
from service.example import Agent, startup_failure
from service.load import Load, assert_all_are_accounted_for
from service.pki import Authority


def test_tls_is_verified_both_ways(serve, guard, agent, tmp_path):
    authority, other = Authority(tmp_path), Authority(tmp_path, "other-ca")
    own, user = authority.issue("postgres"), authority.issue("toolgate", x509.DNSName("toolgate"))
    files = {
        "server.crt": own.cert.read_text(),
        "server.key": own.key.read_text(),
        "ca.crt": authority.cert.read_text(),
        "pg_hba.conf": "hostssl all all 127.0.0.1/32 cert",
    }
    with Postgres(files=files, ssl="on", ssl_ca_file="ca.crt", fsync="off") as database:
        url = f"{database.url()}?sslcert={user.cert}&sslkey={user.key}"
        trusting = f"{url}&sslmode=verify-full&sslrootcert={authority.cert}"
        assert agent.read_pii(guard(serve(state=trusting))) is None
        for wrong in url, f"{url}&sslrootcert={other.cert}":
            assert "`sslrootcert`" in startup_failure(serve, state=wrong)
        misnamed = trusting.replace("127.0.0.1", "localhost") + "&hostaddr=127.0.0.1"
        assert "not valid for name" in startup_failure(serve, state=misnamed)
        paths = {"PGSSLROOTCERT": authority.cert, "PGSSLCERT": user.cert, "PGSSLKEY": user.key}
        assert serve(state=database.url(), env={name: str(it) for name, it in paths.items()}).ready


def test_plain_text_is_refused_where_a_setting_implies_tls(postgres, serve, tmp_path):
    url = postgres.url().replace("toolgate@", "toolgate:hunter2@")
    for query, env in [
        ("sslmode=require", {}),
        (f"sslrootcert={Authority(tmp_path).cert}", {}),
        ("", {"PGSSLMODE": "verify-full"}),
    ]:
        failure = startup_failure(serve, state=f"{url}?{query}", env=env)
        assert "does not support TLS" in failure and "hunter2" not in failure


def test_a_socket_can_stand_for_the_host(serve, guard, agent):
    with tempfile.TemporaryDirectory() as sockets:
        Path(sockets).chmod(0o777)
        with Postgres(unix_socket_directories=sockets, fsync="off") as database:
            url = f"postgres://toolgate:pw@/postgres?host={sockets}&port={database.port}"
            assert agent.read_pii(guard(serve(state=url))) is None


def test_a_host_that_hangs_is_left(postgres, new_database, serve, guard, agent):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        first = f"127.0.0.1:{silent.getsockname()[1]}"
        url = postgres.url(new_database()).replace("@", f"@{first},")
        assert agent.read_pii(guard(serve(state=url))) is None


def test_a_database_in_latin1_takes_any_caller(postgres, new_database, serve, guard):
    service = serve(state=postgres.url(new_database("ENCODING LATIN1 TEMPLATE template0")))
    gate, agent = guard(service), Agent("Zoë 李 😀")
    add = ["exception", "add", "修理", "--server=Records", "--reason=火事", "--authorized-by=李"]
    assert service.command(*add).returncode == 0
    assert (agent.read_pii(gate), agent.call(gate, "道具")) == (None, "TOOL_NOT_IN_CATALOG")
    assert [it["tool_name"] for it in agent.calls(service)] == ["crm.query", "道具"]
    claim = service.admin("POST", f"/sessions/{agent.session(service)}/close").json
    assert claim["gateway"]["catalog_exceptions"][0]["reason"] == "火事"


def test_a_read_only_database_is_not_ready(postgres, new_database, serve):
    name = new_database()
    service = serve(state=postgres.url(name))
    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    wait_until(lambda: not service.ready, "readiness to end")
    service.wait_for_log("the database is read-only")
    postgres.sql(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    wait_until(lambda: service.ready, "readiness to return")


def test_promoting_a_synchronous_standby_loses_no_allowed_call(serve, guard, upstream, tmp_path):
    with Postgres() as primary, Postgres(primary=primary) as standby:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        state = "SELECT sync_state FROM pg_stat_replication"
        wait_until(lambda: primary.sql(state) == "sync", "the standby to be synchronous")
        url = primary.url().replace("@", f"@127.0.0.1:{standby.port},")
        replicas = [serve(state=url) for _ in range(2)]
        gate, marked = guard(*replicas), Agent()
        with Load(gate) as load:
            load.wait_for_allowed(200)
            assert marked.read_pii(gate) is None
            primary.stop(signal.SIGKILL)
            assert standby.sql("SELECT pg_promote()") == "t"
            load.wait_for_allowed(200)
        assert set(load.outcomes) == {None, "AUTHZ_UNAVAILABLE"}
        wait_until(lambda: all(replica.ready for replica in replicas), "both replicas")
        assert marked.post_to_chat(gate) == "POLICY_DENY"
        assert_all_are_accounted_for(replicas[0], upstream, tmp_path)
