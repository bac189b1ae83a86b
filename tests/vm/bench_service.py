"""In a guest: how quickly the service repairs, how often it wakes, and how much memory it keeps."""
import os
import select
import statistics
import time

from node import coreward, service, writes
from node.cgroups import PIDS, PODS
from node.commands import systemctl
from node.figures import pss_mib, report, seconds_for, wake_ups

SAMPLES = 50
REPAIRS = 10_000
IDLE_MINUTES = 3


class Editor:
    """Edits a limit, and sleeps until it is back, so that it takes no CPU from the repair."""

    def __init__(self) -> None:
        self.events = writes.watch(PODS.file(PIDS))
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


def main() -> None:
    coreward.configure()
    pid = service.start()
    editor = Editor()
    ours, theirs = [], []
    for sample in range(SAMPLES):
        time.sleep(0.3)
        ours.append(editor.seconds_to_repair())
        time.sleep(0.3)
        limit = f"TasksMax={5000 + sample}"
        theirs.append(seconds_for(lambda: systemctl("set-property", "--runtime", "job.slice", limit)))
    report(f"repair of a limit, median of {SAMPLES}", "one `systemctl set-property`",
           statistics.median(ours), statistics.median(theirs), "s")

    time.sleep(2)
    woken = wake_ups(pid)
    time.sleep(IDLE_MINUTES * 60)
    report("wake-ups in an idle minute, with no kubelet", "the target of 2, and the watchdog's",
           (wake_ups(pid) - woken) / IDLE_MINUTES, 3, "")

    before = pss_mib(pid)
    for _ in range(REPAIRS):
        editor.seconds_to_repair()
    report(f"memory (PSS) after {REPAIRS:,} repairs", "itself before them", pss_mib(pid), before, "MiB")


if __name__ == "__main__":
    main()
