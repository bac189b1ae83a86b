"""Runs commands and waits for conditions, always with a deadline."""
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def run(*command: str, expect: int | None = 0, timeout: float = 120) -> subprocess.CompletedProcess[str]:
    """Fails unless the command exits with `expect`; None accepts any status."""
    # close_fds=False lets Python use posix_spawn; its own descriptors are close-on-exec anyway.
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, close_fds=False, check=False)
    if expect is not None and result.returncode != expect:
        raise AssertionError(
            f"`{' '.join(command)}` exited with {result.returncode}, not {expect}\n{result.stdout}{result.stderr}")
    return result


def systemctl(*arguments: str) -> str:
    return run("systemctl", *arguments).stdout.strip()


def main_pid(unit: str) -> int:
    """0 while it does not run."""
    return int(systemctl("show", "--value", "--property=MainPID", unit))


def wait_for(what: str, probe: Callable[[], T | None], timeout: float = 60, interval: float = 0.05) -> T:
    """Returns the probe's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}")
        time.sleep(interval)
    return result


def write_file(path: Path, text: str) -> None:
    """Replaces the file at once, so that a daemon that watches it never reads a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text)
    draft.replace(path)
