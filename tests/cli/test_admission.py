"""What shrinks allocatable is checked against the pods that run."""
import tomllib

from capture import TOML
from running_node import CGROUPS, PODS, RunningNode, stat_line, weight

CAPACITY = 16384000 * 1024


class Admission(RunningNode):
    def guaranteed(self, name, milli, memory=64 << 20, started=100):
        cgroups = self.pod(name, milli, {"app": "0-7"})
        self.cgroup(cgroups[""], {"cpu.max": f"{milli * 100} 100000", "memory.max": memory})
        self.write(f"/proc/{self.next_pid}/stat", stat_line(self.next_pid, "app").replace(" 100 ", f" {started} "))
        return cgroups[""]

    def burstable(self, name, milli, memory=0):
        self.pod(name, milli, {"app": "0-7"}, guaranteed=False)
        self.write(f"/proc/{self.next_pid}/oom_score_adj", min(1000 - 1000 * memory // CAPACITY, 999))

    def rejected(self):
        report = self.report("render", "kubelet", expect=None)
        self.assertEqual(bool(report["files"]), not report["blockers"])
        return [blocker["message"].split(",")[0].split("kubelet ")[-1] for blocker in report["blockers"]]

    def follow_init(self, *options):
        report = self.report("init", *options)
        self.write(TOML, report["content"])
        self.assertEqual(self.rejected(), [])
        return tomllib.loads(report["content"]), [warning["id"] for warning in report["warnings"]]

    def test_render_names_the_newest_pod_that_no_longer_fits_and_writes_nothing(self):
        self.guaranteed("anew", 2500, started=900)
        self.guaranteed("zold", 4000, started=200)
        self.write(TOML, 'cpus.reserved = "0-1"')
        folder = self.root / "out"
        refused = self.coreward("render", "kubelet", "--output-dir", str(folder), expect=1)
        self.assertRegex(refused.stderr, "would reject default/anew.*2500m.*4000m.*6000m(.|\n)*--force")
        self.assertEqual((refused.stdout, folder.exists()), ("", False))
        forced = self.coreward("render", "kubelet", "--force")
        self.assertIn('reservedSystemCPUs: "0-1"', forced.stdout)
        self.assertRegex(forced.stderr, "warning: .*default/anew")

    def test_pods_that_fit_exactly_pass(self):
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.guaranteed("limited", 1500)
        self.pod("pinned", 2000, {"app": "2-3"})
        for number in range(25):
            self.burstable(f"small{number}", 90)
        self.assertEqual(self.rejected()[0][:10], "may reject")
        self.cgroup(f"{PODS}/kubepods-burstable.slice", {"cpu.weight": weight(2250)})
        self.assertEqual(self.rejected(), [])

    def test_memory_and_isolated_cpus_count_too_also_in_a_snapshot(self):
        self.guaranteed("db", 1000, memory=8 << 30)
        self.burstable("cache", 4500, memory=6 << 30)
        self.write(TOML, 'system_reserved.memory = "1Gi"')
        self.assertEqual(self.rejected(), [])
        self.write(TOML, 'system_reserved.memory = "2Gi"')
        self.assertEqual(len(self.rejected()), 1)
        self.switch_to_snapshot()
        self.assertRegex(self.coreward("render", "kubelet", expect=1).stderr, "would reject .* of memory")
        self.make_machine(isolated="6-7")
        self.write(TOML, 'cpus.reserved = "0"')
        self.assertRegex(self.coreward("render", "kubelet", expect=1).stderr, "of CPU.*5000m")

    def test_a_container_that_waits_to_restart_counts_with_its_pods_limit(self):
        cgroups = self.pod("db", 500, {"sidecar": "0-7"}, guaranteed=False)
        self.write(f"/proc/{self.next_pid}/oom_score_adj", 999)
        self.cgroup(cgroups[""], {"memory.max": 15 << 30})
        self.write(TOML, 'system_reserved.memory = "4Gi"')
        self.assertEqual(self.rejected(), [])
        self.write("/var/log/pods/default_db_uid-db/app/3.log", "it crashed")
        self.assertEqual(self.rejected(), ["may reject default/db"])

    def test_pods_that_cannot_be_read_are_not_taken_to_fit(self):
        file = self.root / f"{CGROUPS[1:]}{self.guaranteed('db', 1000)}/cpu.weight"
        file.unlink()
        file.mkdir()
        self.coreward("render", "kubelet")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertIn("pods-unknown", self.coreward("render", "kubelet", expect=1).stderr)
        self.assertIn("cpu.weight", self.coreward("init", expect=3).stderr)

    def test_init_proposes_what_the_pods_fit_in(self):
        self.guaranteed("first", 6000, memory=10 << 30)
        settings, warnings = self.follow_init()
        self.assertEqual((settings["cpus"], warnings), ({"reserved": "0-1"}, []))

        self.guaranteed("second", 500, memory=4 << 30)
        settings, warnings = self.follow_init("--for", "low-latency")
        self.assertEqual((settings["cpus"], settings["system_reserved"], settings["kube_reserved"]),
                         ({"reserved": "0"}, {"memory": "372Mi", "pids": 6350}, {"memory": "1191Mi"}))
        self.assertIn("pods-leave-no-room", warnings)
        settings, _ = self.follow_init("--from", str(self.write("/from", "isolated_cores=4-7")))
        self.assertEqual(settings["cpus"], {"reserved": "0"})

        self.guaranteed("third", 1000, memory=1500 << 20)
        self.assertEqual(self.follow_init()[0], {"cpus": {}, "system_reserved": {"cpu": "400m", "pids": 6350}})
