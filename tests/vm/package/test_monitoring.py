"""The alert rules and the dashboard, against a real Prometheus that scrapes a real service's files."""
import json
import re
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

from node import coreward, kubelet, pods, service
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest

ALERTS = Path("monitoring/alerts.yml").resolve()
# The second job has the labels that kube-prometheus gives node_exporter's target.
TARGET_LABELS = {"instance": "worker-1", "namespace": "monitoring", "pod": "node-exporter-x7k2p",
                 "container": "kube-rbac-proxy", "service": "node-exporter", "endpoint": "https"}
INSTANCES = ("127.0.0.1:9100", "worker-1")
PROMETHEUS = f"""\
global: {{scrape_interval: 5s, evaluation_interval: 5s}}
rule_files: [{ALERTS}]
scrape_configs:
  - {{job_name: node, static_configs: [{{targets: ["127.0.0.1:9100"]}}]}}
  - {{job_name: node-exporter, static_configs: [{{targets: ["127.0.0.1:9100"], labels: {json.dumps(TARGET_LABELS)}}}]}}
"""


def ask(call, **arguments):
    try:
        url = f"http://127.0.0.1:9090/api/v1/{call}?{urllib.parse.urlencode(arguments)}"
        with urllib.request.urlopen(url, timeout=60) as reply:
            return json.load(reply)["data"]
    except OSError:
        return None


def query(expression, instance=".*"):
    return (ask("query", query=expression.replace("$instance", instance)) or {}).get("result")


class Monitoring(PlacementTest):
    def test_each_alert_has_a_test_that_passes_and_a_page(self):
        names = re.findall(r"alert: (\w+)", ALERTS.read_text())
        self.assertIn("CorewardNotInSync", names)
        self.assertEqual(set(re.findall(r"alertname: (\w+)", Path("alerts_test.yml").read_text())), set(names))
        self.assertEqual(re.findall(r"^### (\w+)$", Path("alerts.md").read_text(), re.MULTILINE), names)
        run("promtool", "test", "rules", "alerts_test.yml")

    def test_every_query_finds_its_figures(self):
        run("dpkg", "--install", "first.deb")
        kubelet.configure({})
        coreward.configure(pods={"placement": True}, quiet={"enable": True})
        self.start()
        self.start_kubernetes()
        self.wait_until_placing()
        pods.add("fast", "2")
        pods.pid_of("fast")
        pods.add("large", "3")
        service.wait_for_metric("coreward_refused_containers", 1)
        for kind in ("service", "timer"):
            shutil.copy(f"/usr/share/coreward/coreward-doctor.{kind}", "/etc/systemd/system")
        systemctl("enable", "--now", "coreward-doctor.timer")
        wait_for("the findings", (coreward.STATE / "doctor.prom").exists)
        write_file(Path("/run/prometheus.yml"), PROMETHEUS)
        for command in (("prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100",
                         "--collector.disable-defaults", "--collector.textfile",
                         f"--collector.textfile.directory={coreward.STATE}"),
                        ("prometheus", "--web.listen-address=127.0.0.1:9090", "--config.file=/run/prometheus.yml",
                         "--storage.tsdb.path=/run/prometheus")):
            run("systemd-run", "--quiet", "--slice=job.slice", f"--unit=test-{command[0]}", *command)
            self.addCleanup(systemctl, "stop", f"test-{command[0]}")
        wait_for("two scrapes of each job", lambda: query("count(count_over_time(coreward_in_sync[5m]) > 1) == 2"),
                 timeout=240, interval=2)

        self.assertEqual(query("node_textfile_scrape_error")[0]["value"][1], "0")
        for instance in INSTANCES:
            with self.subTest(instance):
                self.check_the_dashboard(instance)
        # The service has this metric only during a fight.
        selectors = set(re.findall(r"(?:coreward|node)_\w+(?:\{file.*?\})?", ALERTS.read_text()))
        self.assertEqual([selector for selector in selectors - {"coreward_contested"}
                          if {one["metric"]["instance"] for one in query(selector)} != set(INSTANCES)], [])
        self.assertEqual({one["labels"]["instance"] for one in ask("alerts")["alerts"]
                          if one["labels"]["alertname"] == "CorewardContainerRefused"}, set(INSTANCES))

    def check_the_dashboard(self, instance):
        dashboard = json.loads(Path("monitoring/dashboard.json").read_text())
        results = {panel["title"]: query(target["expr"], instance)
                   for panel in dashboard["panels"] for target in panel["targets"]}
        self.assertEqual([title for title, result in results.items() if not result], [])
        (pinned,) = results["Pinned containers"]
        self.assertEqual([pinned["metric"][key] for key in ("namespace", "pod", "container", "cpus", "nodes")],
                         ["default", "fast-node", "app", "2-3", "0"])
        self.assertIn("container-refused", [one["metric"]["id"] for one in results["Findings of doctor"]])
