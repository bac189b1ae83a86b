"""In a guest: the service's memory with 250 containers. A stand-in lists them, since emulation cannot run so many."""
import socket
import time
from pathlib import Path

import nri
from node import coreward, service
from node.cgroups import PODS
from node.figures import pss_mib, report
from nri import field, nested

CONTAINERS = 250
RUNNING = 3


def pod_and_container(number: int) -> bytes:
    """About as large as containerd's own, which are mostly annotations, mounts and variables."""
    name = f"{number:064x}"
    cgroup = PODS.child("burstable").child(f"pod{number:036}").path
    pod = (field(1, name) + field(2, f"pod-{number}") + field(3, f"{number:036}") + field(4, "default")
           + b"".join(field(5, field(1, f"example.com/label-{label}") + field(2, "value" * 4)) for label in range(8))
           + field(6, "x" * 1000) + nested((8, 3), cgroup))
    container = (field(1, name) + field(2, name) + field(3, "app") + field(4, RUNNING) + field(8, "x" * 2500)
                 + field(11, nested((3, 2, 1, 1), 102) + field(5, f"{cgroup}/{name}")))
    return field(1, pod) + field(2, container)


def main() -> None:
    Path(nri.SOCKET).parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(nri.SOCKET)
        listener.listen()
        coreward.configure(pods={"placement": True})
        pid = service.start()
        before = pss_mib(pid)
        runtime = nri.Peer(listener.accept()[0])
        runtime.call(nri.RUNTIME_CALLS, "Synchronize", b"".join(map(pod_and_container, range(CONTAINERS))))
        next(runtime.messages())
        service.wait_for_metric('coreward_containers{pool="shared"}', CONTAINERS)
        time.sleep(3)
        report(f"memory (PSS) with {CONTAINERS} containers", "itself with none", pss_mib(pid), before, "MiB")


if __name__ == "__main__":
    main()
