"""A raw HTTP client for the ports that tests open."""

import contextlib
import http.client
import json
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from . import rpc
from .catalog import Json
from .wire import End, Fields, Head, Headers, Http1, Http2, fields_of

MCP_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


class Stream:
    """One request on a connection of its own: sent piece by piece, and read as it arrives."""

    def __init__(
        self,
        port: int,
        method: str = "POST",
        path: str = "/mcp",
        headers: Headers | None = None,
        *,
        http2: bool = False,
        has_body: bool = True,
        host: str | None = None,
        timeout: float = 30.0,
        address: str = "127.0.0.1",
    ) -> None:
        """`headers` go over MCP's usual ones; an empty value removes one."""
        self.socket = socket.create_connection((address, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wire = (Http2 if http2 else Http1)(self.socket, client=True)
        self._headers: dict[str, str] | None = None
        self._reading_headers = threading.Lock()
        self._received = bytearray()
        self._trailers: Fields | None = None
        given = fields_of(headers)
        usual = [field for field in MCP_HEADERS.items() if field[0] not in dict(given)]
        line = {
            ":method": method,
            ":scheme": "http",
            ":authority": host or f"{address}:{port}",
            ":path": path,
        }
        fields = [*line.items(), *usual, *(field for field in given if field[1])]
        self._wire.send_head(fields, end=not has_body)

    def send(self, data: bytes, *, end: bool = False) -> None:
        # A refusal can come, and close the connection, before the request is all sent.
        with contextlib.suppress(ConnectionError):
            self._wire.send_data(data, end=end)

    def send_trailers(self, trailers: Headers) -> None:
        with contextlib.suppress(ConnectionError):
            self._wire.send_end(fields_of(trailers))

    # Not a `cached_property`: in Python 3.11 all streams would wait on one lock.
    @property
    def headers(self) -> dict[str, str]:
        """Any thread may wait for these, even while another reads the body."""
        with self._reading_headers:
            if self._headers is None:
                head = self._wire.receive()
                if not isinstance(head, Head):
                    raise ConnectionError("the stream ended before its headers")
                self._headers = dict(head.fields)
            return self._headers

    @property
    def status(self) -> int:
        return int(self.headers[":status"])

    def chunks(self) -> Iterator[bytes]:
        """The body from its start, as it arrives."""
        position = 0
        while self.headers:
            if position < len(self._received):
                chunk, position = bytes(self._received[position:]), len(self._received)
                yield chunk
            elif self._trailers is not None:
                return
            elif isinstance(part := self._wire.receive(), End):
                self._trailers = part.trailers
                self.close()
            elif isinstance(part, bytes):
                self._received += part

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks())

    @property
    def trailers(self) -> dict[str, str]:
        return dict(self.read()._trailers or [])

    def read(self) -> Self:
        """Waits for the end of the response."""
        for _ in self.chunks():
            pass
        return self

    def events(self) -> Iterator[dict[str, str]]:
        return rpc.read_events(self.chunks())

    def messages(self) -> Iterator[Json]:
        """The JSON-RPC messages of a JSON body, or of an event stream as they arrive."""
        if "text/event-stream" not in self.headers.get("content-type", "").lower():
            yield json.loads(self.body)
            return
        for event in self.events():
            if event.get("data") and event.get("event") in (None, "", "message"):
                yield json.loads(event["data"])

    @property
    def json(self) -> Any:
        """The JSON body, or a stream's last message."""
        return list(self.messages())[-1]

    @property
    def error_code(self) -> str | None:
        return rpc.error_code(self.json)

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<response {self._headers} {bytes(self._received[:600])!r}>"


def begin(
    port: int,
    message: object,
    headers: Headers | None = None,
    *,
    method: str = "POST",
    path: str = "/mcp",
    host: str | None = None,
    http2: bool = False,
    cuts: Sequence[int] = (),
    trailers: Headers | None = None,
    address: str = "127.0.0.1",
) -> Stream:
    """Sends a whole request, in separate chunks at the offsets `cuts`, and does not wait."""
    body = rpc.encode(message)
    fields = fields_of(headers)
    if http2 or not (cuts or trailers):
        fields.append(("content-length", str(len(body))))
    stream = Stream(port, method, path, fields, http2=http2, host=host, address=address)
    for start, stop in zip([0, *cuts], cuts, strict=False):
        stream.send(body[start:stop])
        time.sleep(0.002)  # Lets Envoy see each chunk by itself.
    stream.send(body[cuts[-1] if cuts else 0 :], end=not trailers)
    if trailers:
        stream.send_trailers(trailers)
    return stream


def post(port: int, message: object, headers: Headers | None = None, **options: Any) -> Stream:
    """As `begin`, and waits for the whole response."""
    return begin(port, message, headers, **options).read()


def get(port: int, path: str = "/mcp", headers: Headers | None = None, **options: Any) -> Stream:
    """Sends a GET, and does not wait."""
    return Stream(port, "GET", path, headers, has_body=False, **options)


class Connection:
    """Requests one after another on one HTTP/1.1 connection, and so on one of Envoy's workers."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        self._connection.connect()
        self._connection.auto_open = 0

    def send(
        self, message: object | None, headers: Mapping[str, str], path: str = "/mcp"
    ) -> tuple[int, bytes]:
        """The status and body of the response to a POST, or without a message to a GET."""
        method = "GET" if message is None else "POST"
        body = None if message is None else rpc.encode(message)
        self._connection.request(method, path, body, {**MCP_HEADERS, **headers})
        response = self._connection.getresponse()
        return response.status, response.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
