"""The files that `coreward migrate` and a removal give the kubelet, and a unit like kubeadm's."""
import json
import shutil
from pathlib import Path

from . import kubelet
from .commands import systemctl, write_file

JOURNAL = Path("/var/lib/coreward/migration.json")
DROP_IN = Path("/etc/kubernetes/kubelet.conf.d/50-coreward.conf")
UNIT_DROP_IN = Path("/etc/systemd/system/kubelet.service.d/zz-coreward.conf")
CGROUPS_DROP_IN = UNIT_DROP_IN.with_name("50-reserved-cgroups.conf")
KUBEADM_DROP_IN = UNIT_DROP_IN.with_name("10-kubeadm.conf")
KUBEADM_FLAGS = kubelet.CONFIG.with_name("kubeadm-flags.env")


def saved_policy() -> str:
    policy: str = json.loads(kubelet.CPU_STATE.read_text())["policyName"]
    return policy


def start_kubelet_as_kubeadm_does() -> None:
    write_file(kubelet.FLAGS, "KUBELET_EXTRA_ARGS=\n")
    write_file(KUBEADM_FLAGS, 'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1"\n')
    write_file(KUBEADM_DROP_IN, f"""\
[Service]
Restart=always
RestartSec=10
Environment="KUBELET_CONFIG_ARGS=--config={kubelet.CONFIG}"
EnvironmentFile=-{KUBEADM_FLAGS}
ExecStart=
ExecStart=/usr/local/sbin/kubelet $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
""")
    systemctl("daemon-reload")


def remove_drop_ins() -> None:
    """Those of `migrate`. The node is then as release 0.2.0 left it, but for the kubelet's own file."""
    UNIT_DROP_IN.unlink(missing_ok=True)
    shutil.rmtree(DROP_IN.parent, ignore_errors=True)
    systemctl("daemon-reload")


def remove_all() -> None:
    for file in (JOURNAL, CGROUPS_DROP_IN, KUBEADM_DROP_IN, KUBEADM_FLAGS):
        file.unlink(missing_ok=True)
    remove_drop_ins()
