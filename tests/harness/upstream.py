"""An MCP server that records every byte it receives, and answers as a test tells it to."""

import contextlib
import json
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

from . import rpc
from .catalog import Json
from .process import free_port, wait_until
from .wire import End, Head, Headers, Http1, Http2, fields_of

SSE = {"content-type": "text/event-stream"}
JSON = {"content-type": "application/json"}


class Exchange:
    """A request, from its headers on, and the means to answer it."""

    def __init__(self, wire: Http1 | Http2, head: Head) -> None:
        self._wire = wire
        self.fields = head.fields
        self.headers = dict(head.fields)
        self.method = self.headers[":method"]
        self.path = self.headers[":path"]
        self.body = b""
        """What has arrived so far."""
        self.trailers: dict[str, str] | None = None
        self.settled = False
        """No more of the body will come."""

    def read(self) -> bytes:
        while self.trailers is None:
            part = self._wire.receive()
            if isinstance(part, End):
                self.trailers = dict(part.trailers)
                self.settled = True
            elif isinstance(part, bytes):
                self.body += part
        return self.body

    @property
    def json(self) -> Any:
        return json.loads(self.read())

    def respond(self, message: object = b"", status: int = 200, headers: Headers = JSON) -> None:
        body = rpc.encode(message)
        self.start([*fields_of(headers), ("content-length", str(len(body)))], status)
        self._wire.send_data(body, end=True)

    def answer(self, result: object) -> None:
        self.respond(rpc.result(result, self.json["id"]))

    def stream(
        self, chunks: Iterable[bytes], headers: Headers = SSE, trailers: Headers | None = None
    ) -> None:
        self.start(headers)
        for chunk in chunks:
            self.send(chunk)
            time.sleep(0.002)  # Lets Envoy see each chunk by itself.
        self.finish(trailers)

    def start(self, headers: Headers = SSE, status: int = 200) -> None:
        self._wire.send_head([(":status", str(status)), *fields_of(headers)])

    def send(self, data: bytes) -> None:
        self._wire.send_data(data)

    def finish(self, trailers: Headers | None = None) -> None:
        self._wire.send_end(fields_of(trailers))


Handler = Callable[[Exchange], None]


class Upstream:
    """Speaks HTTP/1.1 and HTTP/2. `handler` is called as soon as a request's headers arrive."""

    def __init__(self, tools: Iterable[Json] = (), address: tuple[str, int] | None = None) -> None:
        self._initial_tools = list(tools)
        self.reset()
        host, self.port = address or ("127.0.0.1", free_port())
        self.url = f"http://{host}:{self.port}/mcp"
        self._listener = socket.create_server((host, self.port), backlog=1024)
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self) -> None:
        self.requests: list[Exchange] = []
        self.handler: Handler = self.serve_mcp
        self.tools = list(self._initial_tools)
        self.call_result: object = rpc.text_result("done")

    def bodies(self) -> list[bytes]:
        """All the body bytes received, by request, once no request is still arriving."""
        wait_until(lambda: all(request.settled for request in self.requests), "requests to end")
        return [request.body for request in self.requests if request.body]

    def calls(self) -> list[Json]:
        """The `params` of each tools/call received."""
        messages = [json.loads(body) for body in self.bodies()]
        return [message["params"] for message in messages if message.get("method") == "tools/call"]

    def on_request(self, handler: Handler) -> None:
        """Like setting `handler`, but it is called once the whole request has arrived."""

        def read_then_handle(exchange: Exchange) -> None:
            exchange.read()
            handler(exchange)

        self.handler = read_then_handle

    def by_hand(self) -> Callable[[], Exchange]:
        """Leaves requests unanswered, and returns a function that waits for the next whole one."""
        arrived: queue.Queue[Exchange] = queue.Queue()
        self.on_request(arrived.put)
        return lambda: arrived.get(timeout=30)

    def serve_mcp(self, exchange: Exchange) -> None:
        """The default handler: lists `tools`, and answers every call with `call_result`."""
        if not exchange.read():
            return exchange.respond(status=405)
        message = exchange.json
        if "id" not in message or message.get("method") is None:
            return exchange.respond(status=202, headers={})
        exchange.respond(self.reply_to(message))

    def reply_to(self, request: Json) -> Json:
        result: object
        match request["method"]:
            case "initialize":
                result = {
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "recorder", "version": "1"},
                }
            case "server/discover":
                error = {"code": -32601, "message": "Method not found"}
                return {"jsonrpc": "2.0", "id": request["id"], "error": error}
            case "tools/list":
                result = {"tools": self.tools}
            case "tools/call":
                result = self.call_result
            case _:
                result = {}
        return rpc.result(result, request["id"])

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            http2 = connection.recv(4, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI "
            wire = (Http2 if http2 else Http1)(connection, client=False)
            while isinstance(head := wire.receive(), Head):
                exchange = Exchange(wire, head)
                self.requests.append(exchange)
                try:
                    self.handler(exchange)
                    exchange.read()
                except json.JSONDecodeError:
                    exchange.respond(b"the server cannot read this", 400, {})
                finally:
                    exchange.settled = True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
