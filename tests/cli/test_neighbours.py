"""Quiet CPUs leave a setting to another program only if that program really sets it."""
import re

from capture import TOML
from running_node import RunningNode

ACTIVE = "/etc/tuned/active_profile"
SITE = "/etc/tuned/profiles/site/tuned.conf"
BASE = "/usr/lib/tuned/profiles/base/tuned.conf"
IRQS, WORKQUEUES, THREADS = "interrupts", "unbound workqueues", "kernel threads"
VMSTAT, TIMERS = "vm.stat_interval", "kernel.timer_migration"
ISOLATING = {IRQS, WORKQUEUES, THREADS, VMSTAT, TIMERS}
SCHEDULER = "[scheduler]\nisolated_cores=2-7\n"
INCLUDE = "[main]\ninclude=base\n"
CRIO_HOOK = {
    "/etc/crio/crio.conf": "[crio.runtime.runtimes.fast]\nallowed_annotations = ['irq-load-balancing.crio.io']"}


class Neighbours(RunningNode):
    def setUp(self):
        super().setUp()
        self.make_machine(isolated="6-7")
        self.write(TOML, "quiet.enable = true")

    def left(self):
        return {re.match("coreward leaves (.*?) to ", warning["message"])[1]
                for warning in self.report("plan")["warnings"] if warning["id"] == "quiet-left-to-neighbour"}

    def assert_left(self, *cases, beside=()):
        """Each case is a node's files, and the items that are left there and on its snapshot."""
        for files, items in cases:
            with self.subTest(files):
                self.setUp()
                for path, text in (dict(beside) | files).items():
                    self.write(path, text)
                self.assertEqual(self.left(), items)
                self.switch_to_snapshot()
                self.assertEqual(self.left(), items, "on its snapshot")

    def assert_left_to_tuned(self, *cases):
        """A text in place of the files is the active profile."""
        self.assert_left(*(({SITE: files} if isinstance(files, str) else files, items) for files, items in cases),
                         beside={ACTIVE: "site", "/run/tuned/tuned.pid": 700, BASE: SCHEDULER})

    def test_a_key_counts_only_in_an_enabled_section_of_its_plugin(self):
        self.assert_left_to_tuned(
            ("[variables]\nisolated_cores=2-7\nbanned_cpus=2\naffinity=0\n[net]\nvm.stat_interval=9", set()),
            (SCHEDULER, {IRQS, THREADS}),
            ("[mine]\ntype=scheduler\nisolated_cores=2-7", {IRQS, THREADS}),
            (SCHEDULER + "type=net", set()),
            (SCHEDULER + "enabled=false", set()),
            (SCHEDULER + "enabled=yes", set()),
            ("[scheduler]\n#isolated_cores=2\n; isolated_cores=2\nps_blacklist=a\n  isolated_cores=2", set()))

    def test_the_switches_of_the_scheduler_plugin(self):
        self.assert_left_to_tuned(
            (SCHEDULER + "irq_process = false  # CRI-O does it", {THREADS}),
            (SCHEDULER + "irq_process=Yes\nkthread_process=0", {IRQS}),
            (SCHEDULER + "irq_process=${moves}\n[variables]\nmoves=no", {THREADS}),
            (SCHEDULER + "irq_process=${f:virt_check:no:yes}", {IRQS, THREADS}),
            ("[scheduler]\ndefault_irq_smp_affinity=0-1", set()))

    def test_the_other_plugins(self):
        self.assert_left_to_tuned(
            ("[irq]\naffinity=0-1", {IRQS}),
            ("[irqbalance]\nbanned_cpus=2-7", set()),
            ({SITE: "[irqbalance]\nbanned_cpus=2-7", "/etc/sysconfig/irqbalance": "# none"}, {IRQS}),
            ("[sysctl]\nvm.stat_interval=>10\nkernel/timer_migration=0", {VMSTAT}),
            ("[sysfs]\n/sys/devices/virtual/workqueue/*/cpumask=3\n/sys/bus/workqueue/devices/writeback/cpumask=3",
             set()),
            ("[sysfs]\n/sys/devices/virtual//workqueue/cpumask=3\n/sys/class/net/*/queues/rx-*/rps_cpus=3",
             {WORKQUEUES, "RPS"}))

    def test_an_empty_value_sets_nothing(self):
        by_file = "[variables]\ninclude=/etc/tuned/site.conf\ncores=${cores}\n[scheduler]\nisolated_cores=${cores}"
        self.assert_left_to_tuned(
            ('[scheduler]\nisolated_cores=\n[irq]\naffinity= # none\n[sysctl]\nvm.stat_interval=""', set()),
            ({SITE: by_file, "/etc/tuned/site.conf": "cores="}, set()),
            ({SITE: by_file, "/etc/tuned/site.conf": "cores=${f:calc_isolated_cores:1}"}, {IRQS, THREADS}))

    def test_a_profile_overrides_those_before_it(self):
        self.assert_left_to_tuned(
            (INCLUDE, {IRQS, THREADS}),
            (INCLUDE + "[scheduler]\nenabled=false", set()),
            (INCLUDE + "[scheduler]\nreplace=true\nruntime=0", set()),
            (INCLUDE + "[scheduler]\ndrop=runtime, isolated_cores", set()),
            (INCLUDE + "[scheduler]\nisolated_cores=", set()),
            (INCLUDE + "[other]\ntype=scheduler\nenabled=false", {IRQS, THREADS}),
            ({SITE: INCLUDE + "[scheduler]\nruntime=0", BASE: SCHEDULER + "enabled=false"}, {IRQS, THREADS}),
            ({SITE: "[scheduler]\nirq_process=false", ACTIVE: "base site"}, {THREADS}),
            ({SITE: "[scheduler]\nenabled=0", ACTIVE: "base", "/etc/tuned/post_loaded_profile": "site"}, set()),
            ("[bootloader]\ninclude=base", set()))

    def test_the_first_folder_that_has_a_profile_wins(self):
        own = "/etc/tuned/profiles/base/tuned.conf"
        self.assert_left_to_tuned(
            ({ACTIVE: "base", own: "[main]"}, set()),
            ({ACTIVE: "base", own: INCLUDE}, {IRQS, THREADS}),
            ({"/etc/tuned/tuned-main.conf": "profile_dirs = /etc/tuned/profiles,/opt/tuned", SITE: "[main]",
              "/opt/tuned/site/tuned.conf": SCHEDULER}, {IRQS, THREADS}))

    def test_an_isolating_profile_is_known_by_its_name_only_where_its_file_is_missing(self):
        self.assert_left_to_tuned(
            ({ACTIVE: "cpu-partitioning"}, ISOLATING),
            ("[main]\ninclude=cpu-partitioning\n[scheduler]\nirq_process=false", ISOLATING - {IRQS}),
            ({ACTIVE: "realtime-audio", "/etc/tuned/realtime-audio/tuned.conf": "[audio]\ntimeout=0"}, set()))

    def test_the_boot_argument_counts_only_where_the_host_has_no_profile_to_read(self):
        self.assert_left(({}, ISOLATING), ({ACTIVE: ""}, set()),
                         ({ACTIVE: "site", SITE: SCHEDULER + "irq_process=0", "/run/tuned/tuned.pid": 7}, {THREADS}),
                         beside={"/proc/cmdline": "ro tuned.non_isolcpus=00000003"})

    def test_a_profile_that_includes_too_many_is_unknown(self):
        self.write(ACTIVE, "site")
        self.write(SITE, "[main]\ninclude=" + "other," * 100000)
        (warning,) = (one for one in self.report("plan")["warnings"] if one["id"] == "quiet-unknown")
        self.assertIn("more than 256 profiles", warning["message"])

    def test_a_client_of_tuned_is_not_the_daemon(self):
        self.write(ACTIVE, "cpu-partitioning")
        for name, items in (("tuned-adm", set()), ("tuned", ISOLATING)):
            self.process(700, name, "/system.slice/some.service", "0")
            self.assertEqual(self.left(), items)

    def test_a_snapshot_of_0_2_0_has_only_the_keys(self):
        self.assert_left_to_tuned(("isolated_cores=\nvm.stat_interval=", {IRQS, THREADS, VMSTAT}))

    def test_a_snapshot_keeps_no_value_of_a_variable(self):
        self.write(ACTIVE, "site")
        self.write(SITE, "[variables]\ninclude=/etc/tuned/site.conf\none=hunter2\ntwo=${f:exec:login:hunter2}")
        self.write("/etc/tuned/site.conf", "three=hunter2")
        self.assertNotIn("hunter2", self.switch_to_snapshot())

    def test_starlingx_moves_workqueues_only_on_a_low_latency_worker(self):
        self.assert_left(*(({"/etc/platform/platform.conf": f"nodetype=worker\nsubfunction={kind}"}, items)
                           for kind, items in (("worker", {IRQS, THREADS}),
                                               ("controller,worker,lowlatency", {IRQS, THREADS, WORKQUEUES}))))

    def test_a_later_file_of_crio_replaces_the_handler_that_allows_its_hook(self):
        later = "/etc/crio/crio.conf.d/99-later.conf"
        self.assert_left(({later: "[crio.runtime.runtimes.other]\nallowed_annotations = []"}, {IRQS}),
                         ({later: "[crio.runtime.runtimes.fast]\nruntime_path = '/usr/bin/crun'"}, set()),
                         beside=CRIO_HOOK)

    def test_interrupts_are_ours_once_the_hook_of_crio_has_passed_over_a_pod(self):
        self.assert_left(*(({"/run/coreward/tuning.json":
                             f'{{"version": 2, "containers": [], "crio_misses_interrupts": {misses}}}'}, items)
                           for misses, items in (("false", {IRQS}), ("true", set()))), beside=CRIO_HOOK)

    def test_the_files_of_crio_count_only_while_the_kubelet_may_use_it(self):
        for socket, items in (("crio/crio", {IRQS}), ("containerd/containerd", set())):
            self.setUp()
            self.kubelet(containerRuntimeEndpoint=f"unix:///run/{socket}.sock")
            for path, text in CRIO_HOOK.items():
                self.write(path, text)
            for _ in ("the node", "its snapshot"):
                self.assertEqual(self.left(), items)
                self.switch_to_snapshot()
