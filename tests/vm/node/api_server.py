"""A real kube-apiserver and etcd on the guest's loopback, for what static pods cannot show."""
import http.client
import json
import ssl

from pathlib import Path
from typing import Any

from . import kubelet
from .commands import run, systemctl, wait_for, write_file

_FOLDER = Path("/run/api-server")
_TOKEN = "test"


def request(method: str, path: str, body: object = None) -> Any:
    # The server has just made its own certificate.
    trust = ssl.create_default_context(cafile=_FOLDER / "apiserver.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", 6443, context=trust, timeout=60)
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    try:
        connection.request(method, path, None if body is None else json.dumps(body),
                           {"Authorization": f"Bearer {_TOKEN}", "Content-Type": kind})
        reply = connection.getresponse()
        text = reply.read()
    finally:
        connection.close()
    if reply.status >= 300:
        raise OSError(f"{method} {path}: {reply.status} {text!r}")
    return json.loads(text)


def _is_ready() -> bool:
    try:
        return bool(request("GET", "/api/v1/namespaces/default"))
    except OSError:
        return False


def start() -> None:
    """Also points the kubelet at it, from the kubelet's next start."""
    write_file(_FOLDER / "tokens", f"{_TOKEN},admin,admin,system:masters\n")
    key = str(_FOLDER / "accounts.key")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key)
    outside_the_limits = ("systemd-run", "--quiet", "--slice=job.slice")
    run(*outside_the_limits, "--unit=etcd", "etcd", f"--data-dir={_FOLDER}/etcd")
    run(*outside_the_limits, "--unit=api-server", "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
        f"--cert-dir={_FOLDER}", "--bind-address=127.0.0.1", "--advertise-address=192.0.2.1",
        "--service-cluster-ip-range=198.51.100.0/24", f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}", "--service-account-issuer=test",
        f"--token-auth-file={_FOLDER}/tokens", "--disable-admission-plugins=ServiceAccount")
    write_file(_FOLDER / "kubeconfig", json.dumps({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443",
                                                  "certificate-authority": f"{_FOLDER}/apiserver.crt"}}],
        "users": [{"name": "test", "user": {"token": _TOKEN}}]}))
    write_file(kubelet.FLAGS, f"KUBELET_EXTRA_ARGS=--kubeconfig={_FOLDER}/kubeconfig\n")
    wait_for("the API server", _is_ready, timeout=400, interval=2)


def stop() -> None:
    systemctl("kill", "--signal=KILL", "api-server", "etcd")
