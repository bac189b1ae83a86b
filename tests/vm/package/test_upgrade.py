"""An upgrade from each earlier release's packages, under running containers."""
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from node import coreward, kubelet, noise, pods, processes, service
from node.commands import run, systemctl, wait_for, write_file
from node.machine import ALL_CPUS, parse_cpus
from node.placement_case import PlacementTest
from test_quiet import SYSCTLS, latency, sysctls

DROP_IN = coreward.CONFIG.parent / "conf.d/site.toml"


def with_guards(containers):
    """The earlier releases guarded no CPU. This guest's kernel makes no partition."""
    return [one | {"guarded_by": "qos-cgroups" if one["pool"] == "exclusive" else None} for one in containers]


class Upgrade(PlacementTest):
    def released(self, pattern):
        return sorted(map(str, Path(self.COMMIT).glob(pattern)))

    def install_the_release(self):
        self.addCleanup(shutil.rmtree, coreward.CONFIG.parent, ignore_errors=True)
        self.addCleanup(run, *self.REMOVE)
        run(*self.INSTALL, *self.released(self.PACKAGES))
        self.assertEqual(run("coreward", "--version").stdout, self.VERSION)

    def upgrade(self):
        process = service.pid()
        run(*self.UPGRADE, timeout=400)
        self.assertNotEqual(run("coreward", "--version").stdout, self.VERSION)
        self.assertNotIn(service.pid(), (0, process))
        self.assertEqual(systemctl("is-active", "coreward-isolcpus"), "active")
        self.wait_until_placing()
        self.assertNotIn("state-unusable", self.warning_ids())


class FromTheFirstRelease:
    COMMIT, VERSION = "7e713b0", "coreward 0.1.0\n"

    def test_it_keeps_the_configuration_the_state_and_every_containers_cpus(self):
        run("dpkg", "--install", *self.released("lib*.deb"), timeout=400)
        self.install_the_release()
        write_file(DROP_IN, 'pods.infra_namespaces = ["platform"]\n')
        self.start_node()
        self.wait_until_placing()
        pods.add("web")
        pods.add("dns", namespace="platform")
        pods.add("fast", "2")
        cpus = {pods.pid_of("web"): "4-5", pods.pid_of("dns"): "0-1", (fast := pods.pid_of("fast")): "2-3"}
        self.assert_no_quota(fast)
        for pid, expected in cpus.items():
            self.assert_soon_run_on(expected, pid)
        kept = {file: file.read_text() for file in (coreward.CONFIG, DROP_IN)}
        containers = coreward.status()["containers"]

        self.upgrade()
        self.assertEqual({file: file.read_text() for file in kept}, kept)
        self.assertEqual(coreward.status()["containers"], with_guards(containers))
        for pid, expected in cpus.items():
            self.assert_run_on(expected, pid)

        # What the old service lifted and narrowed, the new program knows to give back.
        service.stop()
        coreward.revert()
        self.assert_run_on(ALL_CPUS, 1, *cpus)
        self.assertEqual(pods.quotas(fast), (True, True))


class FromTheSecondRelease:
    COMMIT, VERSION = "8935dbb", "coreward 0.2.0\n"
    QUIET = {"enable": True, "tuning_namespaces": ["ran"],
             "move": ["interrupts", "workqueues", "kernel-threads", "rps", "watchdog", "vmstat", "timers",
                      "neighbour-probes"]}

    @contextmanager
    def assert_stays_the_same(self, look):
        """Calls `look` again and again while the block runs, so that it also sees a change that is soon undone."""
        first, ended = look(), threading.Event()

        def watch():
            while not ended.wait(0.2):
                self.assertEqual(look(), first)
            self.assertEqual(look(), first)

        with ThreadPoolExecutor() as pool:
            watching = pool.submit(watch)
            try:
                yield
            finally:
                ended.set()
            watching.result()

    def wait_until_in_sync(self):
        wait_for("status", lambda: coreward.status(expect=None)["in_sync"], interval=1)

    def test_no_pod_moves_or_turns_noisy_and_revert_undoes_what_the_old_release_did(self):
        noise.connect_nics()
        noise.RPS.write_text("ff")
        masks_before, sysctls_before = noise.masks(), sysctls()
        self.install_the_release()
        kubelet.configure({})
        coreward.configure("0-1", pods={"placement": True}, quiet=self.QUIET)
        self.start()
        self.start_kubernetes()
        self.wait_until_placing()
        pods.add("web")
        pods.add("fast", "2")
        pods.add("tuned", "2", namespace="ran", claims={"cpu-c-states.crio.io": "max_latency:10"})
        _, fast, tuned = pids = [pods.pid_of(name) for name in ("web", "fast", "tuned")]
        fast_cpus, tuned_cpus = (parse_cpus(processes.allowed_cpus(pid)) for pid in (fast, tuned))
        quiet = fast_cpus | tuned_cpus
        self.assertEqual(len(quiet), 4)
        self.assert_no_quota(fast)
        self.assert_no_quota(tuned)
        self.wait_until_in_sync()

        def look():
            # A kernel thread that starts meanwhile has every CPU until the service sees it, with or without an upgrade.
            return {"cpus": [parse_cpus(processes.allowed_cpus(pid)) for pid in (1, *pids)],
                    "noisy": noise.on(quiet).keys() & masks_before.keys(),
                    "quotas": [pods.quotas(pid) for pid in (fast, tuned)],
                    "latencies": {latency(cpu) for cpu in tuned_cpus},
                    "stat_interval": sysctls()[1]}

        self.assertEqual(look(), {"cpus": [{0, 1}, set(range(2, 8)) - quiet, fast_cpus, tuned_cpus], "noisy": set(),
                                  "quotas": [(False, False)] * 2, "latencies": {"10"},
                                  "stat_interval": SYSCTLS["vm/stat_interval"]})
        containers = coreward.status()["containers"]

        with self.assert_stays_the_same(look):
            self.upgrade()
            self.wait_until_in_sync()
        self.assertEqual(coreward.status()["containers"], with_guards(containers))

        service.stop()
        coreward.revert()
        self.assert_run_on(ALL_CPUS, 1, *pids)
        self.assertEqual([pods.quotas(pid) for pid in (fast, tuned)], [(True, True)] * 2)
        self.assertEqual({latency(cpu) for cpu in tuned_cpus}, {"0"})
        self.assertEqual(sysctls(), sysctls_before)
        # Kernel threads come and go.
        masks = noise.masks()
        lasting = masks.keys() & masks_before.keys()
        self.assertEqual({name: masks[name] for name in lasting}, {name: masks_before[name] for name in lasting})


class Deb(Upgrade):
    PACKAGES = "coreward*.deb"
    INSTALL = "dpkg", "--install"
    UPGRADE = "dpkg", "--install", "first.deb", "isolcpus.deb"
    REMOVE = "dpkg", "--purge", "coreward-isolcpus", "coreward"


class Rpm(Upgrade):
    PACKAGES = "*.rpm"
    # The guest's libraries are in dpkg's database, where rpm does not look.
    INSTALL = "rpm", "--install", "--nodeps"
    UPGRADE = "rpm", "--upgrade", "--nodeps", "first.rpm", "isolcpus.rpm"
    REMOVE = "rpm", "--erase", "coreward-isolcpus", "coreward"


class FirstDeb(FromTheFirstRelease, Deb):
    pass


class FirstRpm(FromTheFirstRelease, Rpm):
    pass


class SecondDeb(FromTheSecondRelease, Deb):
    pass


class SecondRpm(FromTheSecondRelease, Rpm):
    pass
