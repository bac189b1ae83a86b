"""A real containerd, with one busybox image that is made here since the guest has no network."""
import hashlib
import io
import json
import os
import signal
import tarfile
from contextlib import suppress
from pathlib import Path

from .cgroups import SYSTEMD_DRIVER, V2, Cgroup
from .commands import run, systemctl, wait_for, write_file

IMAGE = "localhost/busybox:test"
CONFIG = Path("/etc/containerd/config.toml")
RUNTIME = os.environ.get("COREWARD_TEST_RUNTIME", "runc")
_ARCHIVE = Path("/var/lib/busybox-image.tar")


def _tar(files: dict[str, bytes], links: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()


def _import_image() -> None:
    layer = _tar({"bin/busybox": Path("/bin/busybox").read_bytes()},
                 {f"bin/{applet}": "busybox" for applet in ("sh", "sleep", "cat", "grep")})
    config = {"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "999999"]},
              "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}}
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    _ARCHIVE.write_bytes(_tar({"manifest.json": json.dumps(manifest).encode(),
                               "config.json": json.dumps(config).encode(), "layer.tar": layer}, {}))
    run("ctr", "--namespace", "k8s.io", "images", "import", str(_ARCHIVE))


def start() -> None:
    write_file(CONFIG, f"""\
version = 2
[plugins."io.containerd.nri.v1.nri"]
  disable = false
  # The default of 2 s is for a real machine; emulation can stall a process for longer.
  plugin_request_timeout = "20s"
  plugin_registration_timeout = "20s"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {{ SystemdCgroup = {json.dumps(SYSTEMD_DRIVER)}, BinaryName = "{RUNTIME}" }}
""")
    systemctl("start", "containerd")
    if not _ARCHIVE.exists():
        _import_image()


def log() -> str:
    return run("journalctl", "--quiet", "--output=cat", "--unit=containerd").stdout


def stop() -> None:
    folder = Cgroup(systemctl("show", "--value", "--property=ControlGroup", "containerd") or "/none").folder("systemd")
    systemctl("stop", "containerd")

    # Its shims outlive it on purpose, and a newer systemd then keeps its cgroup even after they have gone.
    def is_removed() -> bool:
        with suppress(OSError):
            for pid in (folder / "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            if V2:
                folder.rmdir()
        return not folder.exists()

    wait_for("containerd's cgroup to go", is_removed)
    CONFIG.unlink()
