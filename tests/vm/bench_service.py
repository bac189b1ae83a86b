"""In a guest: how quickly the service repairs, how often it wakes, and how much memory it keeps."""
import ctypes
import os
import select
import statistics
import time

from node import coreward, service
from node.cgroups import DRIVER, PIDS, PODS, V2
from node.commands import run
from node.service import figure

SAMPLES = 50
REPAIRS = 10_000
IDLE_SECONDS = 180
IN_MODIFY = 2


class Editor:
    """Edits a limit, and sleeps until it is back, so that it takes no CPU from the repair."""

    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        self.events: int = libc.inotify_init1(os.O_CLOEXEC)
        libc.inotify_add_watch(self.events, bytes(PODS.file(PIDS)), IN_MODIFY)
        self.wanted = PODS.read(PIDS)
        self.edits = 0

    def seconds_to_repair(self) -> float:
        # A new value each time: the same one again and again would be a fight.
        self.edits += 1
        began = time.monotonic()
        PODS.write(PIDS, str(100 + self.edits % 1000))
        while PODS.read(PIDS) != self.wanted:
            if not select.select([self.events], [], [], 30)[0]:
                raise TimeoutError("the edit was not repaired")
            os.read(self.events, 4096)
        return time.monotonic() - began


def seconds_to_set_property(value: int) -> float:
    began = time.monotonic()
    run("systemctl", "set-property", "--runtime", "job.slice", f"TasksMax={value}")
    return time.monotonic() - began


def main() -> None:
    coreward.configure()
    pid = service.start()
    editor = Editor()
    ours, theirs = [], []
    for sample in range(SAMPLES):
        time.sleep(0.3)
        ours.append(editor.seconds_to_repair())
        time.sleep(0.3)
        theirs.append(seconds_to_set_property(5000 + sample))
    repair, peer = statistics.median(ours), statistics.median(theirs)
    print(f"cgroup {'v2' if V2 else 'v1'}, {DRIVER} driver")
    print(f"repair, median of {SAMPLES}: {repair * 1000:.1f} ms; systemctl set-property: {peer * 1000:.1f} ms; "
          f"ratio {repair / peer:.2f}", flush=True)

    time.sleep(2)
    before = figure(pid, "status", "voluntary_ctxt_switches")
    time.sleep(IDLE_SECONDS)
    wakeups = figure(pid, "status", "voluntary_ctxt_switches") - before
    print(f"idle: {wakeups * 60 / IDLE_SECONDS:.1f} wake-ups a minute, "
          f"those for a watchdog of {service.show('WatchdogUSec')} included")

    memory = [(figure(pid, "smaps_rollup", "Pss"), figure(pid, "smaps_rollup", "Anonymous"))]
    for _ in range(REPAIRS):
        editor.seconds_to_repair()
    memory.append((figure(pid, "smaps_rollup", "Pss"), figure(pid, "smaps_rollup", "Anonymous")))
    for (pss, anonymous), when in zip(memory, ("before", "after")):
        print(f"{when} {REPAIRS} repairs: PSS {pss} KiB, of which heap and stack {anonymous} KiB")


if __name__ == "__main__":
    main()
