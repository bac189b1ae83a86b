"""A real node is broken in one way after another. `doctor` names each, and is quiet again after its own fix."""
import json
import os
import shutil
import tempfile
from pathlib import Path

from node import coreward, kubelet, machine, pods, processes
from node.case import NodeTest
from node.cgroups import CPUS, PIDS, PODS, ROOT, SYSTEM_SLICE, V2, Cgroup
from node.commands import run, systemctl, wait_for, write_file

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}


def diagnosis():
    return json.loads(run("coreward", "doctor", "-o", "json", expect=None).stdout)


def findings():
    return diagnosis()["findings"]


def faults(name=None):
    """A check that is named must exist, and must have looked."""
    report = diagnosis()
    if name is not None and report["checks"][name] == "not-checked":
        raise AssertionError(f"{name} was not checked: {report['findings']}")
    return [one for one in report["findings"] if one["severity"] != "info" and name in (None, one["id"])]


class DoctorTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(shutil.rmtree, "/etc/coreward/conf.d", ignore_errors=True)

    def wait_for_fault(self, name):
        return wait_for(f"doctor to find {name}", lambda: [one for one in faults() if one["id"] == name],
                        timeout=60, interval=1)

    def assert_mended_by_its_fix(self, name):
        for finding in self.wait_for_fault(name):
            run("bash", "-e", "-c", finding["fix"])
            if "kubelet.service" in finding["fix"]:
                kubelet.wait_until_started()
        self.assertEqual(faults(name), [])

    def assert_the_kubelet_fails(self):
        with self.assertRaisesRegex(AssertionError, "the kubelet exited"):
            kubelet.restart()

    def assert_a_snapshot_answers_the_same(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        run("coreward", "snapshot", f"{folder}/node.tar.gz")
        run("tar", "-xzf", f"{folder}/node.tar.gz", "-C", folder)

        def both(*command):
            return [run("coreward", *command, *root, expect=None).stdout for root in ((), ("--root", folder))]

        for command in ("topology", "plan", "status"):
            # A floor goes by the present need. Its length may shift the columns too.
            self.assertEqual(*([line.split() for line in text.splitlines() if "memory.min" not in line]
                               for text in both(command)))
        # Who last ran where, and the load, change from one moment to the next.
        restless = ("intruder", "irq-on-pinned-cpu", "reserved-overloaded", "reservation-exceeded",
                    "host-short-of-memory", "code-outside-floor")
        self.assertEqual(*([one for one in json.loads(text)["findings"] if one["id"] not in restless]
                           for text in both("doctor", "-o", "json")))


class StockKubelet(DoctorTest):
    """In a guest with no isolated CPU."""

    def test_faults_of_its_cgroups(self):
        kubelet.configure({})
        self.start_kubernetes()
        pods.add("web")
        pods.pid_of("web")
        self.assertEqual(faults(), [])

        PODS.write(PIDS, "7777")
        self.assert_mended_by_its_fix("drift")

        Cgroup("/kube.slice.slice").create()
        self.assert_mended_by_its_fix("cgroup-name")
        other = Cgroup("/kubepods" if PODS.is_slice else "/kubepods.slice")
        other.child("burstable").create()
        self.assert_mended_by_its_fix("duplicate-pods-cgroup")

        if V2:
            SYSTEM_SLICE.write(PIDS, "5000")
            self.assert_mended_by_its_fix("systemd-disagrees")
            systemctl("daemon-reload")
            self.assertEqual(SYSTEM_SLICE.read(PIDS), "5000")
        else:
            run("mount", "--bind", str(ROOT.folder("systemd")), self.enterContext(tempfile.TemporaryDirectory()))
            self.assert_mended_by_its_fix("duplicate-cgroup-mounts")
            machine.set_online(5, False)
            machine.set_online(5, True)
            self.assert_mended_by_its_fix("lost-cpus")

        tasks = int(SYSTEM_SLICE.file("pids.current").read_text())
        systemctl("set-property", "--runtime", "system.slice", f"TasksMax={tasks + 2}")
        self.assert_mended_by_its_fix("near-limit")

        kubelet.configure({"enforceNodeAllocatable": ["pods", "system-reserved"], "systemReserved": {"cpu": "100m"},
                           "systemReservedCgroup": "/host"})
        self.assert_the_kubelet_fails()
        self.assert_a_snapshot_answers_the_same()
        self.assert_mended_by_its_fix("missing-reserved-cgroup")
        # The kubelet's start has lifted the pods' pids limit, and no service runs here to put it back.
        self.assert_mended_by_its_fix("drift")
        self.assertEqual(faults(), [])

    def test_faults_of_the_static_policy(self):
        kubelet.configure({})
        self.start_kubernetes()
        kubelet.configure(STATIC)
        self.assert_the_kubelet_fails()
        self.assert_mended_by_its_fix("stale-cpu-manager-state")

        kubelet.CPU_STATE.write_text(kubelet.CPU_STATE.read_text().replace("0-7", "0-6"))
        self.assert_the_kubelet_fails()
        self.assert_mended_by_its_fix("cpu-manager-checksum")

        pods.add("leak", "2", init_cpu="1")
        pods.pid_of("leak")
        self.assertIn("CPU 1 is left to a finished init container", faults("leaked-init-cpus")[0]["message"])
        self.assertEqual(coreward.report("explain", "cpu1")["owner"], "default/leak-node/init, which does not run")
        self.assertEqual(faults("cpu-manager-checksum") + faults("stale-cpu-manager-state"), [])
        self.assert_a_snapshot_answers_the_same()
        # This fix is a change to the manifest. A static pod is recreated by that alone.
        pods.remove_all()
        pods.add("mended", "2", init_cpu="900m")
        app = pods.pid_of("mended")
        wait_for("the leak to end", lambda: not faults("leaked-init-cpus"), interval=1)
        explained = coreward.report("explain", str(app))
        self.assertEqual((explained["pod"], explained["pool"]), ("default/mended-node", "exclusive"))

        container = Cgroup(explained["cgroup"])
        container.write(*(("cpu.max", "10000") if V2 else ("cpu.cfs_quota_us", "10000")))
        processes.start_in(container, "while :; do :; done")
        self.assert_mended_by_its_fix("throttled-exclusive")
        processes.stop_all()


class IsolatedCpus(DoctorTest):
    """In a guest that isolates 6 and 7."""

    def setUp(self):
        super().setUp()
        # The fixes turn quiet CPUs on.
        self.addCleanup(run, "coreward", "revert", expect=None)

    def test_faults_that_cause_jitter(self):
        kubelet.configure({})
        self.start_kubernetes()
        pods.add("web")
        web = pods.pid_of("web")
        self.assert_mended_by_its_fix("isolated-in-shared-pool")
        self.assert_run_on("2-5", web)
        self.wait_for_fault("allocatable-exceeds-pools")
        kubelet.use_rendered_drop_in()
        kubelet.restart()
        coreward.apply()
        self.assertEqual(faults("allocatable-exceeds-pools"), [])

        os.sched_setaffinity(processes.start_in(Cgroup("/stray"), "while :; do :; done"), {7})
        self.assert_mended_by_its_fix("intruder")
        processes.stop_all()

        # The test's own output goes through this serial port.
        Path("/proc/irq/3/smp_affinity_list").write_text("6")
        print(" " * 99, flush=True)
        self.assert_mended_by_its_fix("irq-on-pinned-cpu")

        write_file(Path("/etc/coreward/conf.d/site.toml"), 'cpus.reserved = "0-2"')
        Path("/etc/coreward/conf.d/zz-cpus.reserved.toml").unlink()
        self.assert_mended_by_its_fix("split-core")
        self.assertEqual(PODS.read(CPUS), "4-5")

        write_file(machine.IGNORE_ISOLCPUS, "")
        run("bash", "-e", "-c", next(one["fix"] for one in findings() if one["id"] == "ignore-isolcpus"))
        self.assertEqual(diagnosis()["checks"]["ignore-isolcpus"], "passed")
        self.assert_a_snapshot_answers_the_same()

    def test_kernel_workers_that_nothing_moves_do_not_outlive_the_fix_as_intruders(self):
        mask = Path("/sys/devices/virtual/workqueue/cpumask")
        self.addCleanup(mask.write_text, mask.read_text())
        self.addCleanup(kubelet.CPU_STATE.unlink, missing_ok=True)
        kubelet.configure(STATIC)
        write_file(kubelet.CPU_STATE,
                   '{"policyName":"static","defaultCpuSet":"0-1,6-7","entries":{"p":{"a":"2-5"}}}')

        def evidence():
            return "\n".join(line for one in findings() if one["id"] == "intruder" for line in one["evidence"])

        self.assertIn("quiet.enable = true", self.wait_for_fault("intruder")[0]["fix"])
        self.assert_mended_by_its_fix("intruder")
        workers = [int(comm.parent.name) for comm in Path("/proc").glob("[0-9]*/comm")
                   if comm.read_text().startswith("kworker/u")]
        self.assertTrue([pid for pid in workers if 2 in os.sched_getaffinity(pid)], "every worker has moved")
        self.assertNotIn("kworker", evidence())

    def test_a_limit_that_differs_from_its_units_survives_a_reload_after_the_fix(self):
        folder = Path("/run/systemd/system/system.slice.d")
        self.addCleanup(systemctl, "set-property", "--runtime", "system.slice", "TasksMax=infinity")
        self.addCleanup(systemctl, "daemon-reload")
        self.addCleanup(shutil.rmtree, folder)
        write_file(folder / "zzz.conf", "[Slice]\nTasksMax=50%\nMemoryMax=87.5%\n")
        systemctl("daemon-reload")
        self.assertNotEqual(SYSTEM_SLICE.read(PIDS), "max")
        self.assertEqual(faults("systemd-disagrees"), [])
        SYSTEM_SLICE.write(PIDS, "5000")
        self.assert_mended_by_its_fix("systemd-disagrees")
        systemctl("daemon-reload")
        self.assertEqual(SYSTEM_SLICE.read(PIDS), "5000")
