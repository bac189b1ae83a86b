"""Input past a stated limit is refused, and input at it is read, within a cap on memory and processor time."""
import json
import os
import resource
import subprocess

from capture import DEVICES, KUBELET, TOML, CaptureTest

MIB = 1 << 20
HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 50))
IS_SANITIZED = "ASAN_OPTIONS" in os.environ
# An emulator's own memory counts against the cap too.
MOST_MEMORY_MIB = 2048 if IS_SANITIZED else 1024 if os.environ["COREWARD"].endswith("-on-arm64") else 476
MOST_SECONDS = 120


def deployment(containers=1, labels=0, name="a"):
    template = {"metadata": {"labels": {f"label-{n}": "a" for n in range(labels)}},
                "spec": {"containers": [{"name": f"c{n}"} for n in range(containers)]}}
    return json.dumps({"kind": "Deployment", "metadata": {"name": name},
                       "spec": {"replicas": 10_000, "template": template}})


def cap():
    """ASan reserves terabytes of address space, so it caps the memory itself."""
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY_MIB * MIB, MOST_MEMORY_MIB * MIB))


class Limits(CaptureTest):
    def answer(self, path, text, *command):
        self.start_afresh()
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "0"')
        file = self.write(path, text)
        options = f"{os.environ.get('ASAN_OPTIONS', '')}:hard_rss_limit_mb={MOST_MEMORY_MIB}"
        result = subprocess.run(
            [os.environ["COREWARD"], "--root", self.root, *(word.format(file) for word in command)], preexec_fn=cap,
            env=os.environ | {"ASAN_OPTIONS": options}, capture_output=True, text=True, timeout=500, check=False)
        return result.returncode, result.stderr

    def test_past_a_limit(self):
        plan, simulate, openshift = ["plan"], ["simulate", "{}"], ["render", "openshift", "{}"]
        for path, text, command, limit in (
                (TOML, "#" * MIB, plan, "1MiB"),
                (TOML, "a = " + "[" * 100 + "]" * 100, plan, "64 levels"),
                (TOML, "a = " + "[" * 100_000, plan, "nested value depth"),
                (TOML, "a." * 100_000 + "b = 1", plan, "64 levels"),
                (TOML, "a = [" + "1," * 500_000 + "]", plan, "100000 values"),
                (KUBELET, HEADER + "#" * MIB, plan, "1MiB"),
                (KUBELET, HEADER + "a: " + "[" * 500_000, plan, "64 levels"),
                (KUBELET, HEADER + ALIASES, plan, "100000 values"),
                ("/etc/default/kubelet", "A=" + "x" * MIB, plan, "1MiB"),
                ("/etc/kubernetes/openshift-workload-pinning", ALIASES, plan, "100000 values"),
                ("/pods.yaml", "#" * 32 * MIB, simulate, "32MiB"),
                ("/pods.yaml", "[" * MIB, simulate, "64 levels"),
                ("/pods.yaml", ALIASES, simulate, "2000000 values"),
                ("/pods.json", "[" + "1," * 15_000_000 + "1]", simulate, "100000 values"),
                ("/pods.json", "[" + ("[" + "1," * 128 + "1],") * 100_000 + "1]", simulate, "2000000 values"),
                ("/pods.yaml", ("- [" + "&a b, " * 9 + "]\n") * 90_000, simulate, "100000 anchors"),
                ("/pods.yaml", "- a\n" * 2_000_000, simulate, "100000 values"),
                ("/pods.yaml", "a\n---\n" * 2_000_000, simulate, "100000 values"),
                ("/pods.yaml", "[" + "a," * 15_000_000 + "a]", simulate, "400000 punctuation"),
                ("/pods.yaml", "{" + "a: {b: c}, " * 2_500_000 + "}", simulate, "400000 punctuation"),
                ("/pods.yaml", "[" + ("[" + "a," * 999 + "a],") * 14_000 + "]", simulate, "400000 punctuation"),
                ("/pods.yaml", "[" + "a #\n" * 7_000_000 + "]", simulate, "400000 punctuation"),
                ("/pods.json", deployment(containers=100), simulate, "100000 containers"),
                ("/pods.json", deployment(name="a" * MIB), simulate, "253 characters"),
                ("/cluster.yaml", ALIASES, openshift, "100000 values")):
            with self.subTest(path=path, limit=limit):
                status, said = self.answer(path, text, *command)
                self.assertEqual(status, 2, said)
                self.assertIn(limit, said)
                self.assertIn(path, said)

    def test_near_a_limit(self):
        for path, text, command in ((TOML, "#" * (MIB - 1), ["plan"]),
                                    (KUBELET, HEADER + "a: " + "[" * 60 + "]" * 60, ["plan"]),
                                    ("/pods.json", deployment(labels=1000), ["simulate", "{}"]),
                                    ("/pods.yaml", "# a\n" * MIB + "kind: ConfigMap\ndata:\n  a: |\n    "
                                     + json.dumps([{"title": "A panel", "id": 12345}] * 30_000), ["simulate", "{}"])):
            with self.subTest(path):
                self.assertEqual(self.answer(path, text, *command)[0], 0)

    def test_the_pods_of_a_large_cluster_are_read(self):
        """Each has as many values as one from `kubectl get`."""
        env = [{"name": "VARIABLE", "value": "text"}] * 95
        pods = [{"kind": "Pod", "metadata": {"name": f"p{n}"}, "spec": {"containers": [{"name": "c", "env": env}]}}
                for n in range(4000)]
        head = "- kind: Pod\n  metadata:\n    name: p{}\n  spec:\n    containers:\n    - name: c\n      env:\n"
        items = "".join(head.format(n) + "      - name: VARIABLE\n        value: text\n" * 95 for n in range(4000))
        for text in (json.dumps({"kind": "List", "items": pods}), "kind: List\nitems:\n" + items):
            status, said = self.answer("/pods", text, "simulate", "{}")
            self.assertEqual(status, 0, said)
            self.assertIn("of these 4000 pods", said)

    def test_a_state_file_of_any_depth_stops_no_command(self):
        for path in ("/run/coreward/record.json", "/run/coreward/baseline.json", "/run/coreward/placement.json",
                     "/var/lib/kubelet/cpu_manager_state"):
            with self.subTest(path):
                self.assertIn(self.answer(path, '{"version": 1, "entries": ' + "[" * 200_000 + "]" * 200_000 + "}",
                                          "doctor")[0], (0, 1))

    def test_a_state_file_of_any_width_stops_no_command(self):
        for path, objects in (("/run/coreward/record.json", 10_000_000), ("/run/coreward/placement.json", 900_000),
                              (DEVICES, 1_000_000)):
            with self.subTest(path):
                self.assertIn(self.answer(path, '{"version": 1, "entries": [' + "{}," * objects + "{}]}", "doctor")[0],
                              (0, 1))
