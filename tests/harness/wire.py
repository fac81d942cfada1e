"""One HTTP/1.1 or HTTP/2 exchange at a time on a socket, with every chunk under our control."""

import socket
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import h2.config
import h2.connection
import h2.events
import h2.settings
import h11

Fields = list[tuple[str, str]]
Headers = Mapping[str, str] | Fields

_WINDOW = 1 << 30


@dataclass
class Head:
    """On both protocols, with HTTP/2's pseudo-headers."""

    fields: Fields


@dataclass
class End:
    trailers: Fields


Part = Head | bytes | End


def fields_of(headers: Headers | None) -> Fields:
    pairs = headers.items() if isinstance(headers, Mapping) else headers or []
    return [(name.lower(), value) for name, value in pairs]


# Latin-1 maps bytes to characters one to one, so a test can send a header that is not UTF-8.
def _raw(fields: Fields) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in fields]


def _text(fields: Iterable[tuple[bytes, bytes]]) -> Fields:
    return [(name.decode(), value.decode("latin-1")) for name, value in fields]


class Http1:
    def __init__(self, sock: socket.socket, *, client: bool) -> None:
        self._socket = sock
        self._state = h11.Connection(h11.CLIENT if client else h11.SERVER)

    def send_head(self, fields: Fields, *, end: bool = False) -> None:
        pseudo = dict(fields)
        plain = [field for field in fields if not field[0].startswith(":")]
        if "content-length" not in pseudo and not end:
            plain.append(("transfer-encoding", "chunked"))
        if ":status" in pseudo:
            self._send(h11.Response(status_code=int(pseudo[":status"]), headers=_raw(plain)))
        else:
            headers = _raw([("host", pseudo[":authority"]), *plain])
            self._send(
                h11.Request(method=pseudo[":method"], target=pseudo[":path"], headers=headers)
            )
        if end:
            self.send_end([])

    def send_data(self, data: bytes, *, end: bool = False) -> None:
        if data:
            self._send(h11.Data(data=data))
        if end:
            self.send_end([])

    def send_end(self, trailers: Fields) -> None:
        self._send(h11.EndOfMessage(headers=_raw(trailers)))

    def receive(self) -> Part:
        while True:
            if self._state.our_state is h11.DONE and self._state.their_state is h11.DONE:
                self._state.start_next_cycle()
            try:
                event = self._state.next_event()
            except h11.RemoteProtocolError as error:
                raise ConnectionResetError(error) from error
            if event is h11.NEED_DATA:
                self._state.receive_data(self._socket.recv(1 << 18))
            elif isinstance(event, h11.Request):
                line = [(b":method", event.method), (b":path", event.target)]
                return Head(_text([*line, *event.headers]))
            elif isinstance(event, h11.Response):
                return Head([(":status", str(event.status_code)), *_text(event.headers)])
            elif isinstance(event, h11.Data):
                return bytes(event.data)
            elif isinstance(event, h11.EndOfMessage):
                return End(_text(event.headers))
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionResetError("the peer closed the connection")

    def _send(self, event: h11.Event) -> None:
        try:
            # The end of a body of known length has no bytes, and the peer may have closed by then.
            if data := self._state.send(event):
                self._socket.sendall(data)
        except h11.LocalProtocolError as error:
            raise BrokenPipeError(error) from error


class _DrainableConnection(h2.connection.H2Connection):
    """h2 takes any GOAWAY for the end, but a draining Envoy sends one and then still answers."""

    def _receive_goaway_frame(self, frame: Any) -> Any:
        if frame.error_code == 0 and frame.last_stream_id >= self.highest_outbound_stream_id:
            return [], []
        return super()._receive_goaway_frame(frame)


class Http2:
    def __init__(self, sock: socket.socket, *, client: bool) -> None:
        self._socket = sock
        self._state = _DrainableConnection(
            h2.config.H2Configuration(client_side=client, validate_outbound_headers=False)
        )
        self._stream = 1
        self._parts: deque[Part] = deque()
        self._trailers: Fields = []
        self._reset = False
        self._state.initiate_connection()
        self._state.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW})
        self._state.increment_flow_control_window(_WINDOW)
        self._flush()

    def send_head(self, fields: Fields, *, end: bool = False) -> None:
        self._check_open()
        self._state.send_headers(self._stream, _raw(fields), end_stream=end)
        self._flush()

    def send_data(self, data: bytes, *, end: bool = False) -> None:
        sent = 0
        while True:
            self._check_open()
            window = self._state.local_flow_control_window(self._stream)
            if window == 0 and sent < len(data):
                self._read()
                continue
            frame = data[sent : sent + min(window, self._state.max_outbound_frame_size)]
            sent += len(frame)
            self._state.send_data(self._stream, frame, end_stream=end and sent == len(data))
            self._flush()
            if sent == len(data):
                return

    def send_end(self, trailers: Fields) -> None:
        if trailers:
            self.send_head(trailers, end=True)
        else:
            self.send_data(b"", end=True)

    def receive(self) -> Part:
        while not self._parts:
            self._check_open()
            self._read()
        return self._parts.popleft()

    def _read(self) -> None:
        data = self._socket.recv(1 << 18)
        if not data:
            raise ConnectionResetError("the peer closed the connection")
        for event in self._state.receive_data(data):
            if isinstance(event, h2.events.RequestReceived | h2.events.ResponseReceived):
                self._stream = event.stream_id
                self._parts.append(Head(_text(event.headers)))
            elif isinstance(event, h2.events.DataReceived):
                self._parts.append(event.data)
            elif isinstance(event, h2.events.TrailersReceived):
                self._trailers = _text(event.headers)
            elif isinstance(event, h2.events.StreamEnded):
                self._parts.append(End(self._trailers))
                self._trailers = []
            elif isinstance(event, h2.events.StreamReset | h2.events.ConnectionTerminated):
                self._reset = True
        self._flush()

    def _check_open(self) -> None:
        if self._reset:
            raise ConnectionResetError("the peer reset the stream")

    def _flush(self) -> None:
        if data := self._state.data_to_send():
            self._socket.sendall(data)
