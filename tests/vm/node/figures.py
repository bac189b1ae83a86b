"""What the benchmarks share."""
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Rest(NamedTuple):
    """What a process costs while nothing happens. The last two are for a minute."""
    pss_mib: float
    cpu_seconds: float
    wake_ups: float


def report(work: str, peer: str, ours: float, theirs: float, unit: str) -> None:
    """One row of the table, for the host to print."""
    print(json.dumps([f"guest: {work}", peer, ours, theirs, unit]), flush=True)


def seconds_for(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def cpu_seconds(pid: int) -> float:
    return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def figure(pid: int, file: str, key: str) -> int:
    """From a file of "key: number" lines under /proc."""
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{key}:")[2].split()[0])


def at_rest(pids: Sequence[int], minutes: float) -> list[Rest]:
    """Each process counts with its children, such as the one that watches the service for hangs."""
    def total(measure: Callable[[int], float], pid: int) -> float:
        return sum(map(measure, [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]))

    before = [(total(cpu_seconds, pid), total(wake_ups, pid)) for pid in pids]
    time.sleep(60 * minutes)
    return [Rest(total(pss_mib, pid), (total(cpu_seconds, pid) - seconds) / minutes,
                 (total(wake_ups, pid) - count) / minutes) for pid, (seconds, count) in zip(pids, before)]


def pss_mib(pid: int) -> float:
    return figure(pid, "smaps_rollup", "Pss") / 1024


def wake_ups(pid: int) -> int:
    return sum(figure(int(task.name), "status", "voluntary_ctxt_switches")
               for task in Path(f"/proc/{pid}/task").iterdir())
