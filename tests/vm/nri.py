"""Just enough of NRI's wire format to be another plugin, or to stand in for a runtime."""
import socket
import struct
from collections.abc import Generator, Iterator
from itertools import islice

SOCKET = "/run/nri/nri.sock"
RUNTIME_CALLS, PLUGIN_CALLS = 1, 2
REQUEST, RESPONSE = 1, 2


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7f | 0x80]) + _varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def nested(path: tuple[int, ...], value: int | str | bytes) -> bytes:
    return field(path[0], nested(path[1:], value) if path[1:] else value)


def _take_varint(data: Iterator[int]) -> int:
    byte = next(data)
    return byte if byte < 0x80 else byte & 0x7f | _take_varint(data) << 7


def find(path: tuple[int, ...], message: bytes) -> list[bytes]:
    """The texts or messages at a path of field numbers."""
    found = []
    data = iter(message)
    for tag in data:
        size = _take_varint(data)
        if tag & 7 == 2:
            content = bytes(islice(data, size))
            if tag >> 3 == path[0]:
                found += find(path[1:], content) if path[1:] else [content]
    return found


def frames(channel: int, stream: int, kind: int, body: bytes) -> bytes:
    message = struct.pack(">IIBB", len(body), stream, kind, 0) + body
    pieces = (message[start:start + 4096] for start in range(0, len(message), 4096))
    return b"".join(struct.pack(">II", channel, len(piece)) + piece for piece in pieces)


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.stream = -1

    def send(self, channel: int, stream: int, kind: int, body: bytes) -> None:
        self.connection.sendall(frames(channel, stream, kind, body))

    def call(self, channel: int, method: str, payload: bytes) -> None:
        self.stream += 2
        service = "nri.pkg.api.v1alpha1." + ("Plugin" if channel == RUNTIME_CALLS else "Runtime")
        self.send(channel, self.stream, REQUEST, field(1, service) + field(2, method) + field(3, payload))

    def messages(self) -> Generator[tuple[int, bytes], None, None]:
        """The stream and body of each on the connection of the runtime's calls."""
        pending = b""
        with self.connection.makefile("rb") as reader:
            while header := reader.read(8):
                channel, size = struct.unpack(">II", header)
                piece = reader.read(size)
                pending += piece if channel == RUNTIME_CALLS else b""
                while len(pending) >= 10 and len(pending) >= (end := 10 + int.from_bytes(pending[:4])):
                    yield int.from_bytes(pending[4:8]), pending[10:end]
                    pending = pending[end:]


def pin_every_container(connection: socket.socket, cpus: str) -> None:
    """Serves as a plugin until the connection is shut down."""
    create_container = 1 << 3
    peer = Peer(connection)
    peer.call(PLUGIN_CALLS, "RegisterPlugin", field(1, "rival") + field(2, "10"))
    for stream, request in peer.messages():
        reply = b""
        if field(2, "Configure") in request[:64]:
            reply = field(2, create_container)
        elif field(2, "CreateContainer") in request[:64]:
            reply = nested((1, 6, 2, 2, 6), cpus)
        peer.send(RUNTIME_CALLS, stream, RESPONSE, field(2, reply))
