"""Starts pods through containerd's CRI, with the kubelet's calls and in its cgroups, at a fraction of its cost."""
import socket
import struct
from contextlib import suppress
from functools import partial
from pathlib import Path

from node import containerd
from node.cgroups import PODS
from node.commands import systemctl, wait_for
from nri import field, find, nested

_SOCKET = "/run/containerd/containerd.sock"
_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_END_STREAM, _END_HEADERS = 1, 4
_HOST_NETWORK = field(1, 2)

# The name of each container that any pod has created.
creations: list[str] = []


def _frame(kind: int, flags: int, stream: int, body: bytes) -> bytes:
    return len(body).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + body


def _call(method: str, request: bytes) -> bytes:
    """One gRPC call on a connection of its own, which needs little of HTTP/2. Not every guest has Python's gRPC."""
    headers = {":method": "POST", ":scheme": "http", ":path": f"/runtime.v1.RuntimeService/{method}",
               ":authority": "localhost", "content-type": "application/grpc", "te": "trailers"}
    literals = b"".join(bytes([0, len(name), *name.encode(), len(value), *value.encode()])
                        for name, value in headers.items())
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reader:
        connection.settimeout(240)
        connection.connect(_SOCKET)
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0, b"")
                           + _frame(_HEADERS, _END_HEADERS, 1, literals)
                           + _frame(_DATA, _END_STREAM, 1, struct.pack(">BI", 0, len(request)) + request))
        while header := reader.read(9):
            body = reader.read(int.from_bytes(header[:3]))
            if header[3] == _DATA:
                return body[5:]
            if header[3] == _HEADERS and header[4] & _END_STREAM:
                break
    raise AssertionError(f"{method} failed:\n" + "\n".join(containerd.log().splitlines()[-10:]))


class Pod:
    """It needs the systemd driver. A kubelet that runs would take it for an orphan, and end it."""

    def __init__(self, name: str, qos_class: str, milli_cpus: int) -> None:
        self.cgroup = (PODS if qos_class == "Guaranteed" else PODS.child(qos_class.lower())).child(f"pod{name}")
        self.logs = Path("/run/cri-logs", name)
        self.logs.mkdir(parents=True)
        self.created: dict[str, tuple[bytes, tuple[str, ...]]] = {}
        self.resources = field(3, max(2, milli_cpus * 1024 // 1000))
        self.config = (field(1, field(1, name) + field(2, name) + field(3, "default")) + field(3, str(self.logs))
                       + field(8, field(1, self.cgroup.path) + nested((2, 1), _HOST_NETWORK)
                               + field(5, self.resources)))
        self.id = find((1,), _call("RunPodSandbox", field(1, self.config)))[0]

    def create(self, container: str, *command: str) -> None:
        config = (nested((1, 1), container) + nested((2, 1), containerd.IMAGE)
                  + b"".join(field(3, word) for word in command) + field(11, container)
                  + field(15, field(1, self.resources) + nested((2, 3), _HOST_NETWORK)))
        created = _call("CreateContainer", field(1, self.id) + field(2, config) + field(3, self.config))
        self.created[container] = (find((1,), created)[0], command)
        creations.append(container)

    def start(self, container: str, tries: int = 3) -> None:
        container_id, command = self.created[container]
        try:
            _call("StartContainer", field(1, container_id))
        except AssertionError as failure:
            # containerd 1.7 loses a pod's shim now and then on so slow a machine. The kubelet would try again too.
            if tries == 1 or "failed to start shim" not in str(failure):
                raise
            _call("RemoveContainer", field(1, container_id))
            self.create(container, *command)
            self.start(container, tries - 1)

    def last_word_of(self, container: str) -> str:
        return wait_for(f"the log of {container}", (self.logs / container).read_text).split()[-1]

    def remove(self) -> None:
        def is_done(method: str) -> bool:
            with suppress(AssertionError):
                _call(method, field(1, self.id))
                return True
            return False

        # Either fails if it meets a container that is just ending by itself.
        for method in ("StopPodSandbox", "RemovePodSandbox"):
            wait_for(method, partial(is_done, method), timeout=120, interval=1)
        systemctl("stop", self.cgroup.name)
