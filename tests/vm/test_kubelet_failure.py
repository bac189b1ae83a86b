"""`doctor` tells why a real kubelet's unit has failed, from a real journal."""
import json
import os
import signal
from pathlib import Path

from node import kubelet
from node.commands import main_pid, run, systemctl, wait_for, write_file
from test_doctor import STATIC, DoctorTest, diagnosis, faults

DROP_IN = Path("/run/systemd/system/kubelet.service.d/failure.conf")


class FailedUnit(DoctorTest):
    def change_unit(self, lines):
        write_file(DROP_IN, "[Service]\n" + lines)
        systemctl("daemon-reload")

    def failure(self, *parts):
        """The first finding, once it has these parts. The journal may get a line after systemd has seen the exit."""
        def first():
            self.last = [json.dumps(one) for one in faults()[:1] if one["id"] == "kubelet-failed"]
            return [json.loads(text) for text in self.last if all(part in text for part in parts)]
        try:
            return wait_for(f"a failure with {parts}", first, timeout=90, interval=1)[0]
        except AssertionError as error:
            raise AssertionError(f"{self.last}\n{kubelet.log()[-3000:]}") from error

    def assert_cleared_by(self, finding):
        run("bash", "-e", "-c", finding["fix"])
        kubelet.wait_until_started()
        self.assertEqual((faults(), diagnosis()["checks"]["kubelet-failed"]), ([], "passed"))

    def test_each_way_to_fail(self):
        self.addCleanup(DROP_IN.unlink, missing_ok=True)
        kubelet.configure({})
        self.start_kubernetes()
        self.assertEqual(diagnosis()["checks"]["kubelet-failed"], "passed")

        os.kill(main_pid("kubelet"), signal.SIGKILL)
        self.failure("kubelet.service has failed: kubelet.service: Main process exited, code=killed")

        self.change_unit("ExecStart=\nExecStart=/usr/bin/no-kubelet\n")
        run("systemctl", "restart", "kubelet", expect=None)
        self.failure("/usr/bin/no-kubelet", "Install it again")

        self.change_unit("ExecStart=\nExecStart=/usr/bin/awk 'BEGIN {print \"\\033[2Jthe moon is full\"; exit 1}'\n")
        run("systemctl", "restart", "kubelet", expect=None)
        self.assertEqual(self.failure("the moon")["message"], r"kubelet.service has failed: \x1b[2Jthe moon is full")

        self.change_unit("Restart=always\nRestartSec=3\n")
        kubelet.configure({"maxPods": -1})
        run("systemctl", "restart", "kubelet", expect=None)
        self.failure("kubelet.service keeps restarting: ", "maxPods", "systemd has restarted it")

        self.change_unit("")
        kubelet.configure(STATIC | {"reservedSystemCPUs": "0-1"})
        kubelet.stop()
        self.assert_the_kubelet_fails()
        finding = self.failure("has failed: Failed to start ContainerManager: start cpu manager error", "mv ")
        self.assertIn(("stale-cpu-manager-state", "kubelet-failed"),
                      [(one["id"], one["folded_under"]) for one in faults()])
        self.assert_a_snapshot_answers_the_same()
        self.assert_cleared_by(finding)

        kubelet.stop()
        self.assertEqual(diagnosis()["checks"]["kubelet-stopped"], "found")
        systemctl("stop", "containerd")
        self.assert_the_kubelet_fails()
        self.assert_cleared_by(self.failure("CRI v1 runtime API", "The runtime does not answer"))
