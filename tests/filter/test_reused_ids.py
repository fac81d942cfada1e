"""A client that sends id 1 every time, against unmodified servers on the Python SDKs.

These servers send an answer to whichever request last came with its id.
"""

import contextlib
import uuid

import pytest

from filter.examples import (
    ADA,
    BOB,
    HEADER_IDENTITY,
    MARKER,
    assert_redacted,
    assert_redacted_answer,
)
from harness import client, peers, rpc
from harness.process import wait_until
from harness.session import open_session

TRANSPORTS = ["streamable-http", "http-sse"]
CANCEL = rpc.notification("notifications/cancelled", requestId=1)


@pytest.fixture(params=peers.PYTHON_SDKS)
def sdk(request):
    return request.param


@pytest.fixture
def bank(banks, sdk):
    return banks(sdk, "streamable-http")


@pytest.fixture(params=TRANSPORTS)
def any_bank(request, banks, sdk):
    return banks(sdk, request.param)


def port_of(guard, bank, **keys):
    return guard(bank.catalog, port=bank.port, **keys).port


@pytest.fixture(params=["one proxy", "two proxies"])
def ports(request, guard, other_guard, bank):
    second = guard if request.param == "one proxy" else other_guard
    return port_of(guard, bank), port_of(second, bank)


class Held:
    """A request with id 1, whose handler is waiting in the server."""

    def __init__(self, bank, session, name, port=None):
        self.bank, self.session, self.hold = bank, session, uuid.uuid4().hex
        if name == "statement":
            request = rpc.request("resources/read", {"uri": f"bank://statements/{self.hold}"})
        else:
            request = rpc.call(name, {"hold": self.hold})
        self.answers = session.begin(request, port)
        wait_until(lambda: self.answers or self.state == "waiting", "the handler to wait")
        assert self.answers == []

    @property
    def state(self):
        return self.bank.state(self.hold)

    def release(self):
        """Returns the server's answer, on whichever stream it comes."""
        with self.session.expecting_an_answer():
            self.bank.release(self.hold)
        return self.session.answers[-1]


def assert_found(message):
    assert (message["id"], message["result"]["content"]) == (1, [{"type": "text", "text": "found"}])


def assert_both_tools_answer(session):
    assert_found(session.ask(rpc.call("lookup", {})))
    assert_redacted_answer(session.ask(rpc.call("balance", {})))


def test_directly_the_server_gives_one_calls_result_to_another(bank):
    """What the tests below guard against."""
    with open_session(bank.port) as session:
        balance = Held(bank, session, "balance")
        lookup = Held(bank, session, "lookup")
        balance.release()
        assert lookup.answers[0]["result"]["structuredContent"] == {"ok": True, "pin": MARKER}


def test_a_call_does_not_get_the_result_of_one_that_is_still_running(bank, ports):
    first, second = ports
    with open_session(first) as session:
        balance = Held(bank, session, "balance")
        lookup = Held(bank, session, "lookup", second)
        assert_redacted_answer(balance.release())
        assert_found(lookup.release())
        assert [*balance.answers, *lookup.answers] == session.answers[-2:]


def test_an_answer_to_another_method_does_not_end_a_calls_check(bank, ports):
    first, second = ports
    with open_session(first) as session:
        statement = Held(bank, session, "statement")
        balance = Held(bank, session, "balance")
        read = statement.release()
        lookup = Held(bank, session, "lookup", second)
        assert_redacted_answer(balance.release())
        assert_found(lookup.release())
        assert (read["id"], read["result"]["contents"][0]["text"]) == (1, "a statement")
        assert [*statement.answers, *balance.answers, *lookup.answers] == session.answers[-3:]


def test_over_http_and_sse_each_answer_gets_its_own_check(guard, banks, sdk):
    bank = banks(sdk, "http-sse")
    with open_session(port_of(guard, bank), "http-sse") as session:
        lookup = Held(bank, session, "lookup")
        balance = Held(bank, session, "balance")
        assert_redacted_answer(balance.release())
        assert_found(lookup.release())


def test_an_abandoned_call_locks_nobody_out(guard, bank):
    port, hold = port_of(guard, bank), uuid.uuid4().hex
    with open_session(port) as session:
        with client.begin(port, rpc.call("balance", {"hold": hold}), session.headers):
            bank.wait_for_state(hold, "waiting")
        assert_both_tools_answer(session)
        lookup = Held(bank, session, "lookup")
        bank.release(hold)
        bank.wait_for_state(hold, "released")
        assert_found(lookup.release())


