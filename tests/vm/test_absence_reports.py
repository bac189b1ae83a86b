"""A service that is frozen, killed or stopped does not pass for healthy, and tells what it missed."""
import os
import signal
import time

from node import coreward, pods, service
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest

STAY_DOWN = coreward.DROP_INS / "coreward.service.d/stay-down.conf"


class Reports(PlacementTest):
    def assert_away(self, reason):
        self.assertIn(reason, coreward.status(expect=1)["placement"]["reason"])
        self.assertIn("placement-inactive", run("coreward", "doctor", expect=1).stdout)

    def assert_metrics(self, healthy, unplaced):
        names = ("coreward_in_sync", "coreward_placement_active", "coreward_unplaced_starts_total")
        self.assertEqual([service.metrics()[name] for name in names], [healthy, healthy, unplaced])

    def test_each_way_of_being_away_shows(self):
        write_file(STAY_DOWN, "[Service]\nRestart=no\nWatchdogSec=0\n")
        self.addCleanup(systemctl, "daemon-reload")
        self.addCleanup(STAY_DOWN.unlink, missing_ok=True)
        systemctl("daemon-reload")
        self.start_node()
        self.wait_until_placing()
        service.wait_for_metric("coreward_in_sync", 1)

        systemctl("freeze", "coreward")
        self.assert_away("frozen")
        systemctl("thaw", "coreward")
        os.kill(service.pid(), signal.SIGSTOP)
        self.assert_away("frozen")

        os.kill(service.pid(), signal.SIGKILL)
        wait_for("the unit to fail", lambda: service.show("ActiveState") == "failed")
        self.assert_metrics(healthy=0, unplaced=0)
        self.assertRegex(service.show("StatusText"), "^Stopped")
        self.assert_away("not running")

        pods.add("late", "1")
        late = pods.pid_of("late")
        service.start()
        service.wait_for_metric("coreward_unplaced_starts_total", 1)
        self.assert_soon_run_on("2", late)
        self.assertEqual([entry["COREWARD_POD"] for entry in service.journal()
                          if entry.get("COREWARD_WARNING_ID") == "unplaced-start"], ["late-node"])
        service.stop()
        self.assert_metrics(healthy=0, unplaced=1)
        service.start()
        service.wait_for_metric("coreward_in_sync", 1)
        self.assert_metrics(healthy=1, unplaced=1)
        self.assertAlmostEqual(service.metrics()["coreward_last_unplaced_start_timestamp_seconds"], time.time(),
                               delta=900)
