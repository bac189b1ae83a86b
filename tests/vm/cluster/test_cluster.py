"""The chart's life in a cluster whose nodes already run pods. Run it under `up`; each test builds on the one before.

It prints the commands that docs/cluster.md shows, with their output.
"""
import json
import os
import shlex
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PACKAGES = Path(os.environ["COREWARD_PACKAGES"])
(CHART,) = PACKAGES.glob("coreward-*.tgz")
NODES = ("node-a", "node-b")
SETTINGS = "/etc/coreward/conf.d/50-chart.toml"
# What coreward or its installer could have touched. The pods' memory.max is left out, since it differs by the boot.
HOST = r"""
find /etc /opt /usr/local/{bin,lib,share} /{run,var/lib}/coreward* /run/systemd/system.control/* \
  \( -type f -exec md5sum {} + -o -printf '%p %y %l\n' \) 2>/dev/null | sort
systemctl list-units --all --plain --no-legend 'coreward*'
cd /sys/fs/cgroup
for cgroup in *.slice init.scope system.slice/{kubelet,containerd}.service; do
  grep -H . $cgroup/{memory.min,cpu.weight}
  echo $cgroup $(cat $cgroup/cpuset.cpus.effective 2>/dev/null || cat cpuset.cpus.effective)
done
"""
DAEMONS = "systemctl show --value --property=MainPID kubelet containerd"


def run(*command, expect=0, given=subprocess.DEVNULL):
    result = subprocess.run(command, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            timeout=900, check=False)
    assert expect in (None, result.returncode), f"{command} exited with {result.returncode}:\n{result.stdout}"
    return result.stdout


def show(command, expect=0):
    output = run(*shlex.split(command), expect=expect)
    print(f"\n$ {command}\n{output}", end="", flush=True)
    return output


def on(node, script, **options):
    return run("on", node, script, **options).strip()


def wait_for(what, probe, timeout=600):
    deadline = time.monotonic() + timeout
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited for {what}:\n{run('kubectl', 'describe', 'pods', '-A')}"
        time.sleep(3)
    return found


def pods(namespace):
    return json.loads(run("kubectl", "-n", namespace, "get", "pods", "-o", "json"))["items"]


def agents():
    return {pod["spec"].get("nodeName"): pod for pod in pods("coreward")}


def is_ready(pod):
    return any((one["type"], one["status"]) == ("Ready", "True") for one in pod["status"].get("conditions", []))


def log(node, container="report"):
    return run("kubectl", "-n", "coreward", "logs", agents()[node]["metadata"]["name"], "-c", container, expect=None)


def failed_nodes():
    return [node for node, pod in agents().items()
            if any(status["restartCount"] for status in pod["status"].get("initContainerStatuses", []))]


def workloads():
    return {pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["containerID"] for pod in pods("default")}


def start_pod(name, node, cpu):
    overrides = {"spec": {
        "nodeSelector": {"kubernetes.io/hostname": node}, "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0, "containers": [{
            "name": name, "image": "localhost/busybox:test", "resources": {"limits": {"cpu": cpu, "memory": "32Mi"}},
            "command": ["sh", "-c", "grep Cpus_allowed_list /proc/self/status; exec sleep 999999"],
            "env": [{"name": "WHO", "value": name}]}]}}
    run("kubectl", "run", name, "--image=localhost/busybox:test", f"--overrides={json.dumps(overrides)}")
    run("kubectl", "wait", "--for=condition=Ready", "--timeout=10m", f"pod/{name}")


def cpus_of(name, node):
    return on(node, f"for pid in $(pgrep -x sleep); do ! grep -qxz WHO={name} /proc/$pid/environ || "
                    "awk '/Cpus_allowed_list/ {print $2}' /proc/$pid/status; done")


def metrics(node):
    """As Prometheus gets them."""
    text = on(node, f"busybox wget -qO- http://{agents()[node]['status']['podIP']}:9732/cgi-bin/metrics")
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def import_image(archive):
    for node in NODES:
        with archive.open("rb") as given:
            on(node, "ctr --namespace k8s.io images import -", given=given)


def upgrade(*settings):
    show(f"helm -n coreward upgrade coreward {CHART} --reuse-values " + " ".join(f"--set {one}" for one in settings))


def wait_for_rollout():
    run("kubectl", "-n", "coreward", "rollout", "status", "daemonset", "--timeout=14m", "-l",
        "app.kubernetes.io/instance=coreward")


def remember(name, value=None):
    """In a file, so that the tests can also be run one by one."""
    file = Path(os.environ["COREWARD_CLUSTER"], f"{name}.json")
    if value is not None:
        file.write_text(json.dumps(value))
    return json.loads(file.read_text())