def test_cancelling_stops_the_tool_and_locks_nobody_out(guard, any_bank, sdk):
    # Only 2.x over HTTP+SSE leaves a cancelled request unanswered.
    is_answered = (sdk, any_bank.transport) != ("python-2", "http-sse")
    with open_session(port_of(guard, any_bank), any_bank.transport) as session:
        for name in ("balance", "lookup"):
            held = Held(any_bank, session, name)
            with session.expecting_an_answer() if is_answered else contextlib.nullcontext():
                session.notify(CANCEL)
            any_bank.wait_for_state(held.hold, "cancelled")
            assert_both_tools_answer(session)


def test_cancelling_stops_the_latest_call_with_the_id(guard, bank):
    with open_session(port_of(guard, bank)) as session:
        earlier = Held(bank, session, "balance")
        later = Held(bank, session, "lookup")
        with session.expecting_an_answer():
            session.notify(CANCEL)
        assert (earlier.state, later.state) == ("waiting", "cancelled")
        assert [(answer["id"], "error" in answer) for answer in later.answers] == [(1, True)]
        assert_redacted_answer(earlier.release())


def test_cancelling_through_another_proxy_stops_nothing(guard, other_guard, bank):
    with open_session(port_of(guard, bank)) as session:
        balance = Held(bank, session, "balance")
        session.notify(CANCEL, port_of(other_guard, bank))
        assert session.ask(rpc.request("ping", id=2)) == rpc.result({}, 2)
        assert_redacted_answer(balance.release())


def test_a_caller_cannot_cancel_anothers_call(guard, bank):
    port = port_of(guard, bank, identity=HEADER_IDENTITY)
    with open_session(port, headers=ADA) as session:
        balance = Held(bank, session, "balance")
        assert client.post(port, CANCEL, session.headers | BOB).status == 202
        assert session.ask(rpc.request("ping", id=2)) == rpc.result({}, 2)
        assert_redacted_answer(balance.release())


@pytest.mark.parametrize("name", ["python-2", "typescript-1", "typescript-2"])
def test_an_official_client_stops_the_tool_by_cancelling(guard, any_bank, name):
    """It asks within the session, since the end of a session stops tools too."""
    hold = {"hold": uuid.uuid4().hex}
    url = f"http://127.0.0.1:{port_of(guard, any_bank)}{any_bank.path}"
    steps = [
        peers.call("balance", hold, cancel=True),
        peers.call("ending", hold),
        peers.call("balance"),
    ]
    cancelled, ending, balance = peers.run_client(name, url, steps, transport=any_bank.transport)
    assert cancelled == {"cancelled": True}
    assert ending["result"]["content"][0]["text"] == "cancelled"
    assert_redacted(balance["result"])


def disconnected_call(port, session, hold):
    """Starts a call whose stream the server closes. Returns the headers that resume it."""
    call = rpc.call("balance", {"hold": hold, "disconnect": True})
    events = client.post(port, call, session.headers).events()
    *_, last = (event["id"] for event in events if "id" in event)
    return session.headers | {"last-event-id": last}


def test_a_resumed_stream_brings_its_own_result_after_the_id_was_used_again(guard, banks, sdk):
    bank = banks(sdk, "streamable-http", resumable=True)
    port, hold = port_of(guard, bank), uuid.uuid4().hex
    with open_session(port) as session:
        resuming = disconnected_call(port, session, hold)
        assert_both_tools_answer(session)
        bank.release(hold)
        bank.wait_for_state(hold, "released")
        with client.get(port, headers=resuming) as resumed:
            assert_redacted_answer(next(resumed.messages()))


def test_a_stream_that_is_resumed_at_another_proxy_brings_an_error(guard, other_guard, banks, sdk):
    bank = banks(sdk, "streamable-http", resumable=True)
    port, hold = port_of(guard, bank), uuid.uuid4().hex
    with open_session(port) as session:
        resuming = disconnected_call(port, session, hold)
        bank.release(hold)
        bank.wait_for_state(hold, "released")
        with client.get(port_of(other_guard, bank), headers=resuming) as resumed:
            error = next(resumed.messages())
        assert (error["id"], rpc.error_code(error)) == (1, "RESPONSE_UNMATCHED")


def test_two_proxies_can_be_chained(guard, other_guard, any_bank):
    inner = port_of(other_guard, any_bank)
    outer = guard(any_bank.catalog, port=inner)
    with open_session(outer.port, any_bank.transport) as session:
        balance = Held(any_bank, session, "balance")
        lookup = Held(any_bank, session, "lookup")
        assert_redacted_answer(balance.release())
        assert_found(lookup.release())
        cancelled = Held(any_bank, session, "balance")
        session.notify(CANCEL)
        any_bank.wait_for_state(cancelled.hold, "cancelled")
