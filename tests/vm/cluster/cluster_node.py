"""In a guest: makes it a node of the cluster, and runs the scripts that `on` sends, until one asks for a reboot."""
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from xmlrpc.server import SimpleXMLRPCServer

from node import containerd, kubelet
from node.commands import systemctl, write_file

UNITS = Path("/etc/systemd/system")


def add_networks(address: str) -> None:
    write_file(UNITS / "network.service", f"""\
[Unit]
Before=kubelet.service job.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'modprobe -a virtio_net veth; ip address add {address}/24 dev eth0; ip link set eth0 up'
""")
    systemctl("start", "network")
    # The plugins are among the job's inputs.
    Path("/opt/cni").mkdir(parents=True)
    Path("/opt/cni/bin").symlink_to("/in")
    Path("/usr/lib/cni").symlink_to("/in")
    write_file(Path("/etc/cni/net.d/pods.conf"), json.dumps({
        "cniVersion": "1.0.0", "name": "pods", "type": "ptp",
        "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}))


def join(name: str, address: str, port: int) -> None:
    write_file(Path("/etc/hostname"), f"{name}\n")
    socket.sethostname(name)
    add_networks(address)
    containerd.start()
    kubelet.configure({"address": address, "port": port})
    write_file(kubelet.FLAGS, f"KUBELET_EXTRA_ARGS=--kubeconfig=/in/{name}.conf --node-ip={address} "
                              "--cloud-provider=external --housekeeping-interval=1m\n")
    # The pods' sleep ignores SIGTERM, which would hold a reboot up.
    write_file(Path("/etc/systemd/system.conf.d/stop.conf"), "[Manager]\nDefaultTimeoutStopSec=15s\n")
    # At later boots systemd starts them, so that their order shows. A real host has user.slice from logind.
    units = ("user.slice", "network.service", "containerd.service", "kubelet.service")
    systemctl("add-wants", "multi-user.target", *units)
    systemctl("start", *units)


def serve(address: str) -> None:
    scripts = []

    def shell(script: str, given: bytes) -> tuple[int, bytes]:
        scripts.append(script)
        if script == "reboot":
            return 0, b""
        done = subprocess.run(["bash", "-c", script], input=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              timeout=600, check=False)
        return done.returncode, done.stdout

    server = SimpleXMLRPCServer((address, 7000), logRequests=False, use_builtin_types=True)
    server.register_function(shell)  # type: ignore[arg-type]
    while "reboot" not in scripts:
        server.handle_request()


if __name__ == "__main__":
    if os.environ["BOOT"] == "1":
        join(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    serve(sys.argv[2])
