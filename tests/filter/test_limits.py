"""Large messages pass up to the limits, and past them get an error that names the limit."""

import pytest

from filter.examples import MARKER, assert_refused
from harness import rpc
from harness.upstream import JSON, SSE

MIB = 1 << 20


def call_of_size(size):
    empty = len(rpc.encode(rpc.call("lookup", {"q": ""})))
    return rpc.encode(rpc.call("lookup", {"q": "x" * (size - empty)}))


def image(size):
    return rpc.result({"content": [{"type": "image", "mimeType": "image/png", "data": "A" * size}]})


def serve(upstream, message, label):
    body = rpc.encode(message) if label == JSON else rpc.event(message)
    upstream.on_request(lambda exchange: exchange.stream([body], label))


@pytest.mark.parametrize("http2", [False, True])
def test_a_request_passes_up_to_the_last_byte_of_the_limit(guard, upstream, buffer, http2):
    gate = guard(buffer=buffer)
    for cuts in ((), (MIB,)):
        refused = gate.post(call_of_size(4 * MIB + 1), http2=http2, cuts=cuts)
        assert refused.status == 413
        assert_refused(refused, "REQUEST_TOO_LARGE", id=None)
        assert "request_bytes" in refused.json["error"]["message"]
    assert gate.post(call_of_size(4 * MIB), http2=http2).error_code is None
    assert [len(body) for body in upstream.bodies()] == [4 * MIB]


def test_a_request_past_envoys_own_buffer_is_not_forwarded(guard, upstream):
    gate = guard(buffer=False, listener={"buffer_bytes": MIB})
    assert gate.post(call_of_size(2 * MIB)).status == 413
    gate.assert_received_nothing(upstream)


@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
@pytest.mark.parametrize("buffer_bytes", [32 << 10, 32 * MIB])
def test_a_10_mib_image_passes_whatever_envoys_buffer(guard, upstream, label, buffer_bytes):
    gate = guard(listener={"buffer_bytes": buffer_bytes})
    serve(upstream, image(10 * MIB), label)
    assert gate.call("lookup").json == image(10 * MIB)


@pytest.mark.parametrize("label", [JSON, SSE], ids=["json", "sse"])
def test_a_result_past_the_limit_becomes_an_error_and_the_next_call_works(gate, upstream, label):
    serve(upstream, image(16 * MIB), label)
    response = gate.call("lookup")
    assert_refused(response, "RESPONSE_TOO_LARGE")
    assert "result_bytes" in response.json["error"]["message"]
    assert len(response.body) < 1000
    upstream.reset()
    assert gate.call("lookup").error_code is None


def test_the_limit_applies_to_each_event_and_not_to_the_stream(guard, upstream):
    note = rpc.notification("notifications/message", data="x" * 800)
    chunks = [rpc.event(note) * 50, rpc.event(image(10))]
    upstream.on_request(lambda exchange: exchange.stream(chunks))
    response = guard(limits={"result_bytes": 1000}).call("lookup")
    assert list(response.messages()) == [note] * 50 + [image(10)]


def test_the_tail_of_an_oversized_event_is_not_read_as_a_new_one(guard, upstream):
    chunks = [
        b"data: " + b"x" * 2000,
        rpc.event(rpc.notification("notifications/message", data=MARKER)),
    ]
    upstream.on_request(lambda exchange: exchange.stream(chunks))
    response = guard(limits={"result_bytes": 1000}).call("lookup")
    assert_refused(response, "RESPONSE_TOO_LARGE")
