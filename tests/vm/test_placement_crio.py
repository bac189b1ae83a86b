"""Placement beside a stand-in for CRI-O, and under faults. It needs cgroup v2, the systemd driver and Linux 6.7."""
from pathlib import Path

from crio import EXCLUSIVE, PARTITION, Crio, Pod
from node import coreward, service
from node.cgroups import CPUS, PODS
from node.commands import run, wait_for
from node.placement_case import PlacementTest

NO_BALANCING = {"cpu-load-balancing.crio.io": "disable"}
QUIET = {"enable": True, "move": ["workqueues"], "tuning_namespaces": ["default"]}


def latency_file(cpu):
    return Path(f"/sys/devices/system/cpu/cpu{cpu}/power/pm_qos_resume_latency_us")


def listed_pods():
    return {entry["pod"] for entry in coreward.report("status", expect=None)["containers"]}


class CrioTest(PlacementTest):
    def start_service(self, **tables):
        self.addCleanup(run, "coreward", "revert", expect=None)
        coreward.configure(pods={"placement": True}, **tables)
        self.start()

    def start_crio(self):
        self.crio = Crio()
        self.addCleanup(self.crio.close)
        self.crio.accept_plugin()
        self.wait_until_placing()

    def assert_soon_in_sync(self, expected=True):
        service.wait_for_metric("coreward_in_sync", int(expected))
        wait_for("status to agree", lambda: coreward.report("status", expect=None)["in_sync"] == expected, timeout=20)
        self.assertEqual(service.show("StatusText").startswith("In sync"), expected)

    def make_read_only(self, file):
        run("mount", "--bind", "-o", "ro", str(file), str(file))
        self.addCleanup(run, "umount", "--lazy", str(file), expect=None)


class BesideCrio(CrioTest):
    def test_a_partition_that_does_not_follow_a_resize(self):
        self.start_service()
        self.start_crio()
        web = self.crio.run(Pod("web", 100))
        tuned = self.crio.run(Pod("tuned", 2000, NO_BALANCING, "performance"))
        self.assertEqual(tuned.subgroup.read(PARTITION), "isolated")
        self.assert_soon_in_sync()

        self.crio.resize(tuned, 1000)
        following = self.crio.run(Pod("next", 1000))
        for cpus, pod in (("2-3", tuned), ("4", following), ("5", web)):
            self.assert_run_on(cpus, pod.pid)
        self.assert_soon_in_sync(False)
        self.assertEqual(list(coreward.files_in_state(coreward.status(expect=1), "drift").values()), [("2", "2-3")])

        self.crio.stop_container(tuned)
        self.assert_soon_run_on("3,5", web.pid)
        self.assert_soon_in_sync()

    def test_what_its_hooks_do_not_tune_is_ours(self):
        self.start_service(quiet=QUIET)
        self.start_crio()
        ours = self.crio.run(Pod("ours", 1000, NO_BALANCING | {"cpu-c-states.crio.io": "max_latency:10"}))
        wait_for("our partition", lambda: ours.subgroup.parent.read(PARTITION) == "isolated", timeout=20)
        both = self.crio.run(Pod("both", 1000, NO_BALANCING | {"cpu-c-states.crio.io/app": "max_latency:20"}, "fast"))
        wait_for("the latencies", lambda: [latency_file(cpu).read_text() for cpu in (2, 3)] == ["10\n", "20\n"])
        self.assert_soon_in_sync()

        self.crio.stop_container(ours)
        wait_for("only CRI-O's CPU to be left", lambda: PODS.read(EXCLUSIVE) == "3", timeout=20)
        self.assertEqual((both.subgroup.parent.read(PARTITION), both.subgroup.read(PARTITION)), ("member", "isolated"))

    def test_sandboxes_and_creations(self):
        self.start_service()
        self.start_crio()
        slow = self.crio.run_sandbox(Pod("slow", 100), with_pause=True)
        self.assert_soon_run_on("0-1", *(process.pid for process in self.crio.processes.values()))
        self.crio.begin_creation(slow)
        idle = self.crio.run(Pod("idle", 2000))
        self.crio.finish_creation_and_start(slow)
        self.assert_soon_run_on("4-5", slow.pid)

        self.crio.stop_container(idle)
        service.stop()
        service.start()
        self.crio.accept_plugin()
        failed = self.crio.run_sandbox(Pod("failed", 1000))
        self.crio.begin_creation(failed)
        self.assertEqual(failed.cpus, "4")
        service.wait_for_metric('coreward_pool_cpus{pool="exclusive"}', 3)
        wait_for("the failed creation to be forgotten", lambda: listed_pods() == {"slow"}, timeout=25, interval=1)


class Faults(CrioTest):
    def test_without_inotify_it_polls_and_without_a_runtime_it_is_out_of_sync(self):
        limit = Path("/proc/sys/fs/inotify/max_user_instances")
        self.addCleanup(limit.write_text, limit.read_text())
        limit.write_text("1")
        self.start_service(quiet=QUIET)
        self.assertTrue(any("by polling" in entry["MESSAGE"] for entry in service.journal()))
        self.assertEqual(service.metrics()["coreward_placement_active"], 0)
        self.assert_soon_in_sync(False)

        self.start_crio()
        fast = self.crio.run(Pod("fast", 2000))
        self.assert_run_on("2-3", fast.pid)
        service.wait_for_metric("coreward_quiet_cpus", 4)  # with the two isolated ones
        self.assert_soon_in_sync()
        PODS.write(CPUS, "0-3")
        self.assert_soon({PODS: {CPUS: "0-5"}})
        coreward.configure("0", pods={"placement": True}, quiet=QUIET)
        service.wait_for_metric('coreward_pool_cpus{pool="reserved"}', 1)

    def test_a_write_that_fails_for_a_container_or_a_quiet_cpu(self):
        self.make_read_only(latency_file(3))
        self.start_service(quiet=QUIET)
        self.start_crio()
        web = self.crio.run(Pod("web", 100))
        self.assert_soon_in_sync()
        web.subgroup.write(CPUS, "5")
        self.make_read_only(web.subgroup.file(CPUS))
        run("systemctl", "reload", "coreward")
        self.assert_soon_in_sync(False)
        run("umount", str(web.subgroup.file(CPUS)))
        run("systemctl", "reload", "coreward")
        self.assert_soon_in_sync()

        self.crio.run(Pod("tuned", 2000, {"cpu-c-states.crio.io": "disable"}))
        wait_for("the failure", lambda: service.metrics().get('coreward_quiet_errors_total{setting="resume-latency"}'))
        self.assertEqual(service.metrics()["coreward_in_sync"], 0)

    def test_it_stops_at_once_while_it_waits_for_the_runtimes_list(self):
        self.start_service()
        self.start_crio()
        self.crio.configure_plugin()
        wait_for("it to say so", lambda: "waiting for the runtime" in service.show("StatusText"))
        service.stop()
        self.assertEqual(service.show("Result"), "success")
