"""In a guest: what the idle service costs with placement and every item of quiet CPUs, beside the kubelet.

It needs `--kubelet --nics --watchdog`.
"""
import time

from node import containerd, coreward, kubelet, noise, pods, service
from node.commands import systemctl
from node.figures import cpu_seconds, pss_mib, report

# The service reads everything again once in this time.
MINUTES = 10


def main() -> None:
    systemctl("set-environment", "GOMAXPROCS=1")
    noise.connect_nics()
    systemctl("start", "irqbalance")
    containerd.start()
    kubelet.configure({"reservedSystemCPUs": "0-1"})
    coreward.configure(None, pods={"placement": True}, quiet={"enable": True, "move": noise.ALL_ITEMS})
    service.start()
    kubelet.restart()
    pods.add("pinned", "2")
    pods.first_cpus("pinned")
    pids = service.pid(), int(systemctl("show", "--value", "--property=MainPID", "kubelet"))
    # Beyond the half minute for which the service watches irqbalance after a change.
    time.sleep(70)
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(60 * MINUTES)
    ours, theirs = ((cpu_seconds(pid) - seconds) / MINUTES for pid, seconds in zip(pids, before))
    report("memory (PSS), with quiet CPUs", "the kubelet", pss_mib(pids[0]), pss_mib(pids[1]), "MiB")
    report("CPU time in an idle minute, with quiet CPUs", "the kubelet", ours, theirs, "s")


if __name__ == "__main__":
    main()
