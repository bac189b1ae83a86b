"""`explain cpuN --for`, with planted tasks and a planted interrupt. It needs `--nics`, and CPU 6 isolated."""
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from node import coreward, kubelet, noise, pods, processes
from node.case import NodeTest
from node.cgroups import V2, Cgroup
from node.commands import run, wait_for
from node.machine import parse_cpus

CPU = 6
SPIN = "while :; do :; done"
AGENTS = Cgroup("/agents.slice")


def watch(cpu=CPU, duration="2s"):
    return coreward.report("explain", f"cpu{cpu}", "--for", duration)


def rows(report, section, **wanted):
    return [row for row in report[section] if wanted.items() <= row.items()]


def is_watching(pid):
    return "perf_event" in Path(f"/proc/{pid}/maps").read_text()


class WatchTest(NodeTest):
    def plant(self, unit, script, cpu=CPU):
        pid = processes.start_service(unit, AGENTS, script)
        os.sched_setaffinity(pid, {cpu})
        return pid


class Watch(WatchTest):
    def start_watch(self, *options, stderr=subprocess.DEVNULL):
        """It starts on the very CPU that it is to watch."""
        command = ["taskset", "-c", str(CPU), "coreward", "explain", f"cpu{CPU}", "--for", "1h", *options]
        watcher = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True))
        self.addCleanup(watcher.kill)
        wait_for("the watch to begin", lambda: is_watching(watcher.pid))
        return watcher

    def test_a_planted_task_comes_first_and_its_fix_moves_it(self):
        pid = self.plant("spinner.service", SPIN)
        self.plant("elsewhere.service", SPIN, cpu=3)
        masks = noise.masks()
        with self.assert_writes_nothing():
            report = watch()
        self.assertEqual({name: mask for name, mask in noise.masks().items() if masks.get(name, mask) != mask}, {})
        first = report["tasks"][0]
        self.assertEqual((first["name"], first["pid"], first["owner"]), ("sh", pid, "spinner.service"))
        self.assertAlmostEqual(report["others_us"] + report["idle_us"], report["watched_us"], delta=3)
        self.assertGreater(first["time_us"], report["watched_us"] / 2)
        self.assertEqual(rows(report, "tasks", owner="elsewhere.service"), [])
        # So short a watch seldom has a switch, and must find the task all the same.
        self.assertTrue(rows(watch(duration="10ms"), "tasks", pid=pid))
        run("bash", "-ec", first["fix"])
        self.assertEqual(rows(watch(), "tasks", pid=pid), [])

    def test_short_lived_tasks_are_caught_with_their_unit(self):
        self.plant("forks.service", "while :; do taskset -c 6 /bin/true; done", cpu=2)
        [short] = rows(watch(duration="3s"), "tasks", name="true", pid=None, owner="forks.service")
        self.assertGreater(short["threads"], 1)
        if V2:
            run("bash", "-ec", short["fix"])
            self.assertEqual(rows(watch(), "tasks", owner="forks.service"), [])

    def test_a_task_that_has_left_is_charged_only_for_its_time_there(self):
        pid = self.plant("visitor.service", SPIN)
        watcher = self.start_watch("-o", "json")
        run("sleep", "0.5")
        os.sched_setaffinity(pid, {3})
        run("sleep", "2")
        watcher.send_signal(signal.SIGTERM)
        report = json.loads(watcher.communicate(timeout=60)[0])
        [visitor] = rows(report, "tasks", pid=pid)
        self.assertLess(visitor["time_us"], report["watched_us"] - 1_900_000)

    def test_a_planted_interrupt_and_its_fix(self):
        noise.connect_nics()
        device = Path("/sys/class/net/eth0/device").resolve().name
        [planted] = [one for one in noise.interrupts() if one.name == f"{device}-input.0"]
        planted.file.write_text(str(CPU))
        processes.start_service("packets.service", script="exec busybox ping -q -i 0.01 198.51.100.2")
        effective = planted.file.with_name("effective_affinity_list")
        wait_for("the interrupt to move", lambda: effective.read_text().strip() == str(CPU))
        report = watch()
        [found] = rows(report, "interrupts", irq=str(planted.number), owner=planted.name)
        self.assertTrue(rows(report, "softirqs", softirq="NET_RX", owner="the network"))
        self.assertRegex(run("coreward", "explain", "cpu6", "--for", "1s").stdout,
                         rf"\n  {planted.number} +{planted.name} ")
        self.addCleanup(run, "sh", "-c", "coreward revert; rm -rf /etc/coreward/conf.d")
        run("bash", "-ec", found["fix"])
        wait_for("the interrupt to leave", lambda: effective.read_text().strip() != str(CPU))
        self.assertEqual(rows(watch(), "interrupts", irq=str(planted.number)), [])

    def test_it_keeps_off_the_cpu_shows_progress_on_a_terminal_and_reports_at_ctrl_c(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        watcher = self.start_watch("-o", "json", stderr=theirs)
        os.close(theirs)
        self.assertEqual(os.sched_getaffinity(watcher.pid) & {6, 7}, set())
        shown = b""
        while b"2 of 3600 s" not in shown:
            shown += os.read(ours, 1000)
        watcher.send_signal(signal.SIGINT)
        report = json.loads(watcher.communicate(timeout=60)[0])
        with suppress(OSError):
            shown += os.read(ours, 1000)
        self.assertRegex(shown, rb"^\rWatching CPU 6: 0 of 3600 s.*\r +\r$")
        self.assertEqual((watcher.returncode, rows(report, "tasks", pid=watcher.pid)), (0, []))
        self.assertTrue(2_000_000 <= report["watched_us"] < 600_000_000, report)
        self.assertEqual(run("coreward", "explain", "cpu6", "--for", "1.1s").stderr, "")

    def test_it_does_not_interrupt_the_cpu_while_it_watches(self):
        # It looks 200 times in these seconds.
        self.assertLess(sum(row["count"] for row in watch(duration="4s")["interrupts"] if row["irq"] != "LOC"), 20)

    def test_where_it_cannot_see_tasks_they_are_unknown(self):
        self.plant("spinner.service", SPIN, cpu=3)
        for prefix, cause in ((("setpriv", "--reuid=65534"), "CAP_PERFMON"),
                              (("unshare", "--pid", "--fork"), "namespace")):
            report = json.loads(run(*prefix, "coreward", "explain", "cpu3", "--for", "1s", "-o", "json").stdout)
            self.assertEqual((report["tasks"], report["idle_us"]), (None, None))
            self.assertTrue(rows(report, "interrupts", irq="LOC"))
            self.assertIn(cause, str(report["warnings"]))

    def test_what_cannot_be_watched(self):
        online = Path("/sys/devices/system/cpu/cpu5/online")
        online.write_text("0")
        self.addCleanup(online.write_text, "1")
        for cpu, cause in ((5, "is offline"), (8, "there is no CPU 8")):
            self.assertIn(cause, run("coreward", "explain", f"cpu{cpu}", "--for", "1s", expect=2).stderr)
        if V2:
            self.assertIn("would watch itself", run("systemd-run", "--scope", "--quiet", "--property=AllowedCPUs=3",
                                                    "coreward", "explain", "cpu3", "--for", "1s", expect=2).stderr)


class BesideAPod(WatchTest):
    """It needs `--kubelet`."""

    def test_the_pinned_container_is_the_owner_and_no_disturber(self):
        kubelet.configure({"reservedSystemCPUs": "0-1", "cpuManagerPolicy": "static"})
        self.start_kubernetes()
        pods.add("fast", "1")
        [cpu] = parse_cpus(pods.first_cpus("fast"))
        container = pods.container_of(pods.pid_of("fast"))
        own = self.enterContext(subprocess.Popen(["sh", "-c", SPIN]))
        self.addCleanup(own.kill)
        container.add(own.pid)
        self.plant("spinner.service", SPIN, cpu)
        report = watch(cpu)
        self.assertRegex(report["owner"], "^default/fast.*/app$")
        self.assertEqual([row["owner"] for row in rows(report, "owner_tasks", pid=own.pid)], [report["owner"]])
        self.assertEqual(rows(report, "tasks", owner=report["owner"]), [])
        self.assertEqual(report["tasks"][0]["owner"], "spinner.service")
