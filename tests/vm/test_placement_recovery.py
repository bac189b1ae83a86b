"""Placement outlasts crashes and changes, and gives way to another placer."""
import fcntl
import json
import os
import signal
import socket
import threading
import time
from contextlib import suppress

import nri
from node import containerd, coreward, kubelet, machine, pods, service
from node.commands import run, systemctl, wait_for, write_file
from node.machine import parse_cpus
from node.placement_case import PlacementTest
from node.processes import allowed_cpus


class Recovery(PlacementTest):
    def kill_coreward(self):
        pid = service.pid()
        os.kill(pid, signal.SIGKILL)
        wait_for("systemd to start it again", lambda: service.pid() not in (0, pid), interval=0.3)

    def assert_soon_apart(self, shared, exclusive):
        """Each exclusive process has its count of CPUs, and with the shared one they have every CPU once."""
        def is_so():
            cpus = {pid: parse_cpus(allowed_cpus(pid)) for pid in (shared, *exclusive)}
            return (all(len(cpus[pid]) == count for pid, count in exclusive.items())
                    and sorted(cpu for held in cpus.values() for cpu in held) == list(range(2, 8)))

        with suppress(AssertionError):
            wait_for("every CPU to have one owner", is_so, timeout=40, interval=0.3)
        self.assertTrue(is_so(), f"{ {pid: allowed_cpus(pid) for pid in (shared, *exclusive)} }\n"
                        + run("coreward", "status", expect=None).stdout
                        + "\n".join(entry["MESSAGE"] for entry in service.journal()[-30:]))

    def test_running_containers_keep_their_cpus_and_late_ones_are_put_right(self):
        write_file(machine.IGNORE_ISOLCPUS, "")
        self.start_node()
        self.wait_until_placing()
        pods.add("web")
        pods.add("old", "2")
        web, old = pods.pid_of("web"), pods.pid_of("old")

        service.stop()
        (coreward.STATE / "placement.json").write_text('{"version": 1, "checksum": 1, "state": {}}')
        pods.add("late", "1")
        self.assertEqual(pods.first_cpus("late"), "0-7")
        late = pods.pid_of("late")
        service.start()
        self.assert_soon_run_on("4", late)
        self.assert_no_quota(late)
        self.assert_soon_run_on("5-7", web)
        self.assert_soon_run_on("0-1", *pods.pause_pids())
        self.assert_run_on("2-3", old)
        service.wait_for_metric("coreward_unplaced_starts_total", 1)
        self.assertIn("state-unusable", self.warning_ids())

        # Each blow falls while one pod is being removed and the next created.
        previous = "late"
        for number, blow in enumerate((self.kill_coreward, lambda: systemctl("restart", "containerd")) * 2):
            pods.remove(previous)
            pods.add(previous := f"churn{number}", "2")
            time.sleep(1 + 2 * number)
            blow()
            self.assert_soon_apart(web, {old: 2, pods.pid_of(previous): 2})
            self.assert_run_on("2-3", old)

    def test_a_broken_file_and_damaged_state_lose_neither_placement_nor_a_quota(self):
        self.start_node()
        self.wait_until_placing()
        pods.add("fast", "2")
        fast = pods.pid_of("fast")
        self.assert_no_quota(fast)

        service.stop()
        write_file(coreward.CONFIG, "[cpus\n")
        (coreward.STATE / "placement.json").write_text("{")
        service.start()
        wait_for("the plugin to connect",
                 lambda: any("placing containers" in entry["MESSAGE"] for entry in service.journal()))
        pods.add("web")
        self.assertEqual(pods.first_cpus("web"), "4-5")
        self.assert_run_on("2-3", fast)

        service.stop()
        coreward.configure(pods={"placement": True})
        (coreward.STATE / "placement.json").write_text("{")
        coreward.revert()
        self.assertEqual(pods.quotas(fast), (True, True))

    def test_a_restart_places_while_the_lock_is_held_and_revert_undoes_what_no_audit_recorded(self):
        self.start_node()
        self.wait_until_placing()
        record = coreward.STATE / "record.json"
        with (coreward.STATE / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = record.read_text()
            systemctl("restart", "coreward")
            pods.add("fast", "2")
            self.assertEqual(pods.first_cpus("fast"), "2-3")
        fast = pods.pid_of("fast")
        self.assert_no_quota(fast)

        service.stop()
        self.assertEqual(json.loads(before)["version"], 2)
        record.write_text(before)
        coreward.revert()
        self.assertEqual(pods.quotas(fast), (True, True))
        self.assertLessEqual(set(range(6)), parse_cpus(allowed_cpus(fast)))

    def test_a_new_reserved_set_or_an_offline_cpu_moves_only_what_must_move(self):
        write_file(machine.IGNORE_ISOLCPUS, "")
        self.start_node()
        self.wait_until_placing()
        pids = {}
        for name, cpu in (("first", "2"), ("second", "2"), ("dns", "100m"), ("rest", "100m")):
            pods.add(name, cpu, namespace="kube-system" if name == "dns" else "default")
            pids[name] = pods.pid_of(name)

        def assert_soon_placed(**expected):
            for name, cpus in expected.items():
                self.assert_soon_run_on(cpus, pids[name])

        coreward.configure("0,2", pods={"placement": True, "keep_exclusive": False})
        assert_soon_placed(first="1,3", dns="0,2", second="4-5", rest="6-7")
        self.addCleanup(machine.set_online, 5, True)
        machine.set_online(5, False)
        assert_soon_placed(second="4,6", rest="7", first="1,3")
        machine.set_online(5, True)
        assert_soon_placed(rest="5,7", second="4,6", first="1,3")

        # On v1 the kernel takes the processes out of a cpuset that loses its last CPU.
        pods.add("single", "1")
        self.assertEqual(pods.first_cpus("single"), "5")
        pids["single"] = pods.pid_of("single")
        machine.set_online(5, False)
        assert_soon_placed(single="7", rest="0,2")


class OtherPlacers(PlacementTest):
    def test_beside_the_static_policy_nothing_is_placed_and_its_leak_refuses_a_pod(self):
        self.start_node("0", {"reservedSystemCPUs": "0", "cpuManagerPolicy": "static"})
        self.assertIn("placement-inactive", self.warning_ids())
        pods.add("stock", "2", init_cpu="1")
        self.assertEqual(pods.first_cpus("stock"), "2-3")
        pods.add("refused", "5")
        wait_for("the refusal", lambda: kubelet.pod_reasons().get("refused-node") == "UnexpectedAdmissionError")
        self.assertEqual(coreward.status(expect=1)["containers"], [])

    def test_beside_another_plugin_nothing_is_placed(self):
        self.start_node()
        self.wait_until_placing()
        connection = self.enterContext(socket.socket(socket.AF_UNIX))
        connection.connect(nri.SOCKET)
        self.addCleanup(connection.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=nri.pin_every_container, args=(connection, "5"), daemon=True).start()
        wait_for("the other plugin to be taken on", lambda: "10-rival" in containerd.log(), interval=0.5)
        pods.add("theirs", "2")
        self.assertEqual(pods.first_cpus("theirs"), "5")
        service.wait_for_metric("coreward_placement_active", 0)
        self.assertIn("another NRI plugin", coreward.status(expect=1)["placement"]["reason"])
        time.sleep(3)
        self.assert_run_on("5", pods.pid_of("theirs"))
