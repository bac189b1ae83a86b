"""`init --from` reads other tools' files as those tools do, and in whatever wraps them."""
import json
import tomllib

from capture import CaptureTest


def profile(annotations=None, cpu=None, **spec):
    return {"apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile",
            "metadata": {"name": "a", "annotations": annotations or {}},
            "spec": {"cpu": {"reserved": "0-1", "isolated": "4-7"} | (cpu or {}), **spec}}


def for_kubelet(**settings):
    return {"kubeletconfig.experimental": json.dumps(settings)}


def config_map(text):
    return {"kind": "ConfigMap", "data": {"tuning": text}}


class ConvertingTest(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()

    def file_of(self, content, name="from"):
        return str(self.write(name, content if isinstance(content, str) else json.dumps(content)))

    def convert(self, content, name="from"):
        """Returns the settings by their dotted keys."""
        result = self.report("init", "--from", self.file_of(content, name))
        self.toml = result["content"]
        self.said = "\n".join(warning["message"] for warning in result["warnings"])
        return {f"{table}.{key}": value for table, values in tomllib.loads(self.toml).items()
                for key, value in values.items()}

    def refusal(self, content):
        return self.coreward("init", "--from", self.file_of(content), expect=2).stderr


class Wrappers(ConvertingTest):
    def test_a_profile_converts_alike_in_each(self):
        plain = profile()
        applied = profile({"kubectl.kubernetes.io/last-applied-configuration": json.dumps(plain)})
        templates = {"object-templates": [{"complianceType": "musthave", "objectDefinition": plain}]}
        policy = {"kind": "Policy", "spec": {"policy-templates": [{"objectDefinition": {"spec": templates}}]}}
        patch = {"kind": "PolicyGenTemplate",
                 "spec": {"sourceFiles": [{"fileName": "PerformanceProfile.yaml", "spec": plain["spec"]}]}}
        expected = self.convert(plain)
        self.assertEqual(expected["cpus.reserved"], "0-1")
        for wrapped in (config_map(json.dumps(plain)), {"kind": "List", "items": [applied]}, policy, [plain],
                        {"kind": "Template", "objects": [plain]}, "Warning: v1 is deprecated\n" + json.dumps(plain),
                        patch):
            with self.subTest(wrapped):
                self.assertEqual(self.convert(wrapped), expected)
        self.assertIn("the profile that this patches", self.said)
        self.assertIn("2 objects", self.refusal({"kind": "List", "items": [plain, config_map(json.dumps(plain))]}))

    def test_a_profile_of_tuned_converts_alike_in_each(self):
        text = "[main]\nsummary=of this kind: a\n[variables]\nisolated_cores=4-7\n"
        tuned = {"apiVersion": "tuned.openshift.io/v1", "kind": "Tuned", "spec": {"profile": [{"data": text}]}}
        for wrapped in (text, tuned, config_map(text), config_map(json.dumps(tuned))):
            with self.subTest(wrapped):
                self.assertEqual(self.convert(wrapped)["cpus.reserved"], "0-3")
        self.assertEqual(self.convert([tuned, profile()])["cpus.reserved"], "0-1")
        self.assertIn("the PerformanceProfile goes before it", self.said)
        self.assertIn("2 profiles of TuneD", self.refusal([tuned, tuned]))

    def test_a_repeated_key_is_refused_at_any_depth(self):
        text = "kind: PerformanceProfile\nspec:\n  cpu:\n    reserved: 0-1\n"
        self.assertRegex(self.refusal(text + "    reserved: 0-3"), 'from:5: "reserved": .* line 4')
        self.assertRegex(self.refusal(config_map(text + text)), "from:1: tuning:5: kind: .*---")
        self.assertIn("repeats", self.refusal(profile({"kubeletconfig.experimental": '{"maxPods": 1, "maxPods": 2}'})))


class Profiles(ConvertingTest):
    def test_the_annotation_sets_the_options(self):
        strict = {"topologyPolicy": "single-numa-node"}
        for options, numa, expected in (
                ({"full-pcpus-only": "false"}, strict, []), ({"full-pcpus-only": "true"}, {}, ["full-pcpus-only"]),
                ({"prefer-align-cpus-by-uncorecache": "true"}, strict,
                 ["full-pcpus-only", "prefer-align-cpus-by-uncorecache"]), ({}, {}, None)):
            with self.subTest(options):
                settings = self.convert(profile(for_kubelet(cpuManagerPolicyOptions=options), numa=numa))
                self.assertEqual(settings.get("pods.options"), expected)
        self.configure_kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1")
        self.assertNotIn("pods.options", self.convert(profile(numa=strict)))
        self.assertIn("cpuManagerPolicyOptions: full-pcpus-only", self.said)

    def test_the_annotation_sets_the_reserved_memory_and_the_rest_is_listed(self):
        settings = self.convert(profile(for_kubelet(systemReserved={"memory": "3Gi", "cpu": "1"}, maxPods=150,
                                                    topologyManagerScope="pod", reservedSystemCPUs="0-3")))
        self.assertEqual([settings[key] for key in ("cpus.reserved", "system_reserved.memory", "kube_reserved.memory")],
                         ["0-1", "3Gi", "2750Mi"])
        self.assertRegex(self.said, "maxPods: give.*\n.*topologyManagerScope: give.*\n.*reservedSystemCPUs: OpenShift")
        self.configure_kubelet(systemReserved={"memory": "1Gi"})
        self.convert(profile(for_kubelet(systemReserved={"memory": "3Gi"})))
        self.assertIn("systemReserved.memory: the kubelet reserves memory already", self.said)
        self.assertIn("kubeReserved.memory", self.refusal(profile(for_kubelet(kubeReserved={"memory": "3GB"}))))

    def test_shared_cpus_are_reserved_where_the_hint_turns_them_on(self):
        for hint, reserved in ((True, "0-3"), (False, "0-1")):
            settings = self.convert(profile(cpu={"shared": "2-3"}, workloadHints={"mixedCpus": hint}))
            self.assertEqual(settings["cpus.reserved"], reserved)
        self.assertIn("CPU 1 is both reserved and offlined", self.refusal(profile(cpu={"offlined": "1-2"})))

    def test_isolcpus_among_the_kernel_arguments_isolates(self):
        self.assertNotIn("isolated.exclusive", self.convert(profile(additionalKernelArgs=["isolcpus=managed_irq,6-7"])))
        self.assertTrue(self.convert(profile(additionalKernelArgs=["isolcpus=domain,6-7"]))["isolated.exclusive"])
        self.assertIn("render kernel-args 6-7 ", self.toml)

    def test_nothing_is_placed_beside_a_dra_driver(self):
        self.assertNotIn("pods.placement",
                         self.convert(profile({"performance.openshift.io/dra-resource-management": "true"})))


class Tuned(ConvertingTest):
    def test_its_syntax_and_functions(self):
        self.write("/etc/tuned/site.conf", "isolated_cores=6-7")
        for text, reserved in (
                ("host=0-1\nisolated_cores=${f:cpulist_invert:${host}}", "0-1"),
                ("a=2-3\nb=${a},6\nisolated_cores=${b},7", "0-1,4-5"), ("isolated_cores=2-3,\n  6-7", "0-1,4-5"),
                ("isolated_cores=${f:cpulist_online:4-63}", "0-3"), ("isolated_cores=${f:hex2cpulist:f0}", "0-3"),
                ("isolated_cores=${f:cpulist_pack:2,3:6-7}", "0-1,4-5"), ("isolated_cores=2-3,0X0,c0,,4-5", "0-1"),
                ("isolated_cores=${f:calc_isolated_cores:2}", "0-1,4-5"),
                ("isolated_cores=${f:calc_isolated_cores:1}\nisolated_cores=4-7", "0-3"),
                ("a=${f:exec:mktemp}\nisolated_cores=2-7\nno_balance_cores=${no_balance_cores}", "0-1"),
                ("[variables]\nisolated_cores=2-7\n[scheduler]\nisolated_cores=${isolated_cores}", "0-1"),
                ("[variables]\nisolated_cores=2-7\n[irqbalance]\nisolated_cores=7", "0-1"),
                ("[scheduler]\nisolated_cores=4-7", "0-3"),
                ("[variables]\ninclude=/etc/tuned/absent.conf\nisolated_cores=4-7", "0-3"),
                ("[variables]\nisolated_cores=2-7\ninclude=/etc/tuned/site.conf", "0-5")):
            with self.subTest(text):
                self.assertEqual(self.convert(text)["cpus.reserved"], reserved)
                self.assertNotIn("isolated.exclusive", self.toml)

    def test_what_cannot_be_worked_out_is_refused(self):
        doubling = "a0=1,\n" + "".join(f"a{n}=${{a{n - 1}}}${{a{n - 1}}}\n" for n in range(1, 60))
        for text, cause in (("isolated_cores=${later}\nlater=2-7", 'from:1: .*variable "later"'),
                            ("isolated_cores=${f:cpulist_invert:0", "closing brace"),
                            ("isolated_cores=2-7#ours", "from:1: .*only after a space"),
                            ("a=1\n  isolated_cores=2-7", "from:1: a: .*remove the indent"),
                            ("isolated_cores=2-7\n  a = 1", "from:1: .*remove the indent"),
                            ("isolated_cores=2\u20137", "en dash"), (doubling + "isolated_cores=${a59}", "1MiB"),
                            ("[variables]\nisolated_cores=7\ninclude=/absent", "from:3: include: .*/absent")):
            with self.subTest(text):
                self.assertRegex(self.refusal(text), cause)

    def test_the_realtime_profiles_isolate_all_their_cpus(self):
        for name, more in (("realtime-variables.conf", ""), ("from", "isolate_managed_irq=Y"),
                           ("from", "[main]\ninclude=realtime")):
            self.assertTrue(self.convert(f"isolated_cores=4-7\n{more}", name)["isolated.exclusive"])
            self.assertIn("render kernel-args 4-7 ", self.toml)
