"""A host daemon that is pinned outside the reserved CPUs keeps them, and the rest of the host is confined."""
import os
import shutil

from node import coreward, processes, service
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.machine import ALL_CPUS
from node.service_case import ServiceTest

PINS_ITSELF = "exec taskset -c 6 sleep infinity"


class PinnedDaemons(ServiceTest):
    def pin_by_unit(self, name, cpus):
        drop_in = processes.UNIT_FOLDER / f"{name}.d/cpus.conf"
        self.addCleanup(shutil.rmtree, drop_in.parent)
        write_file(drop_in, f"[Service]\nCPUAffinity={cpus}\n")

    def restart(self, name, cpus):
        systemctl("restart", name)
        self.assert_soon_run_on(cpus, main_pid(name))

    def test_they_keep_their_cpus_through_apply_a_restart_and_revert(self):
        self.pin_by_unit("ptp.service", "7")
        self.pin_by_unit("inside.service", "1")
        plain, ptp, inside = (processes.start_service(f"{name}.service") for name in ("plain", "ptp", "inside"))
        ovs = processes.start_service("ovs.service", script=PINS_ITSELF)
        self.assert_soon_run_on("6", ovs)

        def assert_pinned_and_others_on(cpus):
            self.assertEqual([processes.allowed_cpus(main_pid(f"{name}.service"))
                              for name in ("ptp", "ovs", "inside", "plain")], ["7", "6", "1", cpus])

        coreward.configure()
        self.assertEqual({daemon["unit"]: daemon["cpus"] for daemon in coreward.report("plan")["daemons"]},
                         {"ptp.service": "7", "ovs.service": "6"})
        coreward.apply()
        assert_pinned_and_others_on("0-1")
        self.assertEqual([main_pid(f"{name}.service") for name in ("plain", "ptp", "inside")], [plain, ptp, inside])
        systemctl("daemon-reload")
        assert_pinned_and_others_on("0-1")
        with self.assert_writes_nothing():
            self.assertEqual(coreward.apply()["changes"], [])

        # While they are stopped, no thread shows their CPUs.
        systemctl("stop", "ptp.service", "ovs.service")
        coreward.apply()
        self.restart("ptp.service", "7")
        self.restart("ovs.service", "6")
        coreward.configure("0-2")
        coreward.apply()
        assert_pinned_and_others_on("0-2")

        coreward.revert()
        assert_pinned_and_others_on(ALL_CPUS)
        self.assertEqual(list(coreward.DROP_INS.glob("*/*")), [])
        self.assertEqual(list(coreward.LASTING_STATE.glob("*")), [])

    def test_the_service_makes_room_for_a_new_one_and_confines_what_starts_later(self):
        coreward.configure()
        self.start()
        plain = processes.start_service("plain.service")
        self.assert_run_on("0-1", plain)
        self.pin_by_unit("ptp.service", "7")
        write_file(processes.UNIT_FOLDER / "ptp.service", "[Service]\nExecStart=/bin/true\n")
        wait_for("room for it", lambda: any(entry.get("COREWARD_TO") == "0-1,7" for entry in service.journal()))
        systemctl("daemon-reload")
        self.assert_run_on("7", processes.start_service("ptp.service"))
        self.assert_soon_run_on("0-1", plain, processes.start_service("late.service"))

        run("systemd-run", "--unit=brief", "sleep", "999")
        self.assert_soon_run_on("0-1", main_pid("brief"))
        systemctl("stop", "brief")
        wait_for("the record to let it go", lambda: "brief" not in (coreward.STATE / "record.json").read_text())
        self.assertEqual([entry["MESSAGE"] for entry in service.journal() if int(entry["PRIORITY"]) <= 3], [])
        coreward.status()

    def test_one_that_is_left_alone_can_pin_itself_later(self):
        coreward.configure(cgroups={"leave_alone": ["ovs-*.service"]})
        self.start()
        ovs, plain = processes.start_service("ovs-vswitchd.service"), processes.start_service("plain.service")
        self.assert_soon_run_on("0-1", plain)
        os.sched_setaffinity(ovs, {5})
        coreward.apply()
        self.assert_run_on("5", ovs)