class Chart(unittest.TestCase):
    maxDiff = None

    def assert_nothing_restarted(self):
        self.assertEqual(workloads(), remember("workloads"))
        self.assertEqual({node: on(node, DAEMONS) for node in NODES}, remember("daemons"))

    def assert_hosts_as_they_began(self):
        for node in NODES:
            self.assertCountEqual(on(node, HOST).splitlines(), remember("hosts")[node].splitlines())

    def test_01_the_nodes_run_pods(self):
        for node in NODES:
            start_pod(f"web-{node}", node, "100m")
        import_image(*PACKAGES.glob("coreward-*-oci.tar"))
        remember("workloads", workloads())
        remember("daemons", {node: on(node, DAEMONS) for node in NODES})
        hosts = remember("hosts", {node: on(node, HOST) for node in NODES})
        self.assertIn("system.slice/memory.min:0\n", hosts["node-a"])

    def test_02_one_command_protects_both(self):
        show(f"helm install coreward {CHART} -n coreward --create-namespace --wait --timeout 10m")
        show("kubectl -n coreward get pods -o wide")
        self.assertEqual({node: is_ready(pod) for node, pod in agents().items()}, dict.fromkeys(NODES, True))
        show(f"kubectl -n coreward logs {agents()['node-a']['metadata']['name']} --all-containers")
        for node in NODES:
            on(node, "coreward status")
            self.assertGreater(int(on(node, "cat /sys/fs/cgroup/system.slice/memory.min")), 0)
            self.assertEqual(metrics(node)["coreward_in_sync"], "1")
        self.assertIn("text/plain; version=0.0.4", on("node-a", "busybox wget -qSO/dev/null "
                                                      f"http://{agents()['node-a']['status']['podIP']}:9732/metrics"))
        self.assertRegex(on("node-a", "cat /proc/$(pgrep -of 'httpd -[f]')/status"), r"(?s)Uid:\t65534.*CapEff:\t0{16}")
        self.assert_nothing_restarted()

    def test_03_a_good_setting_reaches_both_and_a_pod_is_pinned(self):
        upgrade("settings.cpus.reserved_count=1", "settings.pods.placement=true", "dashboard.enabled=true")
        wait_for_rollout()
        self.assert_nothing_restarted()
        self.assertEqual([cpus_of(f"web-{node}", node) for node in NODES], ["1-3", "1-3"])
        start_pod("fast", "node-a", "1")
        remember("workloads", workloads())
        self.assertEqual(show("kubectl logs fast").split(), ["Cpus_allowed_list:", "1"])
        self.assertEqual(cpus_of("web-node-a", "node-a"), "2-3")
        wait_for("doctor's metrics", lambda: 'coreward_doctor_checks{result="passed"}' in metrics("node-a"))

    def test_04_a_bad_setting_stops_at_the_first_node(self):
        before, files = agents(), [on(node, f"cat {SETTINGS}") for node in NODES]
        upgrade("settings.cpus.reserved_count=64")
        (first,) = wait_for("an installer to fail twice", failed_nodes)
        (second,) = set(NODES) - {first}
        show("kubectl -n coreward get pods -o wide")
        wait_for("its reason", lambda: "do not fit this node" in log(first, "install"))
        show(f"kubectl -n coreward logs {agents()[first]['metadata']['name']} -c install")
        self.assertFalse(is_ready(agents()[first]))
        self.assertTrue(is_ready(agents()[second]))
        self.assertEqual(agents()[second]["metadata"]["uid"], before[second]["metadata"]["uid"])
        self.assertEqual([on(node, f"coreward status &>/dev/null && cat {SETTINGS}") for node in NODES], files)
        show("helm -n coreward rollback coreward")
        wait_for_rollout()
        self.assertIn("already", log(first, "install"))
        self.assert_nothing_restarted()

    def test_05_a_pool_has_its_own_settings(self):
        upgrade("poolLabel=kubernetes.io/hostname", "pools.node-b.settings.cpus.reserved=0-1")
        wait_for_rollout()
        self.assertEqual([cpus_of("fast", "node-a"), cpus_of("web-node-b", "node-b")], ["1", "2-3"])
        self.assert_nothing_restarted()

    def test_06_a_node_with_a_broken_file_or_no_service_is_not_ready(self):
        for fault, reason, repair in (
                ("echo bad >/etc/coreward/conf.d/x.toml", "Broken configuration", "rm /etc/coreward/conf.d/x.toml"),
                ("systemctl stop coreward", "Stopped", "systemctl start coreward")):
            on("node-b", fault)
            wait_for("the pod to say so", lambda: f"Not ready: {reason}" in log("node-b"))
            wait_for("the pod to be not ready", lambda: not is_ready(agents()["node-b"]))
            on("node-b", repair)
            wait_for("the pod to be ready", lambda: is_ready(agents()["node-b"]))
        show(f"kubectl -n coreward logs {agents()['node-b']['metadata']['name']} -c report")

    def test_07_an_upgrade_moves_no_pod_and_keeps_the_runtimes_connection(self):
        with tempfile.TemporaryDirectory() as folder:
            run("tar", "-xf", *PACKAGES.glob("coreward-*-linux-x86_64.tar.gz"), "-C", folder, "--strip-components=1")
            with Path(folder, "files/bin/coreward").open("ab") as program:
                program.write(b"next")
            archive = Path(os.environ["COREWARD_CLUSTER"], "next.tar")
            run(Path(__file__).parents[3] / "packaging/image/build", archive, "next", f"amd64={folder}")
        import_image(archive)
        since = on("node-a", "date +@%s")
        upgrade("image.tag=next")
        wait_for_rollout()
        for node in NODES:
            self.assertEqual(on(node, "tail -c 4 /proc/$(systemctl show --value -p MainPID coreward)/exe"), "next")
            journal = on(node, f"journalctl --unit coreward --since {since} --output cat")
            self.assertEqual(journal.count("took over the connection to containerd"), 1, journal)
        self.assertEqual(metrics("node-a")["coreward_unplaced_starts_total"], "0")
        self.assertEqual([cpus_of("fast", "node-a"), cpus_of("web-node-a", "node-a")], ["1", "2-3"])
        self.assert_nothing_restarted()

    def test_08_after_a_reboot_the_service_precedes_the_kubelet(self):
        before = workloads()
        boot = ("kubectl", "get", "node", "node-a", "-o", "jsonpath={.status.nodeInfo.bootID}")
        first_boot = run(*boot)
        on("node-a", "reboot")
        wait_for("the kubelet to return", lambda: run(*boot) != first_boot)
        wait_for("the pods to run again", lambda: all(
            is_ready(pod) and pod["status"]["containerStatuses"][0]["restartCount"] == 1
            for pod in pods("default") + pods("coreward") if pod["spec"]["nodeName"] == "node-a"))
        ready_at, kubelet_at = (int(on("node-a", f"systemctl show --value -p {event}TimestampMonotonic {unit}"))
                                for event, unit in (("ActiveEnter", "coreward"), ("InactiveExit", "kubelet")))
        self.assertLess(0, ready_at)
        self.assertLess(ready_at, kubelet_at)
        self.assertEqual(run("kubectl", "logs", "fast").split(), ["Cpus_allowed_list:", "1"])
        self.assertIn("already", log("node-a", "install"))
        self.assertEqual(remember("workloads", workloads())["web-node-b"], before["web-node-b"])
        remember("daemons", remember("daemons") | {"node-a": on("node-a", DAEMONS)})

    def test_09_removal_waits_for_the_pinned_pod_and_leaves_nothing(self):
        upgrade("remove=true")
        wait_for("the removal to be refused", lambda: failed_nodes() == ["node-a"])
        wait_for("its reason", lambda: "default/fast/fast on 1" in log("node-a", "remove"))
        show(f"kubectl -n coreward logs {agents()['node-a']['metadata']['name']} -c remove")
        self.assertEqual(cpus_of("fast", "node-a"), "1")
        self.assert_nothing_restarted()
        run("kubectl", "delete", "pod", "fast")
        remember("workloads", {name: one for name, one in remember("workloads").items() if name != "fast"})
        wait_for_rollout()
        show("helm -n coreward uninstall coreward")
        wait_for("our pods to go", lambda: not agents())
        self.assert_hosts_as_they_began()
        self.assertEqual([cpus_of(f"web-{node}", node) for node in NODES], ["0-3", "0-3"])
        self.assert_nothing_restarted()

    def test_10_it_names_why_a_system_cannot_have_it(self):
        (archive,) = PACKAGES.glob("coreward-*-oci.tar")
        image = "localhost/coreward:" + archive.name.split("-")[1]
        for files, reason in (("", "does not run systemd"), ("echo ID=cos >etc/os-release", "forgets /etc"),
                              ("mkdir -p run/systemd/system", "no D-Bus"),
                              ("mkdir -p run/systemd/system; mount -t tmpfs none etc", "is a tmpfs")):
            self.assertIn(reason, on("node-b", f"""
                cd $(mktemp -d -p /var/tmp) && chmod 755 . && mkdir etc; {files}
                ctr --namespace k8s.io run --rm --mount type=bind,src=$PWD,dst=/node,options=rbind:ro {image} unfit \\
                  /bin/on-host install""", expect=2))

    def test_11_it_leaves_a_package_alone_and_refuses_an_unfit_host(self):
        (deb,) = PACKAGES.glob("coreward_*_amd64.deb")
        with deb.open("rb") as given:
            on("node-a", "cat >/tmp/c.deb && dpkg -i /tmp/c.deb && systemctl start coreward", given=given)
        on("node-b", "mount --bind /opt /opt && mount -o remount,bind,noexec /opt")
        packaged = "systemctl show -p MainPID coreward; ls -R /etc/coreward /opt /usr/local/bin"
        before = on("node-a", packaged)
        run("helm", "install", "coreward", CHART, "-n", "coreward")
        wait_for("the refusal", lambda: failed_nodes() == ["node-b"])
        wait_for("its reason", lambda: "cannot be installed" in log("node-b", "install"))
        print(log("node-b", "install"))
        wait_for("the package's node to be ready", lambda: is_ready(agents()["node-a"]))
        self.assertIn("left alone", log("node-a", "install"))
        upgrade("remove=true")
        wait_for_rollout()
        run("helm", "-n", "coreward", "uninstall", "coreward")
        wait_for("our pods to go", lambda: not agents())
        self.assertEqual(on("node-a", packaged), before)
        on("node-a", "dpkg --purge coreward")
        on("node-b", "umount /opt")
        self.assert_hosts_as_they_began()
        self.assert_nothing_restarted()

    def test_12_setup_gives_the_kubelet_its_part_and_removal_undoes_that(self):
        def allocatable():
            return run("kubectl", "get", "nodes", "-o", "jsonpath={.items[*].status.allocatable.cpu}").split()

        show(f"helm install coreward {CHART} -n coreward --set setup=true --set settings.cpus.reserved_count=1")
        wait_for_rollout()
        show(f"kubectl -n coreward logs {agents()['node-a']['metadata']['name']} -c install")
        wait_for("the kubelets to offer less", lambda: allocatable() == ["3", "3"])
        upgrade("remove=true")
        wait_for_rollout()
        run("helm", "-n", "coreward", "uninstall", "coreward")
        wait_for("the kubelets to offer all", lambda: allocatable() == ["4", "4"])
        wait_for("our pods to go", lambda: not agents())
        self.assert_hosts_as_they_began()
        self.assertEqual(workloads(), remember("workloads"))

    def test_13_a_setup_that_has_failed_is_not_repeated_until_asked(self):
        on("node-b", """
            mkdir -p /run/systemd/system/kubelet.service.d && cd $_ && touch /run/refuses
            echo [Service] >refusal.conf
            echo ExecStartPre=test ! -e /run/refuses -o ! -e /etc/kubernetes/kubelet.conf.d/50-coreward.conf \\
              >>refusal.conf
            systemctl daemon-reload && systemctl restart kubelet""")
        run("helm", "install", "coreward", CHART, "-n", "coreward", "--create-namespace",
            "--set", "poolLabel=kubernetes.io/hostname", "--set", "pools.node-b.setup=general")
        wait_for("the installer to give up",
                 lambda: "node-b" in agents() and "has failed here before" in log("node-b", "install"))
        kubelet = on("node-b", DAEMONS)
        self.assertIn("everything was put back", on("node-b", "cat /opt/coreward/failed-setup"))
        run("kubectl", "-n", "coreward", "delete", "pod", agents()["node-b"]["metadata"]["name"])
        wait_for("the next pod to give up too",
                 lambda: "node-b" in agents() and "has failed here before" in log("node-b", "install"))
        self.assertEqual(on("node-b", DAEMONS), kubelet)
        on("node-b", "rm /run/refuses /opt/coreward/failed-setup")
        wait_for_rollout()
        self.assertIn("setup --for general", on("node-b", "head -n 1 /etc/coreward/coreward.toml"))
        self.assertEqual(workloads(), remember("workloads"))

    def test_14_a_package_that_comes_after_the_chart_keeps_the_node(self):
        (deb,) = PACKAGES.glob("coreward_*_amd64.deb")
        with deb.open("rb") as given:
            on("node-a", "cat >/tmp/c.deb && dpkg --force-confold -i /tmp/c.deb", given=given)
        upgrade("remove=true")
        wait_for_rollout()
        run("helm", "-n", "coreward", "uninstall", "coreward")
        wait_for("our pods to go", lambda: not agents())
        self.assertEqual(on("node-a", "coreward status >/dev/null && test ! -e /opt/coreward && "
                                      "readlink /proc/$(systemctl show --value -p MainPID coreward)/exe"),
                         "/usr/bin/coreward")
        on("node-a", "dpkg --purge coreward")
        self.assert_hosts_as_they_began()
        self.assertEqual(workloads(), remember("workloads"))
