"""A small device plugin, and a client of PodResources. Both are real gRPC, with the messages as bytes."""
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import]

from nri import field, nested

KUBELET_SOCKET = "/var/lib/kubelet/pod-resources/kubelet.sock"
_PLUGINS = "/var/lib/kubelet/device-plugins"

Fields = dict[int, list[Any]]


def _take_varint(data: bytes) -> tuple[int, bytes]:
    size = next(index for index, byte in enumerate(data) if byte < 0x80) + 1
    return sum((byte & 0x7f) << 7 * index for index, byte in enumerate(data[:size])), data[size:]


def decode(data: bytes) -> Fields:
    """The numbers or the bytes of each field."""
    fields: Fields = {}
    while data:
        tag, data = _take_varint(data)
        number, data = _take_varint(data)
        fields.setdefault(tag >> 3, []).append(data[:number] if tag & 7 == 2 else number)
        data = data[number:] if tag & 7 == 2 else data
    return fields


def _call(socket: str, method: str, request: bytes) -> bytes:
    with grpc.insecure_channel(f"unix:{socket}", [("grpc.default_authority", "localhost")]) as channel:
        return bytes(channel.unary_unary(method)(request, timeout=60))


class DevicePlugin:
    """Offers devices, each on a NUMA node, and hands them over by a variable, as NVIDIA's plugin does."""

    def __init__(self, resource: str, nodes: Mapping[str, int]) -> None:
        stopped = self.stopped = threading.Event()

        def list_and_watch(_request: bytes, _context: object) -> Iterator[bytes]:
            yield b"".join(field(1, field(1, name) + field(2, "Healthy") + nested((3, 1, 1), node))
                           for name, node in nodes.items())
            stopped.wait()

        def allocate(request: bytes, _context: object) -> bytes:
            return b"".join(nested((1, 1), field(1, "DEVICES") + field(2, b",".join(decode(container)[1])))
                            for container in decode(request)[1])

        self.server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(allocate)})])
        self.server.add_insecure_port(f"unix:{_PLUGINS}/test.sock")
        self.server.start()
        _call(f"{_PLUGINS}/kubelet.sock", "/v1beta1.Registration/Register",
              field(1, "v1beta1") + field(2, "test.sock") + field(3, resource))

    def stop(self) -> None:
        self.stopped.set()
        self.server.stop(0).wait()


def _normalised(message: bytes, cpu_ids: int) -> Fields:
    """With the CPU ids unpacked, and every list sorted: the kubelet takes them from Go's maps."""
    fields = decode(message)
    if cpu_ids in fields:
        fields[cpu_ids] = list(b"".join(fields[cpu_ids]))
    return {number: sorted(values) for number, values in fields.items()}


def _containers_of(pod: bytes) -> dict[str, Fields]:
    fields = decode(pod)
    containers = [_normalised(container, 3) for container in fields.get(3, [])]
    return {b"/".join(fields[2] + fields[1] + container[1]).decode(): container for container in containers}


def pod_resources(socket: str, pod_name: str) -> dict[str, Any]:
    """The answers to all three calls. `Get` asks for this pod of the default namespace."""
    def ask(method: str, request: bytes = b"") -> bytes:
        return _call(socket, f"/v1.PodResourcesLister/{method}", request)
    listed = {name: fields for pod in decode(ask("List")).get(1, []) for name, fields in _containers_of(pod).items()}
    return {"list": listed, "allocatable": _normalised(ask("GetAllocatableResources"), 2),
            "get": _containers_of(decode(ask("Get", field(1, pod_name) + field(2, "default")))[1][0])}
