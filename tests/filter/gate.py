"""A listener with the filter on it, as a test uses it."""

from filter.examples import LIST, names
from harness import client, rpc
from harness.envoy import Listener

TRAILERS = {"x-end": "1"}


class Gate(Listener):
    def begin(self, message, headers=None, **options):
        return client.begin(self.port, message, headers, **options)

    def post(self, message, headers=None, **options):
        return client.post(self.port, message, headers, **options)

    def get(self, path="/mcp", headers=None, **options):
        return client.get(self.port, path, headers, **options)

    def call(self, name, arguments=None, headers=None, **options):
        return self.post(rpc.call(name, arguments or {}), headers, **options)

    def tool_names(self, headers=None):
        return names(self.post(LIST, headers).json)

    def post_every_way(self, message, headers=None):
        """On HTTP/1.1 and HTTP/2, in one chunk and in many, with trailers and without."""
        size = len(rpc.encode(message))
        return [
            self.post(message, headers, http2=http2, cuts=cuts, trailers=trailers)
            for http2 in (False, True)
            for cuts in ((), sorted({1, size // 2, size - 1}))
            for trailers in (None, TRAILERS)
        ]

    def assert_received_nothing(self, upstream):
        """No body byte reached the server; with the buffer filter, no header either."""
        # A request that passes shows that the earlier ones have had their time to arrive.
        barrier = rpc.request("ping", id="barrier")
        assert self.post(barrier, {"x-caller": "barrier"}).json == rpc.result({}, "barrier")
        assert upstream.bodies() == [rpc.encode(barrier)]
        if self.buffer:
            assert len(upstream.requests) == 1
