"""The cluster's name server. It knows only IPv4 addresses."""

import contextlib
import socket
import struct
import threading

from mesh.network import NODE_ADDRESS

A_RECORD = 1
RESOLV_CONF = (
    f"nameserver {NODE_ADDRESS}\nsearch svc.cluster.local cluster.local\noptions ndots:5\n"
)


class NameServer:
    def __init__(self, addresses_of):
        self._addresses_of = addresses_of
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((NODE_ADDRESS, 53))
        self._socket.settimeout(0.2)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        self._socket.close()

    def _serve(self):
        while not self._closed.is_set():
            with contextlib.suppress(TimeoutError):
                query, client = self._socket.recvfrom(1500)
                self._socket.sendto(self._answer(query), client)

    def _answer(self, query):
        labels, end = [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode().lower())
            end += 1 + length
        [kind] = struct.unpack_from("!H", query, end + 1)
        known = self._addresses_of(".".join(labels))
        addresses = known if kind == A_RECORD else []
        flags = 0x8580 if known else 0x8583
        header = query[:2] + struct.pack("!5H", flags, 1, len(addresses), 0, 0)
        record = struct.pack("!3HIH", 0xC00C, A_RECORD, 1, 5, 4)
        return (
            header
            + query[12 : end + 5]
            + b"".join(record + socket.inet_aton(it) for it in addresses)
        )
