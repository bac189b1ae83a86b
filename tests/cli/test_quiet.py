"""Quiet CPUs in the read-only commands."""
import json
import shutil

from capture import TOML
from running_node import BOUND, CGROUPS, CPU_STATE, KERNEL_THREAD, RunningNode

WORKQUEUES = "/sys/devices/virtual/workqueue/cpumask"
TUNED = "/etc/tuned/active_profile"


class Quiet(RunningNode):
    def setUp(self):
        super().setUp()
        self.use_static_policy("0-3,6-7", {"uid-du": {"app": "4-5"}})
        self.container = self.pod("du", 2000, {"app": "4-5"})["app"]
        self.configure()
        self.interrupt(24, "eth0", "0-7", fired_on=4)
        self.interrupt(25, "ice-eth1-TxRx-0", "4", fired_on=4)
        self.interrupt(26, "nvme0q3", "4", fired_on=4)
        self.write("/proc/irq/25/node", 1)
        self.write("/proc/irq/default_smp_affinity", "ff")
        self.write(WORKQUEUES, "ff")
        self.write("/sys/class/net/eth0/queues/rx-0/rps_cpus", "30")
        self.process(30, "kswapd1", "/", "4-7", flags=KERNEL_THREAD, last_cpu=4)
        self.process(31, "ksoftirqd/4", "/", "4", flags=KERNEL_THREAD | BOUND, last_cpu=4)
        self.process(32, "vhost-1001", self.container, "4-5", flags=KERNEL_THREAD, last_cpu=4)

    def configure(self, *lines):
        self.write(TOML, "\n".join(["[quiet]", "enable = true", *lines]))

    def masks(self):
        return {entry["irq"]: entry["wanted"] for entry in self.report("plan")["quiet"]["interrupts"]}

    def settings(self):
        return {f"{entry['path']} {entry['setting']}": entry["wanted"]
                for entry in self.report("plan")["quiet"]["settings"]}

    def warnings(self):
        return {warning["id"]: warning["message"] for warning in self.report("plan")["warnings"]}

    def test_a_pattern_that_only_nearly_fits_an_interrupt_is_named(self):
        for pattern in ("ICE-*", "eth0 eth2", "ice-eth1"):
            self.configure(f'keep_interrupts = ["{pattern}"]')
            self.assertIn(f'quiet.keep_interrupts: "{pattern}" fits no interrupt', self.warnings()["configuration"])
        self.configure('keep_interrupts = ["ice-*", "mlx5*"]')
        self.assertNotIn("configuration", self.warnings())

    def test_it_is_off_by_default(self):
        self.write(TOML, "")
        self.assertIsNone(self.report("plan")["quiet"])

    def test_the_plan_under_the_static_policy(self):
        quiet = self.report("plan")["quiet"]
        self.assertEqual((quiet["cpus"], quiet["housekeeping"]), ("4-5", "0-3,6-7"))
        self.assertEqual(self.masks(), {24: "0-3,6-7", 25: "6-7", 26: None})
        self.assertEqual(self.settings(), {
            "/proc/irq default-affinity": "0-3,6-7", "/proc/irq/24 interrupt": "0-3,6-7",
            "/proc/irq/25 interrupt": "6-7",
            "/sys/devices/virtual/workqueue workqueues": "0-3,6-7", "/proc/30 kernel-thread": "6-7",
            "/sys/class/net/eth0/queues/rx-0 rps": "0-3,6-7"})
        self.assertIn("IRQ 26 (nvme0q3): the kernel places them", self.coreward("plan").stdout)

    def test_status_a_dry_run_and_explain_show_the_drift(self):
        status = self.report("status", expect=1)
        self.assertEqual({entry["state"] for entry in status["quiet"]["settings"]}, {"drift"})
        changes = [change for change in self.report("apply", "--dry-run")["changes"] if "setting" in change]
        self.assertEqual(len(changes), 6)
        explained = self.report("explain", "cpu4")
        self.assertEqual(explained["quiet"], "yes")
        self.assertEqual([entry["why"] for entry in explained["interrupts"]],
                         ["drift: it belongs on 0-3,6-7", "drift: it belongs on 6-7", "the kernel places them"])

    def test_isolated_cpus_are_quiet_on_a_node_without_a_kubelet(self):
        self.start_afresh()
        self.make_machine(isolated="6-7")
        self.configure()
        self.write("/proc/interrupts", " ".join(f"CPU{cpu}" for cpu in range(8)))
        self.interrupt(24, "eth0", "0-7", fired_on=6)
        self.assertEqual(self.masks(), {24: "0-5"})

    def test_the_settings(self):
        for line, masks in (('housekeeping = "reserved"', {24: "0-1", 25: "0-1", 26: None}),
                            ('keep_interrupts = ["ice-*"]', {24: "0-3,6-7", 25: None, 26: None}),
                            ('move = ["workqueues"]', {24: None, 25: None, 26: None})):
            with self.subTest(line):
                self.configure(line)
                self.assertEqual(self.masks(), masks)

    def test_a_wrong_setting_is_named(self):
        for line in ('move = ["irqs"]', 'housekeeping = "shared"', 'keep_interrupts = "ice"',
                     'tuning_namespaces = ["*-du"]'):
            with self.subTest(line):
                self.configure(line)
                self.assertIn(f"coreward.toml:3: quiet.{line.split()[0]}: ", self.coreward("plan", expect=2).stderr)

    def test_what_cannot_be_read_is_left_alone(self):
        for path, gone in ((WORKQUEUES, "workqueues"), ("/proc/irq/24/smp_affinity_list", "interrupt"),
                           ("/proc/30/status", "kernel-thread"), (TUNED, "rps")):
            with self.subTest(path):
                self.setUp()
                self.write(path, "").unlink()
                (self.root / path[1:]).mkdir()
                self.assertIn("quiet-unknown", self.warnings())
                self.assertEqual([name for name in self.settings() if name.endswith(gone)], [])

    def test_a_damaged_or_missing_checkpoint_moves_nothing(self):
        for spoil in (lambda: self.write(CPU_STATE, "{"), (self.root / CPU_STATE[1:]).unlink):
            spoil()
            self.assertIn("exclusive CPUs are unknown", self.warnings()["quiet-unknown"])
            self.assertEqual({entry["state"] for entry in self.report("plan")["quiet"]["settings"]}, set())
            self.assertIsNone(self.report("plan")["quiet"]["cpus"])

    def test_irqbalance_is_no_drift_in_a_capture(self):
        self.process(700, "irqbalance", "/system.slice/irqbalance.service", "0")
        self.write("/run/coreward/record.json", json.dumps({"version": 2, "cgroups": {}, "tunables": {
            "irqbalance-cpus": {"700@100": {"earlier": "", "written": ["4-5"]}}}}))
        self.assertEqual([name for name in self.settings() if "irqbalance" in name], [])

    def test_the_default_has_every_item_that_has_an_effect_on_the_kernel(self):
        def further_items():
            self.assertEqual([one for one in self.warnings() if one.startswith("quiet")], [])
            return {key.split()[1] for key in self.settings() if key.startswith("/proc/sys/")}

        self.assertEqual(further_items(), set())
        for name, value in (("kernel/watchdog", 1), ("kernel/watchdog_cpumask", "0-7"), ("kernel/timer_migration", 1),
                            ("vm/stat_interval", 1), ("net/ipv4/neigh/default/interval_probe_time_ms", 5000),
                            ("kernel/osrelease", "6.8.0-45-generic")):
            self.write("/proc/sys/" + name, value)
        self.assertEqual(further_items(), {"watchdog", "vmstat", "timers", "neighbour-probes"})
        self.write("/proc/sys/kernel/osrelease", "6.9.0")
        self.write("/proc/sys/kernel/watchdog", 0)
        for _ in ("the node", "its snapshot"):
            self.assertEqual(further_items(), {"vmstat", "neighbour-probes"})
            self.switch_to_snapshot()
        self.configure('move = ["watchdog", "timers"]')
        self.assertEqual(further_items(), {"watchdog", "timers"})

    def movable_among(self, *interrupts):
        """Each is a name and a mask. The kernel does not say which it manages."""
        self.setUp()
        for number, (name, cpus) in enumerate(interrupts, 100):
            self.interrupt(number, name, str(cpus), fired_on=4)
        masks = self.masks()
        return [interrupt for number, interrupt in enumerate(interrupts, 100) if masks[number] is not None]

    def test_the_queues_of_some_drivers_are_always_managed(self):
        managed = ("nvme1q12", "virtio2-req.0", "virtio3-request", "hisi_sas_v3_hw cq", "hpsa0-msix4",
                   "qla2xxx7_qpair2", "csio-03:00:4-scsi1", "beiscsi_0a_03", "efct", "ifcvf[0000:3b:00.2]-1")
        movable = [(name, 4) for name in (
            "nvme1q0", "virtio2-config", "virtio3-control", "virtio4-input.0", "virtio5-requests.0", "hpsa0-intx",
            "hisi_sas_v3_hw phy", "qla2xxx7_rsp_q", "csio-03:00:4-fwevt", "beiscsi_mcc_0a")]
        self.assertEqual(self.movable_among(*((name, 4) for name in managed), *movable), movable)

    def test_the_queues_of_others_are_managed_if_each_cpu_has_one(self):
        for name in ("smartpqi", "aacraid", "megasas0-msix{}", "mpt2sas1-msix{}", "mpt3sas0-msix{}", "mpi3mr0-msix{}",
                     "lpfc:{}", "pm80xx0-{}", "fnic2-scsi-wq-{}", "virtio5-requests.{}"):
            # The masks of the first vectors, which are movable, and of the rest.
            for first, rest in ((["0-7", "4"], ["0-1", "2-3", "4-5", "6-7"]), ([], [*range(8), *range(8)]),
                                (["0-7"] * 3, []), (["4", "5", "0"], [])):
                with self.subTest(name=name, first=first):
                    vectors = [(name.format(index), cpus) for index, cpus in enumerate([*first, *rest])]
                    self.assertEqual(self.movable_among(*vectors), vectors[:len(first)])

    def test_a_network_card_with_a_queue_for_each_cpu_is_movable(self):
        queues = [(f"ice-eth2-TxRx-{cpu}", cpu) for cpu in range(8)]
        self.assertEqual(self.movable_among(*queues), queues)

    def test_a_longer_vmstat_interval_stays(self):
        self.configure('move = ["vmstat"]')
        for earlier, wanted in ((1, "60"), (120, "120")):
            self.write("/proc/sys/vm/stat_interval", earlier)
            self.assertEqual(self.settings(), {"/proc/sys/vm vmstat": wanted})

    def test_neighbour_probes_are_made_rare_for_each_protocol_that_the_kernel_has(self):
        self.configure('move = ["neighbour-probes"]')
        self.assertEqual(self.settings(), {})
        for protocol, earlier in (("ipv4", 5000), ("ipv6", 90000)):
            self.write(f"/proc/sys/net/{protocol}/neigh/default/interval_probe_time_ms", earlier)
        for _ in ("the node", "its snapshot"):
            self.assertEqual(self.settings(), {"/proc/sys/net/ipv4/neigh/default neighbour-probes": "60000",
                                               "/proc/sys/net/ipv6/neigh/default neighbour-probes": "90000"})
            self.switch_to_snapshot()

    def test_what_a_neighbour_manages_is_left_to_it(self):
        running = {"/run/tuned/tuned.pid": 700}
        crio = '[crio.runtime.runtimes.fast]\nallowed_annotations = ["irq-load-balancing.crio.io"]'
        for name, files, kinds in (
                ("TuneD", {TUNED: "cpu-partitioning", **running}, {"rps"}),
                ("TuneD", {TUNED: "\ufeffsite\r", "/etc/tuned/site/tuned.conf": "[main]\r\ninclude = base,other",
                           "/usr/lib/tuned/profiles/other/tuned.conf": "[scheduler]\nisolated_cores=2-7", **running},
                 {"rps", "workqueues"}),
                *(("TuneD", {TUNED: "site", "/etc/tuned/site/tuned.conf": f"[main]\ninclude={name}", **running},
                   {"rps"})
                  for name in ("-cpu-partitioning", '"realtime"', "${f:virt_check:balanced:cpu-partitioning}")),
                ("TuneD", {"/etc/tuned/post_loaded_profile": "realtime", **running}, {"rps"}),
                ("TuneD", {"/proc/cmdline": "ro tuned.non_isolcpus=00000003"}, {"rps"}),
                ("StarlingX", {"/etc/platform/platform.conf": ""}, {"rps"}),
                ("CRI-O", {"/etc/crio/crio.conf.d/99-runtimes.conf": crio}, {"rps", "workqueues", "kernel-thread"})):
            with self.subTest(name=name, files=list(files)):
                self.setUp()
                for path, text in files.items():
                    self.write(path, text)
                for _ in ("the node", "its snapshot"):
                    self.assertIn(name, self.warnings()["quiet-left-to-neighbour"])
                    self.assertEqual({key.split()[1] for key in self.settings()}, kinds)
                    self.assertEqual(set(self.masks().values()), {None})
                    self.switch_to_snapshot()

    def test_a_tuned_profile_keeps_the_single_item_that_it_sets(self):
        self.write(TUNED, "site")
        self.write("/run/tuned/tuned.pid", 700)
        for item, key in (("watchdog", "kernel.watchdog_cpumask"), ("vmstat", "vm.stat_interval"),
                          ("timers", "kernel.timer_migration"),
                          ("neighbour-probes", "net.ipv4.neigh.default.interval_probe_time_ms")):
            self.configure(f'move = ["{item}"]')
            self.write("/proc/sys/" + key.replace(".", "/"), 5)
            for profile, planned in (("", 1), (f"[sysctl]\n{key}=5", 0)):
                self.write("/etc/tuned/site/tuned.conf", profile)
                self.assertEqual(len(self.settings()), planned, item)

    def test_an_nri_policy_plugin_keeps_the_interrupts_while_it_runs(self):
        self.write("/var/lib/nri-resource-policy/cache", "")
        self.assertEqual(self.masks()[24], "0-3,6-7")
        self.process(700, "nri-resource-po", "/system.slice/plugin.service", "0")
        self.assertIn("NRI resource policy", self.warnings()["quiet-left-to-neighbour"])
        self.assertIsNone(self.masks()[24])

    def test_a_tuned_that_is_stopped_or_tunes_other_things_is_no_neighbour(self):
        self.write(TUNED, "cpu-partitioning")
        self.assertEqual(self.masks()[24], "0-3,6-7")
        self.write(TUNED, "site")
        self.write("/etc/tuned/site/tuned.conf", "include=balanced # not cpu-partitioning")
        self.write("/run/tuned/tuned.pid", 700)
        self.assertEqual(self.masks()[24], "0-3,6-7")

    def test_a_snapshot_from_before_it_was_enabled_gives_the_same_plan(self):
        expected = self.report("plan")["quiet"]
        self.write(TOML, "")
        self.switch_to_snapshot()
        self.configure()
        self.assertEqual(self.report("plan")["quiet"], expected)

    def test_doctors_fix_is_one_line_of_toml(self):
        self.write(TOML, "")
        fixes = {finding["id"]: finding["fix"] for finding in self.report("doctor", expect=1)["findings"]}
        for finding in ("intruder", "irq-on-pinned-cpu"):
            self.assertIn("quiet.enable = true", fixes[finding])
        self.assertNotIn("smp_affinity", fixes["irq-on-pinned-cpu"])

    def test_tuning_needs_a_kernel_that_has_it_and_is_left_to_crio(self):
        self.configure('tuning_namespaces = ["default"]')
        self.write("/sys/devices/system/cpu/cpu4/power/pm_qos_resume_latency_us", 0)
        self.write("/sys/devices/system/cpu/cpu5/power/pm_qos_resume_latency_us", 0)
        self.write(f"{CGROUPS}{self.container}/cgroup.threads", 1001)
        tuning = {"version": 1, "crio": False, "containers": [{
            "uid": "uid-du", "namespace": "default", "pod": "du", "name": "app", "cgroup": self.container,
            "load_balancing": "disable", "c_states": "disable", "governor": ""}]}
        self.write("/run/coreward/tuning.json", json.dumps(tuning))
        self.assertIn("needs cgroup v2 and Linux 6.11", self.warnings()["tuning-refused"])
        self.assertEqual(self.report("explain", "cpu5")["tuning"],
                         [{"setting": "resume-latency", "wanted": "n/a", "actual": "0"}])
        self.write("/run/coreward/tuning.json", json.dumps(tuning | {"crio": True}))
        self.assertIn("CRI-O's hooks", self.warnings()["quiet-left-to-neighbour"])
        self.assertEqual(self.report("explain", "cpu5")["tuning"], [])
        shutil.rmtree(self.root / "run/coreward")
        self.assertNotIn("quiet-left-to-neighbour", self.warnings())
