"""The reservations of Kubernetes' own node-allocatable test, and the values that they must lead to."""
from . import machine
from .cgroups import KUBE_RESERVED, MEMORY, PIDS, PODS, SYSTEM_RESERVED, WEIGHT, Cgroup, weight_of
from .machine import MIB

KUBELET_SETTINGS: dict[str, object] = {
    "cpuManagerPolicy": "none",
    "enforceNodeAllocatable": ["pods", "kube-reserved", "system-reserved"],
    "kubeReserved": {"cpu": "100m", "memory": "100Mi", "pid": "738"},
    "systemReserved": {"cpu": "100m", "memory": "100Mi", "pid": "1000"},
    "evictionHard": {"memory.available": "100Mi"},
    "kubeReservedCgroup": KUBE_RESERVED.path,
    "systemReservedCgroup": SYSTEM_RESERVED.path,
}

LIMITS: dict[Cgroup, dict[str, str]] = {
    PODS: {WEIGHT: weight_of(8000 - 200), MEMORY: str(machine.memory_bytes() - 200 * MIB),
           PIDS: str(machine.pid_limit() - 1738)},
    KUBE_RESERVED: {WEIGHT: weight_of(100), MEMORY: str(100 * MIB), PIDS: "738"},
    SYSTEM_RESERVED: {WEIGHT: weight_of(100), MEMORY: str(100 * MIB), PIDS: "1000"},
}
