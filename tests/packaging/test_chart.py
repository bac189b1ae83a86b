"""The Helm chart, as real Helm lints and renders it, and the pod's judgement of a node."""
import json
import os
import subprocess
import tempfile
import time
import tomllib
import unittest
from pathlib import Path

import yaml

TOP = Path(__file__).resolve().parents[2]
CHART = TOP / "packaging/helm/coreward"
MONITORING = TOP / "packaging/monitoring"
METRICS = {"metrics": {"textfile": "/run/coreward/coreward.prom"}}
WITH_MONITORING = {name: {"enabled": True} for name in ("podMonitor", "alerts", "dashboard")}
HOSTILE = ['"]\nmode = "observe', "'''", "\\", "\\u0041", "a\n---\nkind: Secret", "x: y # z", "{{ fail 1 }}", "%s%d",
           "$(RELEASE) $$ `id`", "<no value>", "\t\r\x00\x1b\u2028", "é😀", "no", "1e3", "null", " "]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def pod_of(daemon_set):
    return daemon_set["spec"]["template"]["spec"]


def toml_of(daemon_set):
    return daemon_set["spec"]["template"]["metadata"]["annotations"]["coreward/settings"]


def variables(container):
    return {variable["name"]: variable.get("value") for variable in container.get("env", [])}


def selects(daemon_set, labels):
    (term,) = pod_of(daemon_set)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"]
    return all((labels.get(rule["key"]) in rule["values"]) == (rule["operator"] == "In")
               for rule in term["matchExpressions"])


