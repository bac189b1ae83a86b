"""With no settings, the host keeps memory and process ids that pods cannot take."""
import errno
import os
import shutil
from pathlib import Path

from node import coreward, kubelet, machine, pressure, processes, service
from node.cgroups import INIT_SCOPE, MOUNT, PIDS, PODS, SYSTEM_SLICE, Cgroup
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.machine import MIB
from node.service_case import ServiceTest

FLOOR = "memory.min"
DAEMONS = ("kubelet.service", "containerd.service")
RUNTIME_SLICE = Cgroup("/runtime.slice")
HOST_PIDS = 1000


def floor(cgroup):
    return int(cgroup.read(FLOOR))


def floors():
    """Each that is set, anywhere."""
    every = (Cgroup(f"/{file.parent.relative_to(MOUNT)}") for file in MOUNT.rglob(FLOOR))
    return {cgroup: floor(cgroup) for cgroup in every if floor(cgroup)}


def heap_and_code(cgroup):
    stat = dict(line.split() for line in cgroup.read("memory.stat").splitlines())
    return int(stat["anon"]) + int(stat["file_mapped"])


class ProtectionTest(ServiceTest):
    def start_node(self):
        """The caches go first, so that the daemons' code is charged to them, as after a boot."""
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("1")
        kubelet.configure({})
        self.start_kubernetes()
        pressure.warm_up()

    def faults_under_a_greedy_pod(self):
        pid = main_pid("kubelet")
        before = pressure.major_faults(pid)
        with pressure.greedy_pod("grow") as pod:
            wait_for("the pod to be killed", lambda: pressure.kubelet_answers(60) and pod.has_ended(),
                     timeout=300, interval=1)
        self.assertGreater(pod.held() * MIB, machine.memory_bytes() / 2, "the pod did not fill the machine")
        pressure.warm_up()
        return pressure.major_faults(pid) - before

    def assert_the_kubelet_keeps_its_code(self):
        """Against the same node with the floor off, so that a load that harms nobody cannot pass."""
        pressure.protect_the_test()
        protected = self.faults_under_a_greedy_pod()
        service.stop()
        coreward.configure(None, system_reserved={"memory_min": 0})
        service.start()
        self.assertEqual(set(floors()), {Cgroup("/job.slice")})
        unprotected = self.faults_under_a_greedy_pod()
        print(f"major faults: {protected} with the floor, {unprotected} without", end=" ", flush=True)
        self.assertGreater(unprotected, 100)
        self.assertLess(protected, unprotected / 5)


class GreedyPod(ProtectionTest):
    def test_the_kubelet_keeps_its_code_unless_the_floor_is_off(self):
        self.start_node()
        self.start()
        self.assert_the_kubelet_keeps_its_code()


