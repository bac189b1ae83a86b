"""The kernel keeps other pods off exclusive CPUs, by partitions or by the QoS classes' cgroups."""
import json
import os
import signal

from node import coreward, kubelet, machine, pods, service
from node.cgroups import CPUS, HAS_PARTITIONS, KERNEL, MOUNT, PODS
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest

EXCLUSIVE, PARTITION = "cpuset.cpus.exclusive", "cpuset.cpus.partition"
GUARD = "partition" if HAS_PARTITIONS else "qos-cgroups"
QOS_CGROUPS = [PODS.child("burstable"), PODS.child("besteffort")]


def add(name, resources, sidecar=False, **details):
    pod = pods.manifest(name, **details)
    app = pod["spec"]["containers"][0]
    if sidecar:
        pod["spec"]["containers"].append(
            {**app, "name": "sidecar", "env": [{"name": "WHO", "value": f"{name}-sidecar/app"}],
             "resources": {"limits": {"cpu": "100m", "memory": "32Mi"}}})
    if resources is not None:
        app["resources"] = resources
    write_file(kubelet.MANIFESTS / f"{name}.json", json.dumps(pod))


def add_one_of_each_class():
    add("guaranteed", None)
    add("burstable", {"requests": {"cpu": "100m"}})
    add("besteffort", {})


class GuardTest(PlacementTest):
    def assert_soon_guarded(self, **cpus_by_pod):
        """And nothing else is."""
        def guarded():
            status = coreward.status(expect=None)
            return status["in_sync"], {one["pod"].removesuffix("-node"): (one["cpus"], one["guarded_by"])
                                       for one in status["containers"] if one["guarded_by"]}

        expected = True, {pod: (cpus, GUARD) for pod, cpus in cpus_by_pod.items()}
        try:
            wait_for("the guards", lambda: guarded() == expected, timeout=40, interval=1)
        except AssertionError:
            self.assertEqual(guarded(), expected, run("coreward", "status", expect=None).stdout)

    def assert_no_partition_is_left(self):
        if not HAS_PARTITIONS:
            return
        self.assert_soon({PODS: {EXCLUSIVE: ""}})
        self.assertEqual({file.read_text().strip() for file in PODS.folder("cpuset").rglob(EXCLUSIVE)}, {""})
        self.assertEqual((MOUNT / "cpuset.cpus.effective").read_text().strip(), machine.ALL_CPUS)

    def assert_no_error_was_logged(self):
        self.assertEqual([entry["MESSAGE"] for entry in service.journal() if int(entry["PRIORITY"]) <= 3], [])

    def remove_and_wait(self, name):
        pod = pods.container_of(pods.pid_of(name)).parent
        pods.remove(name)
        wait_for("the kubelet to end it", lambda: not pod.exists(), timeout=120, interval=0.3)


class Away(GuardTest):
    def test_a_stop_and_a_handover(self):
        self.start_node()
        self.wait_until_placing()
        # The pod can have only these four CPUs, so its app needs those of its init container.
        pods.add("pinned", "4", init_cpu="4")
        self.assertEqual((pods.first_cpus("pinned", "init"), pods.first_cpus("pinned")), ("2-5", "2-5"))
        self.assert_soon_guarded(pinned="2-5")
        self.assertEqual(coreward.status()["placement"]["refusals"], 0)
        self.assert_no_error_was_logged()

        pods.add("early")
        while not pods.logs("early"):
            systemctl("restart", "coreward")
            self.assertTrue(any(entry["MESSAGE"].startswith("took over") for entry in service.journal()))
        self.assertEqual(pods.first_cpus("early"), "0-1")
        self.assertEqual(coreward.status(expect=None)["placement"]["unplaced_starts"], 0)

        service.stop()
        add_one_of_each_class()
        self.assertEqual([pods.first_cpus(name) for name in ("guaranteed", "burstable", "besteffort")],
                         ["0-1" if HAS_PARTITIONS else "0-5", "0-1", "0-1"])
        self.assertFalse(coreward.status(expect=1)["in_sync"])
        self.remove_and_wait("pinned")

        service.start()
        self.assert_soon_run_on("2-5", *map(pods.pid_of, ("guaranteed", "burstable", "besteffort")))
        self.assert_soon_guarded()
        self.assertEqual(coreward.status()["placement"]["unplaced_starts"], 3)
        self.assert_no_partition_is_left()