class Helm4(unittest.TestCase):
    program = "helm"
    hostile = [*HOSTILE, "\x7f\x85\x9f\ufeff"]
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        found = run(TOP / "tests/vm/image", "helm")
        if found.returncode == 77:
            raise unittest.SkipTest(found.stderr)
        assert found.returncode == 0, found.stderr
        cls.helm = Path(found.stdout.strip(), cls.program)

    def run_helm(self, *arguments, values):
        return run(self.helm, *arguments, CHART, "--values=-", input=yaml.safe_dump(values, default_style='"'))

    def render(self, **values):
        result = self.run_helm("template", "coreward", values=values)
        self.assertEqual(result.returncode, 0, result.stderr)
        return {(found["kind"], found["metadata"]["name"]): found for found in yaml.safe_load_all(result.stdout)}

    def daemon_set(self, **values):
        ((kind, _), found), = self.render(**values).items()
        self.assertEqual(kind, "DaemonSet")
        return found

    def test_it_passes_lint(self):
        result = self.run_helm("lint", "--strict", values=WITH_MONITORING | {"poolLabel": "a", "pools": {"b": {}}})
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_only_the_installer_has_privileges_and_by_default_it_runs_no_setup(self):
        pod = pod_of(self.daemon_set())
        (installer,), (reporter,) = pod["initContainers"], pod["containers"]
        self.assertTrue(installer["securityContext"]["privileged"])
        self.assertEqual(variables(installer)["SETUP"], "false")
        self.assertLessEqual({"runAsNonRoot": True, "allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True,
                              "capabilities": {"drop": ["ALL"]}}.items(), reporter["securityContext"].items())
        self.assertEqual(reporter["volumeMounts"], [{"name": "state", "mountPath": "/run/coreward", "readOnly": True}])
        self.assertEqual({"hostPID", "hostNetwork", "hostIPC"} & pod.keys(), set())
        self.assertFalse(pod["automountServiceAccountToken"])

    def test_every_key_reaches_the_toml_and_the_program_takes_it(self):
        example = (TOP / "packaging/example.toml").read_text().splitlines()
        settings = tomllib.loads("\n".join(line[1:] for line in example if line[1:2] not in ("", " ")))
        settings["system_reserved"] |= {"cpu": 0.5, "memory": 17179869184, "pids": 1000000}
        del settings["metrics"]
        text = toml_of(self.daemon_set(settings=settings))
        self.assertEqual(tomllib.loads(text), settings | METRICS)
        self.assertIn("system_reserved.pids = 1000000\n", text)
        with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
            file.write(text)
            file.flush()
            shown = run(os.environ["COREWARD"], "--config", file.name, "config")
        self.assertRegex(shown.stdout, r"system_reserved\.pids +1000000 ", shown.stderr)

    def test_text_stays_text(self):
        settings = {"quiet": {"keep_interrupts": self.hostile}, "isolated": {"resource": "".join(self.hostile)}}
        annotations = {f"example.com/{index}": text for index, text in enumerate(self.hostile)}
        tolerations = [{"key": "k", "value": text} for text in self.hostile]
        found = self.daemon_set(settings=settings, podAnnotations=annotations, tolerations=tolerations)
        self.assertEqual(tomllib.loads(toml_of(found)), settings | METRICS)
        self.assertLessEqual(annotations.items(), found["spec"]["template"]["metadata"]["annotations"].items())
        self.assertEqual(pod_of(found)["tolerations"], tolerations)

    def test_a_value_cannot_replace_what_the_chart_relies_on(self):
        found = self.daemon_set(podLabels={"coreward/pool": "x", "app.kubernetes.io/name": "y", "mine": "true"},
                                podAnnotations={"coreward/settings": "mode = 'observe'"})
        self.assertLessEqual((found["spec"]["selector"]["matchLabels"] | {"mine": "true"}).items(),
                             found["spec"]["template"]["metadata"]["labels"].items())
        self.assertEqual(tomllib.loads(toml_of(found)), METRICS)

    def test_bad_values_are_refused_by_name(self):
        for named, values in (
                ("reserve", {"settings": {"cpus": {"reserve": "0"}}}),
                ("placement", {"settings": {"pods": {"placement": "true"}}}),
                ("mode", {"settings": {"mode": "watch"}}),
                ("metrics", {"settings": {"metrics": {"textfile": ""}}}),
                ("reserved_count", {"settings": {"cpus": {"reserved": "0", "reserved_count": 1}}}),
                ("64 KiB", {"settings": {"isolated": {"resource": "x" * 70000}}}),
                ("setings", {"setings": {}}),
                ("remove", {"remove": "false"}),
                ("setup", {"setup": "general --force"}),
                ("repository", {"image": {"repository": "a\nhostPID: true"}}),
                ("maxUnavailable", {"maxUnavailable": 0}),
                ("poolLabel", {"pools": {"a": {}}}),
                ("Big", {"poolLabel": "l", "pools": {"Big": {}}}),
                ("default", {"poolLabel": "l", "pools": {"default": {}}}),
                ("reserved_count", {"poolLabel": "l", "pools": {"a": {"settings": {"cpus": {"reserved_count": 0}}}}}),
                ("pools a and b", {"poolLabel": "l", "pools": {"a": {}, "b": {"labelValues": ["a"]}}})):
            with self.subTest(named):
                result = self.run_helm("template", "coreward", values=values)
                self.assertEqual((result.returncode, result.stdout), (1, ""))
                self.assertIn(named, result.stderr)

    def test_each_node_is_in_one_pool_whose_values_replace_the_common_ones(self):
        found = self.render(
            setup=True, settings={"cpus": {"reserved_count": 2}, "pods": {"placement": True, "align": "required"}},
            poolLabel="size", pools={
                "big": {"labelValues": ["48", "true"], "setup": False,
                        "settings": {"cpus": {"reserved": [0, "2-3"]}, "pods": {"placement": False}}},
                "old": {"remove": True}})
        for labels, name in (({}, "coreward"), ({"size": "big"}, "coreward"), ({"size": "48"}, "coreward-big"),
                             ({"size": "true"}, "coreward-big"), ({"size": "old"}, "coreward-old")):
            self.assertEqual([key[1] for key, one in found.items() if selects(one, labels)], [name])
        common, big, old = (found["DaemonSet", f"coreward{suffix}"] for suffix in ("", "-big", "-old"))
        self.assertEqual(tomllib.loads(toml_of(common)),
                         {"cpus": {"reserved_count": 2}, "pods": {"placement": True, "align": "required"}} | METRICS)
        self.assertEqual(tomllib.loads(toml_of(big)), METRICS | {
            "cpus": {"reserved": [0, "2-3"]}, "pods": {"placement": False, "align": "required"}})
        installers = [pod_of(one)["initContainers"][0] for one in (common, big, old)]
        self.assertEqual([(one["command"][1], variables(one)["SETUP"]) for one in installers],
                         [("install", "true"), ("install", "false"), ("remove", "true")])

    def test_the_pod_waits_for_its_own_settings(self):
        first, second = (self.daemon_set(settings={"cpus": {"reserved_count": count}}) for count in (1, 2))
        wanted = variables(pod_of(second)["containers"][0])["SETTINGS_ID"]
        self.assertIn(wanted, toml_of(second))
        self.assertNotIn(wanted, toml_of(first))

    def test_the_second_program_runs_only_for_the_settings_that_need_it(self):
        for settings, needs in (({"isolated": {"offer": True}}, "true"), ({"pod_resources": {"socket": "/s"}}, "true"),
                                ({"isolated": {"offer": False, "resource": "\nisolated.offer = true"}}, "false")):
            installer = pod_of(self.daemon_set(settings=settings))["initContainers"][0]
            self.assertEqual(variables(installer)["ISOLCPUS"], needs)

    def test_the_options_carry_the_alerts_and_the_dashboard_unchanged(self):
        found = self.render(**WITH_MONITORING)
        self.assertEqual(found["PrometheusRule", "coreward"]["spec"],
                         yaml.safe_load((MONITORING / "alerts.yml").read_text()))
        self.assertEqual(found["ConfigMap", "coreward-dashboard"]["data"],
                         {"coreward.json": (MONITORING / "dashboard.json").read_text()})
        monitor, pod = found["PodMonitor", "coreward"]["spec"], found["DaemonSet", "coreward"]["spec"]["template"]
        self.assertLessEqual(monitor["selector"]["matchLabels"].items(), pod["metadata"]["labels"].items())
        self.assertEqual(monitor["podMetricsEndpoints"][0]["port"], pod["spec"]["containers"][0]["ports"][0]["name"])


