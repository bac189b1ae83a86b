"""The service is not away at a restart, and is back soon after a crash or a hang."""
import ctypes
import fcntl
import os
import signal
import time
from pathlib import Path

from node import coreward, pods, service
from node.commands import run, systemctl, wait_for
from node.placement_case import PlacementTest
from node.service_case import ServiceTest


def connections():
    """The inodes of the runtime's connected NRI sockets. A plugin registers once on each."""
    sockets = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    return [fields[6] for fields in sockets if fields[-1].endswith("/nri.sock") and fields[5] == "03"]


def messages():
    return [entry["MESSAGE"] for entry in service.journal()]


def unit_log():
    run("journalctl", "--sync")
    return run("journalctl", "--quiet", "--output=cat", "--unit=coreward").stdout


def wait_for_successor(pid):
    wait_for("systemd to start it again", lambda: service.pid() not in (0, pid) and
             service.show("ActiveState") == "active", interval=0.3)
    return service.pid()


def crash():
    pid = service.pid()
    os.kill(pid, signal.SIGKILL)
    return wait_for_successor(pid)


class HandoverTest(PlacementTest):
    def start_placing(self, name):
        """Returns the process of a pod with CPUs of its own. The runtime remembers names from earlier tests."""
        self.start_node()
        self.wait_until_placing()
        pods.add(name, "2")
        self.assertEqual(pods.first_cpus(name), "2-3")
        return pods.pid_of(name)

    def assert_taken_over(self):
        self.assertTrue(any(line.startswith("took over the connection") for line in messages()), messages())

    def assert_registers_anew(self):
        wait_for("a registration", lambda: any(line.startswith("placing containers for") for line in messages()),
                 interval=0.3)


class Restart(HandoverTest):
    def test_containers_that_start_during_restarts_are_placed(self):
        pinned = self.start_placing("restarted")
        connected = connections()
        self.assertEqual(len(connected), 1)
        names = ["a", "b", "c"]
        for name in names:
            pods.add(name)
        deadline = time.monotonic() + 240
        while not all(map(pods.logs, names)) and time.monotonic() < deadline:
            systemctl("restart", "coreward")
            self.assert_taken_over()
        self.assertEqual([pods.first_cpus(name) for name in names], ["4-5"] * 3)

        # As the packages' scripts do it.
        systemctl("daemon-reload")
        systemctl("try-restart", "coreward")
        self.assert_taken_over()
        self.assertEqual(connections(), connected)
        self.assertEqual(coreward.report("status", expect=None)["placement"]["unplaced_starts"], 0)

        service.stop()
        wait_for("the runtime to hang up", lambda: not connections())
        service.start()
        self.assert_registers_anew()
        self.assert_run_on("2-3", pinned)


class Trouble(HandoverTest):
    def restart_with(self, **settings):
        """The old service ends before it has read the new settings."""
        os.kill(service.pid(), signal.SIGSTOP)
        coreward.configure(**settings)
        systemctl("restart", "coreward")

    def test_only_a_crash_and_a_real_hang_end_the_connection(self):
        self.start_placing("crashed")
        # systemd's own watchdog may take a long pause of the machine for a hang, and that must do no harm.
        pid = service.pid()
        run("env", "NOTIFY_SOCKET=/run/systemd/notify", "systemd-notify", f"--pid={pid}", "WATCHDOG=trigger")
        wait_for_successor(pid)
        self.assert_taken_over()
        pid = crash()
        self.assert_registers_anew()

        # Only a debugger can stop one thread.
        thread = next(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir() if int(task.name) != pid)
        attach, any_child = 16, 0x40000000
        self.assertEqual(ctypes.CDLL(None).ptrace(attach, thread, None, None), 0)
        wait_for("the thread to be killed", lambda: os.WIFSIGNALED(os.waitpid(thread, any_child | os.WNOHANG)[1]))
        wait_for_successor(pid)
        self.assertIn("the NRI plugin hangs", unit_log())
        self.assert_registers_anew()
        pods.add("web")
        self.assertEqual(pods.first_cpus("web"), "4-5")

    def test_the_successor_goes_by_its_own_settings(self):
        pinned = self.start_placing("moved")
        self.restart_with(pods={"placement": True, "infra_namespaces": ["default"], "keep_exclusive": False})
        self.assert_taken_over()
        self.assert_soon_run_on("0-1", pinned)

        self.restart_with()
        self.assertEqual(service.show("NFileDescriptorStore"), "1")
        wait_for("the runtime to hang up", lambda: not connections())


class Comeback(ServiceTest):
    def setUp(self):
        super().setUp()
        coreward.configure("0-1")
        self.pid = self.start()

    def pauses(self):
        return [line.partition("starting in ")[2] for line in messages() if "times in a row" in line]

    def test_only_a_series_of_crashes_is_slowed_down(self):
        for expected in ([], [], ["1 s"], ["2 s"], ["4 s"]):
            crash()
            self.assertEqual(self.pauses(), expected)
        os.kill(service.pid(), signal.SIGKILL)
        wait_for("the next pause", lambda: "starting in 8 s" in service.show("StatusText"))
        systemctl("restart", "coreward")
        self.assertEqual((self.pauses(), service.show("ActiveState")), ([], "active"))

    def test_a_stopped_service_is_replaced(self):
        systemctl("kill", "--signal=STOP", "coreward")
        wait_for_successor(self.pid)
        self.assertIn("the loop hangs: its thread is stopped", unit_log())

    def test_a_pause_and_a_wait_for_the_lock_are_no_hang(self):
        # Both processes stand still while the clock runs on, as in a paused machine. The loop is in mid-pass.
        freeze = Path(f"/sys/fs/cgroup{service.show('ControlGroup')}/cgroup.freeze")
        with (coreward.STATE / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.kill(self.pid, signal.SIGHUP)
            time.sleep(3)
            freeze.write_text("1")
            try:
                time.sleep(25)
            finally:
                freeze.write_text("0")
            time.sleep(30)
        self.assertEqual((service.pid(), service.show("NRestarts")), (self.pid, "0"))
