"""`init`, and what else a fleet's repository uses."""
import json
import os
import subprocess
import tempfile
import tomllib
from pathlib import Path

from capture import SHARED, TOML, CaptureTest, needs_shared
from running_node import RunningNode

CHECK_SETTINGS = Path(__file__).resolve().parents[2] / "packaging/fleet/check-settings"
PROFILE = """\
# From the telco reference.
apiVersion: performance.openshift.io/v2
kind: PerformanceProfile
metadata: {name: du}
spec:
  cpu:
    isolated: 2-7
    reserved: 0,1
    offlined: null
  globallyDisableIrqLoadBalancing: true
  hugepages: {pages: [{size: 1G, count: 4}]}
  numa: {topologyPolicy: single-numa-node}
  workloadHints: {realTime: true}
"""


class InitTest(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()

    def init(self, *options):
        """Installs the result. Returns its settings by their dotted keys."""
        self.result = self.report("init", *options)
        self.write(TOML, self.result["content"])
        return {f"{table}.{key}": value for table, values in tomllib.loads(self.result["content"]).items()
                for key, value in values.items()}

    def plan_warnings(self):
        return {warning["id"] for warning in self.report("plan")["warnings"]}

    def said(self):
        return "\n".join(warning["message"] for warning in self.result["warnings"])


class Sizing(InitTest):
    def test_it_grows_with_the_machine_and_its_pods(self):
        self.write(TOML, "a broken file is no obstacle")
        self.assertEqual(self.init(), {"cpus.reserved": "0-1", "system_reserved.memory": "672Mi",
                                       "system_reserved.pids": 6350, "kube_reserved.memory": "2150Mi"})
        self.assertEqual(self.plan_warnings(), set())
        self.make_machine(cores=16)
        self.assertEqual(self.init()["cpus.reserved"], "0-1,32-33")
        self.configure_kubelet(maxPods=250)
        self.switch_to_snapshot()
        self.assertEqual(self.init()["cpus.reserved"], "0-3,32-33")
        self.assertIn("quarter of the memory", self.result["content"].replace("\n# ", " "))

    def test_every_value_has_its_reason_and_low_latency_ends_with_commands(self):
        settings = self.init("--for", "low-latency")
        self.assertEqual([settings[key] for key in ("pods.placement", "quiet.enable")], [True] * 2)
        lines = self.result["content"].splitlines()
        self.assertTrue(all(above.startswith("# ") for above, line in zip(lines, lines[1:]) if line[:1].isalpha()))
        self.assertIn("render kernel-args --no-domain 2-7", lines[-2])
        self.assertEqual(self.coreward("render", "kernel-args", "--no-domain", "2-7").stdout,
                         "isolcpus=managed_irq,2-7 nohz_full=2-7 rcu_nocbs=2-7 irqaffinity=0-1\n")
        self.assertIn("is reserved", self.coreward("render", "kernel-args", "--no-domain", "0-3", expect=2).stderr)

    def test_it_sets_nothing_against_the_kubelet(self):
        self.configure_kubelet(cpuManagerPolicy="static", kubeReserved={"cpu": "2", "memory": "1Gi", "pid": "1000"})
        self.assertEqual(self.init("--for", "low-latency"), {"quiet.enable": True})
        self.assertLessEqual(self.plan_warnings(), {"quiet-unknown"})

    def test_it_reserves_no_fewer_cpus_than_the_kubelet_does_as_an_amount(self):
        self.configure_kubelet(kubeReserved={"cpu": "2"}, systemReserved={"cpu": "500m"})
        self.assertEqual(self.init()["cpus.reserved"], "0-3")

    def test_plan_has_no_warning_once_the_kubelet_has_its_drop_in(self):
        self.configure_kubelet()
        self.init()
        self.assertRegex(self.result["content"], "# Next:\n#   coreward setup")
        drop_in = self.write("/drop-in.yaml", self.coreward("render", "kubelet").stdout)
        self.assertEqual(self.report("--kubelet-config", str(drop_in), "plan")["warnings"], [])

    def test_a_tuned_node_gets_its_isolated_cpus_and_a_small_one_is_told_so(self):
        self.make_machine(isolated="2-7")
        self.assertEqual((self.init()["isolated.exclusive"], self.plan_warnings()), (True, set()))
        self.start_afresh()
        self.make_machine(sockets=1, cores=1)
        self.assertNotIn("cpus.reserved", self.init("--for", "low-latency"))
        self.assertIn("too small to divide", self.said())

    @needs_shared
    def test_its_output_passes_plan_on_every_real_machine(self):
        for archive in sorted(SHARED.glob("topologies/*.tar.gz")):
            self.unpack(archive.name.removesuffix(".tar.gz"))
            for purpose in ("general", "low-latency"):
                with self.subTest(archive.name, purpose=purpose):
                    self.assertEqual("cpus.reserved" in self.init("--for", purpose), "too small" not in self.said())
                    # These say what the capture lacks.
                    self.assertLessEqual(self.plan_warnings(), {"unknown-capacity", "quiet-unknown"})

    def test_it_replaces_no_settings(self):
        folder = str(self.write(TOML, "# only comments, as the package has it").parent)
        for _ in range(2):
            self.coreward("init", "--output-dir", folder)
        self.write("/etc/coreward/conf.d/site.toml", "cpus.reserved_count = 4")
        self.assertIn("site.toml is read after", self.coreward("init", "--output-dir", folder).stderr)
        self.assertIn("would replace",
                      self.coreward("init", "--for", "low-latency", "--output-dir", folder, expect=2).stderr)


class Converting(InitTest):
    def convert(self, text):
        return self.init("--from", str(self.write("/from", text)))

    def refusal(self, text):
        return self.coreward("init", "--from", str(self.write("/from", text)), expect=2).stderr

    def test_tuneds_variables_as_people_save_them(self):
        for text, reserved in (("isolated_cores=2-7", "0-1"),
                               ('\ufeff[variables]\r\n# kind: x\r\n isolated_cores = "1-7, ^4"  # note\r', "0,4"),
                               ("isolated_cores=0xfc", "0-1"), ("mine=4-7\nisolated_cores=${mine}", "0-3"),
                               ("isolated_cores=${f:calc_isolated_cores:1}", "0-1,4-5")):
            with self.subTest(text):
                settings = self.convert(text)
                self.assertEqual((settings["cpus.reserved"], settings["quiet.housekeeping"]), (reserved, "reserved"))
                self.assertNotIn("isolated.exclusive", settings)
                self.assertLessEqual(self.plan_warnings(), {"quiet-unknown"})
        self.assertTrue(self.convert("isolated_cores=2-7\nno_balance_cores=6-7\nnetdev_queue_count=4")
                        ["isolated.exclusive"])
        self.assertIn("from:3: netdev_queue_count", self.said())
        self.assertIn("render kernel-args 6-7", self.result["content"])
        for text, cause in (("# isolated_cores=2-7", "sets no isolated_cores"), ("isolated_cores=2-9", "no CPU 8-9"),
                            ("isolated_cores=0-7", "the host no CPU"), ("isolated_cores=${f:exec:x}", "only TuneD"),
                            ("isolated_cores 2-7", "from:1")):
            self.assertIn(cause, self.refusal(text))

    def test_the_boot_arguments_that_it_suggests_can_be_rendered_and_the_rest_is_listed(self):
        for text, arguments, said in (
                ("isolated_cores=1-7", "--no-domain 2-7", "share their cores with 1,(.|\n)*arguments for CPU 1:"),
                ("isolated_cores=2-7\nno_balance_cores=0-1,5-7,99", "6-7", "for CPU 0-1,5,99:(.|\n)*for CPU 2-4:"),
                (PROFILE.replace("2-7", "2-63"), "--no-domain 2-7", "arguments for CPU 8-63:")):
            with self.subTest(text):
                self.convert(text)
                self.assertIn(f"render kernel-args {arguments} ", self.result["content"])
                self.assertRegex(self.said(), said)
                self.coreward("render", "kernel-args", *arguments.split())

    def test_a_profiles_annotations_are_listed_if_they_are_settings(self):
        self.convert(PROFILE.replace("name: du", "annotations: {kubeletconfig.experimental: x, note: y}"))
        self.assertRegex(self.said(), "from:4: the annotation kubeletconfig.experimental: give the kubelet")
        self.assertNotIn("annotation note", self.said())
        self.coreward("init", "--for", "general", "--from", str(self.write("/from", PROFILE)), expect=2)

    def test_a_performance_profile_whose_isolated_is_not_our_pool(self):
        settings = self.convert(PROFILE)
        self.assertEqual({key: value for key, value in settings.items() if "_reserved." not in key},
                         {"cpus.reserved": "0-1", "pods.placement": True,
                          "pods.align": "required", "pods.options": ["full-pcpus-only"], "quiet.enable": True,
                          "quiet.housekeeping": "reserved"})
        self.assertEqual([line.split(": ")[1] for line in self.said().splitlines()],
                         ["spec.hugepages", "spec.numa.topologyPolicy", "spec.workloadHints.realTime"])
        self.assertIn("--no-domain 2-7", self.result["content"])
        cpu = {"reserved": "0-1", "isolated": "2-7", "balanceIsolated": False}
        listed = {"kind": "List", "items": [{"kind": "PerformanceProfile", "spec": {"cpu": cpu, "x\nmode = 1": 1}}]}
        self.assertTrue(self.convert(json.dumps(listed))["isolated.exclusive"])
        self.convert(PROFILE.replace("0,1", "0,64"))
        self.assertIn("do not fit this node", self.said())
        for text, cause in ((f"{PROFILE}---\n{PROFILE}", "2 objects"), ("kind: Pod", "0 objects"),
                            (PROFILE.replace("0,1", "0-2"), "both reserved and isolated"),
                            (PROFILE.replace("0,1", "all"), "from:8: spec.cpu.reserved")):
            self.assertIn(cause, self.refusal(text))


class ConfigFolder(InitTest):
    def test_it_is_read_like_etc_coreward_under_the_root_or_beside_it(self):
        folder = self.write("/fleet/coreward.toml", 'cpus.reserved = "0"').parent
        self.write("/fleet/conf.d/site.toml", 'cpus.reserved = "0-1"')
        self.write(TOML, 'cpus.reserved = "4"')
        for named in ("/fleet", str(folder)):
            self.assertEqual(self.report("--config", named, "plan")["pools"]["reserved"], "0-1")
        self.assertIn("has no coreward.toml", self.coreward("--config", "/proc", "plan", expect=2).stderr)


class FleetCheck(InitTest):
    def test_the_ci_job_names_the_kind_of_node_that_the_settings_do_not_fit(self):
        repository = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, cores in (("small", 2), ("large", 4)):
            self.make_machine(cores=cores)
            self.coreward("snapshot", str(repository / f"{name}.tar.gz"))
        (repository / "coreward").symlink_to(os.environ["COREWARD"])
        (repository / "settings").mkdir()
        for reserved, small, status in (("0-1", "fits", 0), ("0-1,8-9", "does not fit", 1)):
            (repository / "settings/coreward.toml").write_text(f'cpus.reserved = "{reserved}"')
            result = subprocess.run([CHECK_SETTINGS, "settings", "small.tar.gz", "large.tar.gz"], cwd=repository,
                                    env=os.environ | {"PATH": f"{repository}:{os.environ['PATH']}"},
                                    capture_output=True, text=True, check=False)
            self.assertEqual((result.stdout, result.returncode),
                             (f"small.tar.gz: {small}\nlarge.tar.gz: fits\n", status), result.stderr)


class IgnoredFindings(RunningNode):
    def test_they_are_listed_outside_the_exit_status_and_the_alerts(self):
        self.use_placement({}, refusals=[dict.fromkeys(("uid", "namespace", "pod", "container", "reason", "message"),
                                                       name) for name in "ab"])
        faults = {one["id"] for one in self.report("doctor", expect=1)["findings"] if one["severity"] != "info"}
        self.assertIn('coreward_finding{id="container-refused",severity="warning"} 2\n',
                      self.coreward("doctor", "-o", "prometheus", expect=1).stdout)
        self.write(TOML, f"pods.placement = true\ndoctor.ignore = {json.dumps(list(faults - {'container-refused'}))}")
        self.assertRegex(self.coreward("doctor", "--ignore", "container-refuse", expect=1).stdout,
                         "^Found container-refused(.|\n)*the nearest is container-refused")
        ignoring = ("doctor", "--ignore", "intruder,container-refused")
        self.assertEqual({one["id"] for one in self.report(*ignoring)["findings"] if one["ignored"]}, faults)
        self.assertRegex(self.coreward(*ignoring).stdout, "^No fault found.* Ignored: .*container-refused")
        self.assertIn('{id="container-refused",severity="ignored"} 2',
                      self.coreward(*ignoring, "-o", "prometheus").stdout)
        self.coreward("plan", "-o", "prometheus", expect=2)
