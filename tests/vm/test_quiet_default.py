"""The default of quiet.move on a real kernel. The guest's isolated CPUs are the quiet ones."""
import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path

from node import coreward, processes, service
from node.commands import run, wait_for
from node.service_case import ServiceTest

MIGRATION = Path("/proc/sys/kernel/timer_migration")
TRACING = Path("/sys/kernel/tracing")
IPV6 = Path("/proc/sys/net/ipv6")
PROBES = "neigh/default/interval_probe_time_ms"


def sleep_on_kernel_timers(times):
    """A socket's timeout is an ordinary timer of the kernel's, where that of sleep() has a high resolution."""
    one, other = socket.socketpair()
    with one, other:
        one.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("2l", 0, 30000))
        for _ in range(times):
            with suppress(BlockingIOError):
                one.recv(1)


class Default(ServiceTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(run, "coreward", "revert", expect=None)
        coreward.configure(None, quiet={"enable": True})

    def cpus_that_run_our_timers(self):
        """This process sleeps on CPU 2 while another spins on CPU 3."""
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {2})
        self.addCleanup(processes.stop_all)
        os.sched_setaffinity(processes.start_service("spin.service", script="while :; do :; done"), {3})
        run("mount", "-t", "tracefs", "tracefs", str(TRACING))
        self.addCleanup(run, "umount", str(TRACING))
        for event in ("timer_start", "timer_expire_entry"):
            (TRACING / "events/timer" / event / "enable").write_text("1")
        sleep_on_kernel_timers(100)
        (TRACING / "events/timer/enable").write_text("0")
        trace = (TRACING / "trace").read_text()
        ours = set(re.findall(rf"-{os.getpid()} .* timer_start: timer=(\w+) function=process_timeout", trace))
        return {int(cpu) for cpu, timer in re.findall(r"\[(\d+)\] .* timer_expire_entry: timer=(\w+)", trace)
                if timer in ours}

    def test_it_has_timers_only_where_the_setting_keeps_them_off_a_busy_cpu(self):
        planned = {entry["setting"] for entry in coreward.report("plan")["quiet"]["settings"]}
        self.addCleanup(MIGRATION.write_text, MIGRATION.read_text())
        MIGRATION.write_text("0")
        cpus = self.cpus_that_run_our_timers()
        if "timers" in planned:
            self.assertEqual(cpus, {2})
        else:
            self.assertIn(3, cpus)

    def test_ipv6_may_be_missing_and_come_after_the_start(self):
        # The guest's kernel has it built in, so its folder is hidden instead.
        run("mount", "-t", "tmpfs", "tmpfs", str(IPV6))
        self.addCleanup(run, "umount", str(IPV6), expect=None)
        self.start()
        wait_for("IPv4", lambda: Path("/proc/sys/net/ipv4", PROBES).read_text() == "60000\n")
        wait_for("status", lambda: coreward.status(expect=None)["in_sync"], interval=1)
        run("umount", str(IPV6))
        wait_for("IPv6", lambda: (IPV6 / PROBES).read_text() == "60000\n", timeout=90, interval=1)
        service.wait_for_metric("coreward_in_sync", 1)
        self.assertTrue(coreward.status()["in_sync"])