class Changes(GuardTest):
    def check_an_invalid_partition_is_drift(self, pid):
        container = pods.container_of(pid)
        with service.kept_from_writing():
            PODS.write(EXCLUSIVE, "\n")
            wanted, actual = coreward.files_in_state(coreward.status(expect=1), "drift")[container, PARTITION]
        self.assertEqual((wanted, actual[:12]), ("root", "root invalid"))
        self.assert_soon({container: {PARTITION: "root"}})

    def test_a_guard_follows_its_container(self):
        self.start_node()
        self.wait_until_placing()
        add("pinned", None, sidecar=True, cpu="2")
        add("web", {"requests": {"cpu": "100m"}})
        pinned, sidecar, web = map(pods.pid_of, ("pinned", "pinned-sidecar", "web"))
        self.assert_soon_guarded(pinned="2-3")
        systemctl("daemon-reload")
        kubelet.restart()
        self.assert_soon_guarded(pinned="2-3")
        self.assert_no_error_was_logged()
        if HAS_PARTITIONS:
            self.check_an_invalid_partition_is_drift(pinned)

        # Linux 6.12 would make the partition invalid if the runtime gave an unplaced sibling a cpuset.
        service.stop()
        os.kill(sidecar, signal.SIGKILL)
        self.assertEqual(pods.logged_cpus("pinned", "sidecar", run=1), ["0-1,4-5" if HAS_PARTITIONS else "0-5"])
        sidecar = pods.pid_of("pinned-sidecar")
        if HAS_PARTITIONS:
            self.assertEqual(pods.container_of(pinned).read(PARTITION), "root")
        service.start()
        self.assert_soon_run_on("4-5", sidecar)

        os.kill(pinned, signal.SIGKILL)
        self.assertEqual(pods.logged_cpus("pinned", run=1), ["2-3"])
        pinned = pods.pid_of("pinned")
        self.assert_soon_guarded(pinned="2-3")

        self.addCleanup(machine.set_online, 3, True)
        machine.set_online(3, False)
        self.assert_soon_run_on("2,4", pinned)
        machine.set_online(3, True)
        self.assert_soon_run_on("3,5", sidecar, web)
        self.assert_soon_guarded(pinned="2,4")

        coreward.configure("0-2,4", pods={"placement": True, "keep_exclusive": False})
        self.assert_soon_run_on("0-2,4", 1, web)
        self.assert_soon_guarded(pinned="3,5")
        self.assert_run_on("3,5", pinned)

        service.stop()
        coreward.revert()
        self.assert_run_on(machine.ALL_CPUS, pinned, sidecar, web)
        self.assertEqual({cgroup.effective_cpus() for cgroup in QOS_CGROUPS}, {machine.ALL_CPUS})
        self.assert_no_partition_is_left()


class UnderTheStaticPolicy(GuardTest):
    def cpus_of(self, *names):
        saved = json.loads(kubelet.CPU_STATE.read_text())["entries"]
        cgroups = {name: pods.container_of(pods.pid_of(name)).path for name in names}
        return {name: next(held["app"] for uid, held in saved.items() if uid in cgroup)
                for name, cgroup in cgroups.items()}

    def test_partitions_follow_the_kubelet(self):
        kubelet.configure({"reservedSystemCPUs": "0-1", "cpuManagerPolicy": "static"})
        coreward.configure(None, quiet={"enable": True})
        self.start()
        self.start_kubernetes()
        add("first", None, sidecar=KERNEL >= (7, 2), cpu="2", init_cpu="2")
        self.assertEqual((pods.first_cpus("first", "init"), pods.first_cpus("first")), ("2-3", "2-3"))
        pods.add("second", "2")
        self.assertEqual(pods.first_cpus("second"), "4-5")
        self.assert_soon_guarded(first="2-3", second="4-5")
        self.assert_no_error_was_logged()
        for pause in pods.pause_pids():
            self.assert_run_on("0-1,6-7", pause)

        # Without its state the kubelet pins every container anew.
        kubelet.stop()
        kubelet.CPU_STATE.unlink()
        kubelet.configure({"reservedSystemCPUs": "0,2-3", "cpuManagerPolicy": "static"})
        kubelet.restart()
        wait_for("both to be pinned", lambda: len(json.loads(kubelet.CPU_STATE.read_text()).get("entries", {})) == 2)
        again = self.cpus_of("first", "second")
        self.assertNotEqual(again["first"], "2-3")
        for name, cpus in again.items():
            self.assert_soon({pods.container_of(pods.pid_of(name)): {CPUS: cpus}})
            self.assert_soon_run_on(cpus, pods.pid_of(name))
        self.assert_soon_guarded(**again)

        self.remove_and_wait("first")
        coreward.configure(None)
        self.assert_no_partition_is_left()