class Helm3(Helm4):
    program = "helm3"
    # Its check of the schema refuses those other control characters.
    hostile = HOSTILE


class Readiness(unittest.TestCase):
    def judge(self, line="In sync", age=0, read="first", wanted="first", **changes):
        metrics = {"in_sync": 1, "config_valid": 1, "last_pass_timestamp_seconds": int(time.time()) - age} | changes
        with tempfile.TemporaryDirectory() as folder:
            if line is not None:
                Path(folder, "status.txt").write_text(line + "\n")
                Path(folder, "last-good.json").write_text(json.dumps({"files": [{"text": f"# {read}"}]}))
                Path(folder, "coreward.prom").write_text("".join(
                    f"# HELP coreward_{name} 1\ncoreward_{name} {value}\n"
                    for name, value in metrics.items() if value is not None))
            result = run(TOP / "packaging/image/bin/readiness", folder, env=os.environ | {"SETTINGS_ID": wanted})
        self.assertEqual(result.returncode, 0 if result.stdout.startswith("Ready: ") else 1, result.stderr)
        return result.stdout

    def test_a_node_in_sync_is_ready(self):
        self.assertEqual(self.judge(age=70), "Ready: In sync\n")
        self.assertEqual(self.judge(read="a package's", wanted=""), "Ready: In sync\n")

    def test_any_other_is_not_and_it_says_why(self):
        for reason, state in (("Not in sync: %s\\n", {"line": "Not in sync: %s\\n", "in_sync": 0}),
                              ("Broken configuration", {"line": "Broken configuration", "config_valid": 0}),
                              ("the service has not read", {"wanted": "second"}),
                              ("the service has made no pass", {"age": 200}),
                              ("the service's metrics do not say", {"last_pass_timestamp_seconds": None}),
                              ("there is no", {"line": None})):
            with self.subTest(reason):
                self.assertIn(f"Not ready: {reason}", self.judge(**state))
