"""Quiet CPUs beside a real kubelet and irqbalance, with a disk and a NIC under load. It needs `--nics`."""
import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from node import coreward, kubelet, machine, noise, pods, processes, service
from node.cgroups import HAS_PARTITIONS, KERNEL, PODS
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.machine import parse_cpus
from node.placement_case import PlacementTest

TUNING = {"cpu-load-balancing.crio.io": "disable", "cpu-c-states.crio.io": "max_latency:10"}
SYSCTLS = {"vm/stat_interval": "60", "kernel/timer_migration": "0" if KERNEL < (6, 9) else "1",
           "net/ipv4/neigh/default/interval_probe_time_ms": "60000",
           "net/ipv6/neigh/default/interval_probe_time_ms": "60000"}
WATCHDOG = Path("/proc/sys/kernel/watchdog")


def sysctls():
    watched = parse_cpus(Path("/proc/sys/kernel/watchdog_cpumask").read_text())
    return [watched, *(Path("/proc/sys", name).read_text().strip() for name in SYSCTLS)]


def latency(cpu):
    return Path(f"/sys/devices/system/cpu/cpu{cpu}/power/pm_qos_resume_latency_us").read_text().strip()


class Steps(PlacementTest):
    """One boot has time for one long story, so each step is a method."""
    places = True

    def configure_quiet(self, **more):
        coreward.configure(None, pods={"placement": self.places},
                           cgroups={"also_pin": ["user.slice", "init.scope", "job.slice"]},
                           quiet={"enable": True, "tuning_namespaces": ["ran-*"], **more})

    def start_quiet_node(self):
        noise.connect_nics()
        noise.RPS.write_text("ff")
        self.addCleanup(run, "coreward", "revert", expect=None)
        kubelet.configure({"reservedSystemCPUs": "0-1", "cpuManagerPolicy": "none" if self.places else "static"})
        self.configure_quiet()
        self.before, self.sysctls_before = noise.masks(), sysctls()
        self.start()
        self.start_kubernetes()
        wait_for("the plugin to connect", lambda: any(
            entry["MESSAGE"].startswith(("placing containers", "reading annotations")) for entry in service.journal()))

    def assert_soon_quiet(self, cpus, timeout=20):
        with suppress(AssertionError):
            wait_for("quiet", lambda: not noise.on(cpus), timeout=timeout, interval=0.3)
        self.assertEqual(noise.on(cpus), {})

    def assert_soon_as_before(self, with_interrupts=True):
        def changed():
            now = {name: mask for name, mask in noise.masks().items() if with_interrupts or not name.startswith("IRQ")}
            return {name: (mask, now[name]) for name, mask in self.before.items() if now.get(name, mask) != mask}

        with suppress(AssertionError):
            wait_for("the masks to return", lambda: not changed(), timeout=40, interval=0.5)
        self.assertEqual(changed(), {})

    def pin_a_pod(self):
        self.assert_soon_as_before()
        pods.add("fast", "2", look_at=2, claims=TUNING)
        self.cpus, kthreadd = map(parse_cpus, pods.logged_cpus("fast", lines=2))
        self.assertEqual(kthreadd, set(range(8)) - self.cpus, "at the container's first instruction")
        self.assertEqual(noise.on(self.cpus), {})
        self.assertEqual(latency(min(self.cpus)), "0", "its namespace may not ask")

    def check_the_commands(self):
        wait_for("status", lambda: coreward.status(expect=None)["in_sync"], interval=1)
        quiet = coreward.status()["quiet"]
        self.assertEqual(parse_cpus(quiet["cpus"]), self.cpus)
        self.assertEqual({entry["irq"] for entry in quiet["interrupts"] if entry["wanted"] is None},
                         {interrupt.number for interrupt in noise.interrupts() if not interrupt.is_movable})
        # On a slow host the kubelet's start overloads the reserved CPUs, which doctor reports until it has faded.
        with suppress(AssertionError):
            wait_for("doctor", lambda: run("coreward", "doctor", expect=None).returncode == 0, timeout=120, interval=5)
        run("coreward", "doctor")
        self.assertEqual(service.metrics()["coreward_quiet_cpus"], 2)
        self.assertIn("smp_affinity_list", {entry.get("COREWARD_FILE") for entry in service.journal()})
        run("coreward", "snapshot", "/tmp/node.tar.gz")
        Path("/tmp/node").mkdir(exist_ok=True)
        run("tar", "-xzf", "/tmp/node.tar.gz", "-C", "/tmp/node")
        self.assertEqual(coreward.report("--root", "/tmp/node", "plan")["quiet"]["interrupts"], quiet["interrupts"])

    def add_a_thread_and_move_an_interrupt(self):
        known = set(noise.masks())
        Path("/sys/class/net/eth0/threaded").write_text("1")
        self.addCleanup(Path("/sys/class/net/eth0/threaded").write_text, "0")
        self.assertTrue(any(name.startswith("napi/") for name in set(noise.masks()) - known))
        self.assert_soon_quiet(self.cpus)

        # A driver may choose its interrupts' CPUs itself.
        interrupt = next(one for one in noise.interrupts() if one.name.endswith("-config") and one.is_movable)
        interrupt.file.write_text(str(min(self.cpus)))
        run("ip", "link", "set", "eth0", "mtu", "1480")
        self.assert_soon_quiet(self.cpus)

    def check_the_sysctls(self):
        watched = self.sysctls_before[0]
        self.assertLess(self.cpus, watched)
        self.assertEqual(sysctls(), [watched, *SYSCTLS.values()], "the guest boots with its watchdog off")
        service.stop()
        coreward.revert()
        self.assertEqual(sysctls(), self.sysctls_before)
        self.addCleanup(WATCHDOG.write_text, "0")
        WATCHDOG.write_text("1")
        service.start()
        wait_for("every item", lambda: sysctls() == [watched - self.cpus, *SYSCTLS.values()])
        self.configure_quiet(move=["interrupts", "workqueues", "kernel-threads", "rps"])
        wait_for("the sysctls to return", lambda: sysctls() == self.sysctls_before)
        # It misfires under emulation.
        WATCHDOG.write_text("0")
        self.configure_quiet()
        wait_for("the default again", lambda: sysctls() == [watched, *SYSCTLS.values()])

    def kill_and_unplug(self):
        pid = service.pid()
        os.kill(pid, signal.SIGKILL)
        noise.WORKQUEUES.write_text("ff")
        wait_for("systemd to start it again", lambda: service.pid() not in (0, pid), interval=0.3)
        self.assert_soon_quiet(self.cpus)
        self.addCleanup(machine.set_online, 7, True)
        for online in (False, True):
            machine.set_online(7, online)
            time.sleep(3)
            self.assert_soon_quiet(self.cpus)

    def revert_and_start_again(self):
        service.stop()
        coreward.revert()
        self.assert_soon_as_before()
        self.assertFalse((coreward.STATE / "record.json").exists())
        service.start()
        self.assert_soon_quiet(self.cpus)

    def tune_a_pod(self):
        pod = pods.manifest("du", "2", namespace="ran-du", claims=TUNING)
        pod["spec"]["restartPolicy"] = "Never"
        write_file(kubelet.MANIFESTS / "du.json", json.dumps(pod))
        cpus, pid = parse_cpus(pods.first_cpus("du")), pods.pid_of("du")
        wait_for("the latency", lambda: {latency(cpu) for cpu in cpus} == {"10"}, timeout=20)
        if HAS_PARTITIONS:
            wait_for("the partition", lambda: pods.container_of(pid).read("cpuset.cpus.partition") == "isolated",
                     timeout=20)
            self.assertEqual(parse_cpus(Path("/sys/fs/cgroup/cpuset.cpus.isolated").read_text()), cpus)
        else:
            wait_for("the warning", lambda: "tuning-refused" in self.warning_ids(), timeout=20, interval=1)
        self.assert_soon_quiet(cpus | self.cpus)
        self.assertEqual(parse_cpus(processes.allowed_cpus(pid)), cpus)
        wait_for("status", lambda: coreward.status(expect=None)["in_sync"], timeout=20, interval=1)

        os.kill(pid, signal.SIGKILL)
        wait_for("the latency to return", lambda: {latency(cpu) for cpu in cpus} == {"0"})
        if HAS_PARTITIONS:
            wait_for("the CPUs to be released", lambda: parse_cpus(PODS.read("cpuset.cpus.exclusive")) == self.cpus)
        pods.remove("du")
        self.assert_soon_quiet(self.cpus)

    def remove_the_pod(self):
        pods.remove("fast")
        self.assert_soon_as_before()

    def run_beside_irqbalance(self):
        write_file(Path("/etc/default/irqbalance"), 'IRQBALANCE_BANNED_CPULIST=7\nIRQBALANCE_ARGS="--interval=2"\n')
        self.addCleanup(systemctl, "stop", "irqbalance")
        systemctl("start", "irqbalance")
        pods.add("again", "2")
        cpus = parse_cpus(pods.first_cpus("again"))
        systemctl("restart", "irqbalance")
        irqbalance = main_pid("irqbalance")
        wait_for("irqbalance to be told", lambda: noise.irqbalance_bans() == cpus | {7}, interval=0.5)

        noise.start_load()
        time.sleep(5)
        before = noise.interrupts()
        time.sleep(10)
        fired = {now.name: {cpu: count - then.counts[cpu] for cpu, count in now.counts.items()}
                 for now, then in zip(noise.interrupts(), before)}
        processes.stop_all()
        for kind in ("-req.", "-input."):
            self.assertGreater(sum(sum(counts.values()) for name, counts in fired.items() if kind in name), 50, kind)
        movable = {one.name for one in before if one.is_movable}
        self.assertEqual({name for name in movable if any(fired[name][cpu] for cpu in cpus)}, set())
        self.assertEqual(noise.on(cpus), {})
        # The load is more than the reserved CPUs of an emulated node can carry.
        findings = coreward.report("doctor", expect=None)["findings"]
        self.assertEqual([one for one in findings if one["severity"] != "info" and one["id"] != "reserved-overloaded"],
                         [])
        service.stop()
        coreward.revert()
        wait_for("revert to give irqbalance the CPUs back", lambda: noise.irqbalance_bans() == {7}, interval=0.5)
        # irqbalance has chosen new masks for the interrupts.
        self.assert_soon_as_before(with_interrupts=False)
        service.start()
        wait_for("irqbalance to be told again", lambda: noise.irqbalance_bans() == cpus | {7}, interval=0.5)
        self.plug_a_device_in(cpus)
        pods.remove("again")
        wait_for("irqbalance to get the CPUs back", lambda: noise.irqbalance_bans() == {7}, interval=0.5)
        self.assertEqual(main_pid("irqbalance"), irqbalance)

    def plug_a_device_in(self, cpus):
        driver = Path("/sys/bus/pci/drivers/virtio-pci")
        (driver / "unbind").write_text(noise.FAR_NIC)
        left = len(noise.interrupts())
        # New interrupts start with the default mask. This drift sends no event, so its repair shows the device's pass.
        time.sleep(3)
        noise.WORKQUEUES.write_text("ff")
        (driver / "bind").write_text(noise.FAR_NIC)
        self.assertGreater(len(noise.interrupts()), left)
        self.assert_soon_quiet(cpus)

    def tell_the_story(self):
        for step in (self.start_quiet_node, self.pin_a_pod, self.check_the_commands,
                     self.add_a_thread_and_move_an_interrupt, self.check_the_sysctls, self.kill_and_unplug,
                     self.tune_a_pod, self.revert_and_start_again, self.remove_the_pod, self.run_beside_irqbalance):
            step()


class UnderPlacement(Steps):
    def test_pinned_cpus_are_quiet(self):
        self.tell_the_story()


class UnderTheStaticPolicy(Steps):
    places = False

    def test_pinned_cpus_are_quiet(self):
        self.tell_the_story()
