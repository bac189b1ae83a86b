"""In a guest: what the idle service costs with placement and quiet CPUs, beside the kubelet.

It needs `--kubelet --nics --watchdog`.
"""
import time

from node import containerd, coreward, kubelet, noise, pods, service
from node.commands import main_pid, systemctl
from node.figures import at_rest, report

# The service reads everything again once in this time.
MINUTES = 10


def main() -> None:
    systemctl("set-environment", "GOMAXPROCS=1")
    noise.connect_nics()
    systemctl("start", "irqbalance")
    containerd.start()
    kubelet.configure({"reservedSystemCPUs": "0-1"})
    coreward.configure(None, pods={"placement": True}, quiet={"enable": True})
    service.start()
    kubelet.restart()
    pods.add("pinned", "2")
    pods.first_cpus("pinned")
    # Beyond the half minute for which the service watches irqbalance after a change.
    time.sleep(70)
    ours, theirs = at_rest([service.pid(), main_pid("kubelet")], MINUTES)
    report("memory (PSS), with quiet CPUs", "the kubelet", ours.pss_mib, theirs.pss_mib, "MiB")
    report("CPU time in an idle minute, with quiet CPUs", "the kubelet", ours.cpu_seconds, theirs.cpu_seconds, "s")


if __name__ == "__main__":
    main()
