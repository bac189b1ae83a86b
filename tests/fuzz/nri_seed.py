"""Prints a short conversation from a runtime, for the fuzzer to start from."""
import sys

from nri import REQUEST, RUNTIME_CALLS, field, frames, nested


def pod(name: str) -> bytes:
    return field(1, name) + field(3, name) + nested((8, 3), f"kubepods-pod{name}.slice")


def resources(shares: int) -> bytes:
    return nested((2, 1, 1), shares)


def container(name: str) -> bytes:
    host = field(3, resources(2048)) + field(5, f"kubepods-pod{name}.slice:cri-containerd:{name}")
    return field(1, name) + field(2, name) + field(3, "app") + field(11, host)


def main() -> None:
    calls = [("Configure", b""), ("Synchronize", field(1, pod("a")) + field(2, container("a")))]
    for method in ("RunPodSandbox", "CreateContainer", "StartContainer", "UpdateContainer", "StopContainer"):
        calls.append((method, field(1, pod("b")) + field(2, container("b")) + field(3, resources(3072))))
    calls.append(("StateChange", field(1, 2) + field(2, pod("b"))))
    for method, payload in calls:
        sys.stdout.buffer.write(frames(RUNTIME_CALLS, 1, REQUEST, field(2, method) + field(3, payload)))


if __name__ == "__main__":
    main()
