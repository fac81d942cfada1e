"""An MCP session whose messages a test writes itself, so that it chooses their ids."""

import contextlib
import json
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping

from . import client, rpc
from .catalog import Json
from .process import wait_until

REVISION = "2025-11-25"


class Session:
    """Collects the answers from all of its streams, in the order of their arrival."""

    def __init__(self, port: int, headers: Mapping[str, str]) -> None:
        self.port = port
        self.path = "/mcp"
        self.headers = dict(headers)
        self.answers: list[Json] = []
        self._streams: list[client.Stream] = []

    def open_event_stream(self) -> None:
        """Makes this an HTTP+SSE session."""
        stream = client.get(self.port, "/sse", self.headers)
        self._streams.append(stream)
        events = stream.events()
        self.path = next(events)["data"]
        self._collect((json.loads(event["data"]) for event in events if "data" in event), [])

    def initialize(self, revision: str = REVISION) -> None:
        me = {"name": "toolgate-tests", "version": "1"}
        params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": me}
        self.ask(rpc.request("initialize", params))
        if mcp_session := self._streams[-1].headers.get("mcp-session-id"):
            self.headers |= {"mcp-session-id": mcp_session, "mcp-protocol-version": revision}
        self.notify(rpc.notification("notifications/initialized"))

    def begin(self, request: Json, port: int | None = None) -> list[Json]:
        """Returns a list that the answers on this request's own response will join."""
        stream = client.begin(port or self.port, request, self.headers, path=self.path)
        self._streams.append(stream)
        own: list[Json] = []
        self._collect(_messages(stream), own)
        return own

    def ask(self, request: Json, port: int | None = None) -> Json:
        """Sends a request, and returns the session's next answer."""
        with self.expecting_an_answer():
            self.begin(request, port)
        return self.answers[-1]

    def notify(self, message: Json, port: int | None = None) -> None:
        response = client.post(port or self.port, message, self.headers, path=self.path)
        if response.status != 202:
            raise RuntimeError(f"a notification got {response}")

    @contextlib.contextmanager
    def expecting_an_answer(self) -> Iterator[None]:
        """Ends once one more answer has come, on whichever stream."""
        before = len(self.answers)
        yield
        wait_until(lambda: len(self.answers) > before, "an answer")

    def close(self) -> None:
        for stream in self._streams:
            with contextlib.suppress(OSError):
                stream.socket.shutdown(socket.SHUT_RDWR)

    def _collect(self, messages: Iterable[Json], own: list[Json]) -> None:
        def read() -> None:
            with contextlib.suppress(OSError):
                for message in messages:
                    if "method" not in message:
                        own.append(message)
                        self.answers.append(message)

        threading.Thread(target=read, daemon=True).start()


def _messages(response: client.Stream) -> Iterator[Json]:
    if response.status != 202:
        yield from response.messages()


@contextlib.contextmanager
def open_session(
    port: int,
    transport: str = "streamable-http",
    headers: Mapping[str, str] | None = None,
    revision: str = REVISION,
) -> Iterator[Session]:
    with contextlib.closing(Session(port, headers or {})) as session:
        if transport == "http-sse":
            session.open_event_stream()
        session.initialize(revision)
        yield session