class Floors(ProtectionTest):
    def test_they_outlast_a_reload_are_repaired_and_are_reverted(self):
        self.start_node()
        coreward.apply()
        self.assertEqual(set(floors()), {SYSTEM_SLICE, INIT_SCOPE})
        for cgroup, value in floors().items():
            self.assertGreater(value, heap_and_code(cgroup), cgroup.path)
            self.assertEqual(systemctl("show", "--value", "--property=MemoryMin", cgroup.name), str(value))
        applied = floors()
        systemctl("daemon-reload")
        self.assertEqual(floors(), applied)

        self.start()
        for lower in (lambda: SYSTEM_SLICE.write(FLOOR, "0"),
                      lambda: systemctl("set-property", "--runtime", SYSTEM_SLICE.name, "MemoryMin=1M")):
            lower()
            wait_for("a repair", lambda: floor(SYSTEM_SLICE) >= applied[SYSTEM_SLICE], timeout=30)

        service.stop()
        coreward.revert()
        self.assertEqual(floors(), {})
        systemctl("daemon-reload")
        self.assertEqual(floors(), {})

    def test_a_higher_one_of_somebody_elses_stays(self):
        self.start_node()
        self.addCleanup(shutil.rmtree, processes.UNIT_FOLDER / "system.slice.d")
        write_file(processes.UNIT_FOLDER / "system.slice.d/floor.conf", "[Slice]\nMemoryMin=700M\n")
        systemctl("daemon-reload")
        for step in (coreward.apply, coreward.status, coreward.revert):
            step()
            systemctl("daemon-reload")
            self.assertEqual(floor(SYSTEM_SLICE), 700 * MIB, step.__name__)

        # And one that comes after ours.
        coreward.apply()
        systemctl("set-property", "--runtime", INIT_SCOPE.name, "MemoryMin=200M")
        for step in (coreward.apply, coreward.status, coreward.revert):
            step()
            systemctl("daemon-reload")
            self.assertEqual(floor(INIT_SCOPE), 200 * MIB, step.__name__)

    def test_it_rises_with_use_up_to_a_quarter(self):
        def leak(name, mib):
            processes.start_service(name, script=f"dd bs={mib}M count=1 if=/dev/zero | sleep infinity")
            wait_for("it to grow", lambda: heap_and_code(Cgroup(f"{SYSTEM_SLICE.path}/{name}")) >= mib * MIB)

        self.start_node()
        self.start()
        first, of_init, quarter = floor(SYSTEM_SLICE), floor(INIT_SCOPE), machine.memory_bytes() // 4
        leak("grows.service", 128)
        wait_for("the floor to follow", lambda: floor(SYSTEM_SLICE) > max(first, heap_and_code(SYSTEM_SLICE)),
                 timeout=150, interval=1)
        leak("leaks.service", quarter // MIB)
        # The second pass starts from floors that are at their bound.
        for _ in range(2):
            coreward.apply()
            self.assertLessEqual(sum(floors().values()), quarter)
            self.assertGreater(sum(floors().values()), 0.8 * quarter)
            self.assertGreaterEqual(floor(INIT_SCOPE), of_init, "the leak took another's floor")
        processes.stop_all()
        coreward.apply()
        self.assertGreaterEqual(floor(INIT_SCOPE), of_init)

    def test_it_does_not_fall_while_the_daemons_restart(self):
        self.start_node()
        self.start()
        before = floor(SYSTEM_SLICE)
        systemctl("stop", *DAEMONS)
        coreward.apply()
        self.assertGreaterEqual(floor(SYSTEM_SLICE), before)
        systemctl("start", "containerd")
        kubelet.restart()
        coreward.apply()
        self.assertGreaterEqual(floor(SYSTEM_SLICE), before)


class Layouts(ProtectionTest):
    def test_daemons_in_a_slice_of_their_own(self):
        for unit in DAEMONS:
            self.addCleanup(shutil.rmtree, processes.UNIT_FOLDER / f"{unit}.d")
            write_file(processes.UNIT_FOLDER / f"{unit}.d/slice.conf", f"[Service]\nSlice={RUNTIME_SLICE.name}\n")
        systemctl("daemon-reload")
        self.start_node()
        self.start()
        self.assertEqual(set(floors()), {RUNTIME_SLICE, SYSTEM_SLICE, INIT_SCOPE})
        self.assertIn(f"::{RUNTIME_SLICE.path}/", Path(f"/proc/{main_pid('kubelet')}/cgroup").read_text())
        self.assert_the_kubelet_keeps_its_code()

    def test_without_recursive_protection_each_daemon_has_its_own(self):
        def remount(options):
            run("mount", "-t", "cgroup2", "-o", f"remount,{options}", "cgroup2", str(MOUNT))

        self.addCleanup(remount, "nsdelegate,memory_recursiveprot")
        remount("nsdelegate")
        self.assertNotIn("memory_recursiveprot", Path("/proc/mounts").read_text())
        self.start_node()
        self.start()
        for unit in (*DAEMONS, "systemd-journald.service"):
            self.assertIn(Cgroup(f"{SYSTEM_SLICE.path}/{unit}"), floors())
        self.assert_the_kubelet_keeps_its_code()


class ProcessIds(ProtectionTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(pressure.THREADS_MAX.write_text, pressure.THREADS_MAX.read_text())
        pressure.THREADS_MAX.write_text(str(pressure.FEW_PIDS))
        self.start_node()

    def host_can_fork(self):
        try:
            run("true")
        except OSError as error:
            self.assertEqual(error.errno, errno.EAGAIN)
            return False
        return True

    def host_can_fork_beside_a_bomb(self):
        with pressure.greedy_pod("fork") as pod:
            self.assertGreater(wait_for("the bomb to be refused", pod.held, timeout=180), pressure.FEW_PIDS / 2)
            return self.host_can_fork()

    def test_a_fork_bomb_leaves_the_host_some_unless_that_is_off(self):
        limited = {PODS: {PIDS: str(pressure.FEW_PIDS - HOST_PIDS)}}
        self.start()
        self.assert_files(limited)
        self.assertTrue(self.host_can_fork_beside_a_bomb())
        kubelet.restart()
        self.assert_soon(limited)
        self.assertTrue(self.host_can_fork_beside_a_bomb())
        self.assertTrue(kubelet.is_healthy())

        service.stop()
        coreward.revert()
        self.assert_files({PODS: {PIDS: str(pressure.FEW_PIDS)}})
        coreward.configure(None, system_reserved={"pids": 0})
        service.start()
        self.assertFalse(self.host_can_fork_beside_a_bomb())

    def test_a_kubelet_that_starts_beside_a_bomb_does_not_hand_it_the_rest(self):
        self.start()
        with pressure.greedy_pod("fork") as pod:
            wait_for("the bomb to be refused", pod.held, timeout=180)
            kubelet.restart()
            wait_for("a limit", lambda: int(PODS.read(PIDS)) < pressure.FEW_PIDS, timeout=30)
            print(f"the pods' limit: {PODS.read(PIDS)}", end=" ", flush=True)
            self.assertTrue(self.host_can_fork())
            self.assertTrue(kubelet.is_healthy())

    def test_the_limit_is_never_below_what_is_in_use(self):
        in_use = pressure.FEW_PIDS - HOST_PIDS // 2
        systemctl("set-property", "--runtime", pressure.BEST_EFFORT.name, f"TasksMax={in_use}")
        with pressure.greedy_pod("fork") as pod:
            wait_for("the bomb to be refused", pod.held, timeout=180)
            coreward.apply()
            self.assertIn(int(PODS.read(PIDS)), range(in_use, pressure.FEW_PIDS))


class OnV1(ProtectionTest):
    def test_there_is_no_floor_and_plan_says_so(self):
        kubelet.configure({})
        self.start_kubernetes()
        self.assertEqual([cgroup for cgroup, files in coreward.planned_files().items() if FLOOR in files], [])
        planned = run("coreward", "plan")
        self.assertRegex(planned.stdout + planned.stderr, r"v1.*floor|floor.*v1")
        coreward.apply()
        self.assertEqual(systemctl("show", "--value", "--property=MemoryMin", SYSTEM_SLICE.name), "0")
        most = machine.pid_limit()
        self.assert_files({PODS: {PIDS: str(most - max(HOST_PIDS, most // 20))}})
