"""coreward as a service, from the unit file that the packages ship."""
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .commands import run, systemctl, wait_for
from .coreward import STATE, Json

METRICS = STATE / "coreward.prom"


def install(name: str) -> None:
    """Unless a package has."""
    unit = Path(f"/etc/systemd/system/{name}.service")
    if not unit.exists() and not Path(f"/usr/bin/{name}").exists():
        os.symlink(f"/usr/local/bin/{name}", f"/usr/bin/{name}")
        shutil.copy(f"/in/{unit.name}", unit)


def start() -> int:
    """Returns its process once it is ready."""
    install("coreward")
    systemctl("start", "coreward")
    return pid()


def stop() -> None:
    systemctl("stop", "coreward")


def show(name: str) -> str:
    return systemctl("show", "--value", f"--property={name}", "coreward")


def pid() -> int:
    return int(show("MainPID"))


@contextmanager
def kept_from_writing() -> Iterator[None]:
    """It runs on meanwhile, but each pass waits for the lock."""
    with (STATE / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def metrics() -> dict[str, float]:
    """By name and labels, as the file spells them."""
    samples = (line.rpartition(" ") for line in METRICS.read_text().splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def wait_for_metric(name: str, value: int) -> None:
    wait_for(f"{name} to be {value}", lambda: metrics().get(name) == value, timeout=40)


def journal() -> list[Json]:
    """Of its latest run."""
    run("journalctl", "--sync")
    text = run("journalctl", "--quiet", "--output=json", f"_SYSTEMD_INVOCATION_ID={show('InvocationID')}").stdout
    return [json.loads(line) for line in text.splitlines()]


def journal_of_command(name: str) -> list[Json]:
    """Since the boot, as `journalctl -u coreward` has it."""
    run("journalctl", "--sync")
    text = run("journalctl", "--quiet", "--output=json", "--unit=coreward", f"COREWARD_COMMAND={name}").stdout
    return [json.loads(line) for line in text.splitlines()]
