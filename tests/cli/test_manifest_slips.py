"""A slip in a manifest is named with its line, and a sound manifest draws no word."""
import json

from capture import TOML, CaptureTest

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      initContainers:
      - name: proxy
        restartPolicy: Always
        resources: {limits: {cpu: 1, memory: 1Gi}}
      containers:
      - name: app
        env:
        - name: A
          value: b
        resources:
          limits:
            cpu: 2
            memory: 1Gi
"""
RESOURCES = WEB[WEB.rindex("        resources:"):]


def indented(text, blanks):
    return "".join(" " * max(blanks, 0) + line[max(-blanks, 0):] for line in text.splitlines(keepends=True))


class Slips(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "0"')

    def said(self, text, expect):
        return self.coreward("simulate", str(self.write("/pods.yaml", text)), expect=expect).stderr

    def assert_refused(self, *rows):
        for right, wrong, line, cause in rows:
            with self.subTest(wrong):
                self.assertIn(right, WEB)
                self.assertRegex(self.said(WEB.replace(right, wrong, 1), 2), f"pods.yaml:{line}: .*{cause}")

    def test_a_misspelt_key_or_kind(self):
        self.assert_refused(
            ("Deployment", "Deployement", 2, "Deployement.*is Deployment"),
            ("Deployment", "deployment", 2, "is Deployment"), ("Deployment", "Deploy", 2, "is Deployment"),
            ("apps/v1\nkind: Deployment", "v1\nkind: Pods", 2, "is Pod$"), ("kind", "Kind", 2, "Kind.*is kind"),
            ("namespace", "namepsace", 5, "is namespace"), ("replicas", "replica", 7, "is replicas"),
            ("template", "templates", 10, "is template"), ("labels", "lables", 12, "is labels"),
            ("initContainers", "initContainer", 14, "is initContainers"),
            ("initContainers", "init_containers", 14, "is initContainers"),
            ("restartPolicy", "restartpolicy", 16, "is restartPolicy"), ("Always", "always", 16, "write Always"),
            ("resources:\n", "resource:\n", 23, "is resources"), ("limits:\n", "Limits:\n", 24, "is limits"),
            ("cpu: 2", "CPU: 2", 25, "CPU.*is cpu"), ("cpu: 2", "cpus: 2", 25, "is cpu"),
            ("  memory: 1Gi", "  mem: 1Gi", 26, "is memory"), ("{cpu: 1", "{cpu:1", 17, "a colon and a space"),
            ("cpu: 2", "hugepage-2Mi: 2Mi", 25, "is hugepages-"), ("cpu: 2", "hugepages-2MB: 2Mi", 25, "no page size"))

    def test_a_misplaced_key(self):
        self.assert_refused(
            (RESOURCES, indented(RESOURCES, 2), 23, "resources belongs in a container"),
            (RESOURCES, indented(RESOURCES, -4), 23, "resources belongs in a container"),
            (RESOURCES, indented(RESOURCES, -6), 23, "resources belongs in a container"),
            (RESOURCES, indented(RESOURCES, -8), 23, "resources belongs in a container"),
            ("          limits:\n", "        limits:\n", 24, "limits belongs below"),
            ("          limits:\n", "", 24, "cpu belongs below"),
            ("            memory", "          memory", 26, "memory belongs below"),
            ("  namespace", "namespace", 5, "namespace belongs below metadata"),
            ("spec:\n  replicas: 2", "  replicas: 2\nspec:", 6, "replicas belongs"),
            ("  replicas: 2\n  selector:\n", "  selector:\n    replicas: 2\n", 8, "replicas belongs"),
            ("apps/v1\nkind: Deployment", "batch/v1\nkind: Job", 7, "a Job has parallelism"))

    def test_what_was_pasted(self):
        self.assert_refused(
            ("cpu: 2", "cpu\u00a0: 2", 25, "no-break space"), ("cpu: 2", "cpu:\u00a02", 25, "no-break space"),
            ("  namespace", "\u00a0\u00a0namespace", 5, "no-break space"),
            ("shop", "\u201cshop\u201d", 5, "smart quote"), ("shop", "shop,", 5, "trailing comma"),
            ("shop", "shop // ours", 5, "// comment"), ("replicas", "repli\u200bcas", 7, "zero-width"),
            ("Deployment", "Deployment\u200b", 2, "zero-width"), ("  replicas", "\treplicas", 7, "a tab"),
            ("cpu: 2", "cpu: {{ .Values.cpu }}", 25, "template"), ("cpu: 2", 'cpu: "{{ .cpu }}"', 25, "template"),
            ("apiVersion", "```yaml\napiVersion", 1, "code fence"), ("apiVersion", "$ cat a\napiVersion", 1, "prompt"))

    def test_a_repeated_key(self):
        self.assertRegex(self.said(WEB + "apiVersion: v1\nkind: Service", 2), "pods.yaml:28: kind: .* line 2.*---")
        self.assertRegex(self.said(WEB + "            cpu: 1", 0), 'warning.*pods.yaml:27: "cpu": .* line 25')

    def test_a_name_close_to_one_that_counts_draws_a_warning(self):
        self.assertRegex(self.said(WEB + "            windriver.com/isolcpu: 1", 0), "pods.yaml:27: .*com/isolcpus")
        self.assertRegex(self.said(WEB.replace("shop", "'kube-system '"), 0), "pods.yaml:5: .*is no namespace")

    def test_any_other_unknown_key_draws_a_warning(self):
        for right, wrong, line, cause in (
                ("replicas", "replicaCount", 7, "replicaCount.* in a Deployment's spec"),
                ("replicas: 2", "serviceName: a", 7, "serviceName"), ("namespace", "ns", 5, "ns.* in metadata"),
                ("initContainers", "sidecars", 14, "sidecars.* in a pod's spec"),
                ("apiVersion", "version", 1, "version"),
                ("restartPolicy: Always", "imgae: a", 16, "imgae.* in a container.* is image"),
                ("    metadata:\n", "    about: a\n    metadata:\n", 11, "about.* in a template")):
            with self.subTest(wrong):
                text = WEB.replace(right, wrong, 1).replace("sidecars:\n", "sidecars: []\n      initContainers:\n")
                self.assertRegex(self.said(text, 0), f"warning.*pods.yaml:{line}: unknown key .{cause}")

    def test_a_warning_is_given_once(self):
        file = self.write("/pods.yaml", "---\n".join([WEB.replace("env:", "aFieldOfALaterRelease:")] * 200))
        self.assertEqual([warning["id"] for warning in self.report("simulate", str(file))["warnings"]], ["unknown-key"])

    def test_another_kind_that_holds_pods_draws_a_warning(self):
        for version, kind in (("agones.dev/v1", "Fleet"), ("v1", "Deploy"),
                              ("apps.openshift.io/v1", "DeployConfig")):
            text = WEB.replace("apps/v1\nkind: Deployment", f"{version}\nkind: {kind}")
            self.assertRegex(self.said(text, 0), f"warning.*pods.yaml:2: .*{kind}. is not simulated")
        tasks = [{"template": {"spec": {"containers": [{"name": "c"}]}}}]
        job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "spec": {"tasks": tasks}}
        self.assertIn("is not simulated", self.said(json.dumps(job), 0))
        revision = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "data": {"spec": tasks[0]}}
        self.assertEqual(self.said(json.dumps(revision), 0), "")

    def test_a_custom_workload_has_keys_of_its_own(self):
        text = WEB.replace("apps/v1\nkind: Deployment", "apps.kruise.io/v1beta1\nkind: StatefulSet")
        self.assertEqual(self.said(text + "  reserveOrdinals: [1]", 0), "")

    def test_amounts_that_the_api_server_refuses(self):
        requests = "          requests: {%s}\n          limits:\n"
        self.assert_refused(
            ("cpu: 2", "hugepages-2Mi: 3Mi", 25, "multiple of the page size"),
            ("      containers:", "      overhead: {hugepages-2Mi: 1Mi}\n      containers:", 18, "multiple"),
            ("          limits:\n", requests % "hugepages-2Mi: 2Mi", 24, "as request and as limit"),
            ("          limits:\n", requests % "windriver.com/isolcpus: 1", 23, "as request and as limit"))
        self.assertRegex(self.said(WEB.replace("cpu: 1, memory: 1Gi", "hugepages-2Mi: 0"), 0),
                         "warning.*pods.yaml:17: .*only with cpu or memory")

    def test_a_mistyped_separator(self):
        for separator in ("--", "----", " ---", "  ---", "-- # next", "--\n\n# next"):
            with self.subTest(separator):
                self.assertRegex(self.said(f"{WEB}{separator}\n{WEB}", 2), "pods.yaml:27: .*write ---")
        self.assertRegex(self.said("----\n" + WEB, 2), "pods.yaml:1: .*write ---")
        self.assertNotIn("separator", self.said(WEB + "--- # next\na: |\n  ---\nb: [", 2))

    def test_sound_manifests_draw_no_word(self):
        claim = {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}
        container = {"name": "c", "command": ["sh", "-c", "echo \u201c{{ a }}\u201d // b"], "resizePolicy": [],
                     "restartPolicyRules": [],
                     "env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
                     "resources": {"claims": [], "limits": {"nvidia.com/gpu": 1, "ephemeral-storage": "1Gi"}}}
        template = {"metadata": {"creationTimestamp": None, "labels": {"replicas": "2", "cpu": "a", "name": "b"},
                                 "annotations": {"note": "it\u2019s {{ here }}"}},
                    "spec": {"containers": [container], "restartPolicy": "Always", "resourceClaims": [], "os": {},
                             "ephemeralContainers": [], "nodeSelector": {"cpu": "fast"},
                             "volumes": [{"ephemeral": {"volumeClaimTemplate": claim}}]}}
        documents = [{"apiVersion": "apps/v1", "kind": "StatefulSet", "status": {"replicas": 1},
                      "metadata": {"name": "a", "generation": 1, "resourceVersion": "1", "uid": "1"},
                      "spec": {"template": template, "volumeClaimTemplates": [claim], "minReadySeconds": 1}},
                     {"apiVersion": "stable.example.com/v1", "kind": "CronTab", "spec": {"replica": 1}},
                     {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "spec": {"tasks": []}},
                     {"apiVersion": "v1", "kind": "Node"}, {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"},
                     {"apiVersion": "v1", "kind": "ConfigMap", "data": {"limit": "{{ a }}"}}]
        for separator in ("\n", "\n---\n"):
            file = self.write("/pods.yaml", separator.join(map(json.dumps, documents)))
            result = self.report("simulate", str(file))
            self.assertEqual([pod["name"] for pod in result["pods"]], ["a"])
            self.assertEqual([one for one in result["warnings"] if "not counted" not in one["message"]], [])
        self.assertEqual(self.said(WEB, 0), "")
