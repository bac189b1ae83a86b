"""The kubelet's configuration file, and a real kubelet that runs static pods with no API server."""
import json
import socket
from collections.abc import Mapping
from pathlib import Path

from .cgroups import DRIVER
from .commands import main_pid, run, systemctl, wait_for, write_file

CONFIG = Path("/var/lib/kubelet/config.yaml")
FLAGS = Path("/etc/default/kubelet")
DROP_INS = Path("/etc/kubelet.d")
CPU_STATE = Path("/var/lib/kubelet/cpu_manager_state")
MANIFESTS = Path("/etc/kubernetes/manifests")
_HEALTH_ADDRESS = ("127.0.0.1", 10248)
_PODS_ADDRESS = ("127.0.0.1", 10255)
# Its health port opens before its cgroups are set up, and it may still exit until it has logged this.
_STARTED = "Starting Kubelet Plugin Manager"


def configure(settings: Mapping[str, object]) -> None:
    MANIFESTS.mkdir(parents=True, exist_ok=True)
    write_file(CONFIG, json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": DRIVER,
        "staticPodPath": str(MANIFESTS),
        "address": "127.0.0.1",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "readOnlyPort": _PODS_ADDRESS[1],
        "makeIPTablesUtilChains": False,
        **settings,
    }, indent=2))


def is_oldest() -> bool:
    return "v1.29." in run("kubelet", "--version").stdout


def use_rendered_drop_in() -> None:
    """From its next start."""
    rendered = run("coreward", "render", "kubelet").stdout
    if is_oldest():
        # Its --config-dir is an alpha feature, so the settings go into its own file, as the drop-in's header says.
        kept = [f"{key}: {json.dumps(value)}\n" for key, value in json.loads(CONFIG.read_text()).items()
                if f"\n{key}:" not in rendered]
        write_file(CONFIG, rendered + "".join(kept))
        return
    write_file(DROP_INS / "50-coreward.conf", rendered)
    flags = FLAGS.read_text().strip() if FLAGS.exists() else "KUBELET_EXTRA_ARGS="
    write_file(FLAGS, f"{flags} --config-dir={DROP_INS}\n")


def is_healthy() -> bool:
    try:
        with socket.create_connection(_HEALTH_ADDRESS, timeout=30) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            with connection.makefile("rb") as reply:
                return b" 200 " in reply.readline()
    except ConnectionError:
        return False


def pod_reasons() -> dict[str, str | None]:
    """Each pod that it knows, with the reason if it has refused it."""
    with socket.create_connection(_PODS_ADDRESS, timeout=30) as connection, connection.makefile("rb") as reply:
        connection.sendall(b"GET /pods HTTP/1.0\r\n\r\n")
        listed = json.loads(reply.read().partition(b"\r\n\r\n")[2])["items"] or []
    return {pod["metadata"]["name"]: pod["status"].get("reason") for pod in listed}


def log() -> str:
    """Of the kubelet's latest run."""
    invocation = systemctl("show", "--value", "--property=InvocationID", "kubelet")
    return run("journalctl", "--quiet", "--output=cat", f"_SYSTEMD_INVOCATION_ID={invocation}").stdout


def restart() -> None:
    """Starts it once, and fails if it exits before it has set up its cgroups."""
    systemctl("restart", "kubelet")
    wait_until_started()


def wait_until_started() -> None:
    process = Path("/proc", str(main_pid("kubelet")))
    wait_for("the kubelet's health port", lambda: not process.exists() or is_healthy(), timeout=180, interval=0.3)
    wait_for("the kubelet to start", lambda: not process.exists() or _STARTED in log(), timeout=180, interval=0.5)
    if not process.exists():
        raise AssertionError("the kubelet exited:\n" + "\n".join(log().splitlines()[-10:]))


def stop() -> None:
    systemctl("stop", "kubelet")
    # doctor would go on reporting an earlier failure.
    run("systemctl", "reset-failed", "kubelet", expect=None)
