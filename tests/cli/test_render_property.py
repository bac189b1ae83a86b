"""On any node, `render kubelet` refuses, or prints what the kubelet accepts and what leaves pods a CPU."""
import json
import random
import re

from capture import CPU, TOML, CaptureTest

SEED, NODES = 2026, 70
MIB = 2**20


def cpu_list(cpus):
    return ",".join(map(str, sorted(cpus)))


def cpus_in(text):
    ranges = [part.split("-") for part in text.split(",") if part]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def bytes_in(quantity):
    number, unit = re.fullmatch(r"(\d+)(|Ki|Mi|Gi)", quantity).groups()
    return int(number) * {"": 1, "Ki": 2**10, "Mi": MIB, "Gi": 2**30}[unit]


def parse_drop_in(text):
    """The few shapes of YAML that it is printed in."""
    fields, below = {}, None
    for line in (line for line in text.splitlines() if not line.startswith("#")):
        key, _, value = (part.strip(' "') for part in line.lstrip(" -").partition(":"))
        if line.startswith("- "):
            fields["reservedMemory"].append({"numaNode": int(value), "limits": (below := {})})
        elif line.startswith(" "):
            below.update({key: value} if value else {})
        elif line.endswith(":"):
            fields[key] = below = [] if key == "reservedMemory" else {}
        else:
            fields[key] = re.findall(r"[\w-]+", value) if value.startswith("[") else None if value == "null" else value
    return fields


def merged(main, drop_in):
    """As a JSON merge patch."""
    both = main | {key: main.get(key, {}) | value if isinstance(value, dict) else value
                   for key, value in drop_in.items()}
    return {key: value for key, value in both.items() if value is not None}


class AnyNode(CaptureTest):
    def make_node(self, chance):
        def sometimes(value, otherwise, odds=0.4):
            return value if chance.random() < odds else otherwise

        self.start_afresh()
        present = set(range(8))
        reserved = set(chance.sample(range(4), chance.randint(1, 3)))
        isolated = chance.choice([set(), set(), {6, 7}, present - reserved, set(range(2, 8))])
        online = present - sometimes({chance.randrange(1, 8)}, set())
        self.make_machine(isolated=cpu_list(isolated & online))
        self.write(f"{CPU}/online", cpu_list(online))
        self.write(f"{CPU}/present", "0-7")
        kubelet = {"kubeReserved": {"memory": "256Mi"}}
        if sometimes(True, False):
            kubelet |= {"cpuManagerPolicy": "static", "reservedSystemCPUs": cpu_list(reserved),
                        "cpuManagerPolicyOptions": sometimes({"full-pcpus-only": "true"}, {})}
        else:
            kubelet |= chance.choice([{}, {"cgroupsPerQOS": False, "enforceNodeAllocatable": []},
                                      {"kubeReservedCgroup": "/kube", "enforceNodeAllocatable": ["kube-reserved"]}])
        kubelet |= sometimes({"memoryManagerPolicy": "Static",
                              "reservedMemory": [{"numaNode": 0, "limits": {"memory": "200Mi"}},
                                                 {"numaNode": 1, "limits": {"memory": "156Mi"}}]}, {})
        self.configure_kubelet(**kubelet)
        self.write(TOML, "\n".join([
            chance.choice([f'cpus.reserved = "{cpu_list(reserved)}"'] * 3 + ["cpus.reserved_count = 2", ""]),
            f"pods.placement = {sometimes('true', 'false', 0.6)}",
            sometimes(f'kube_reserved.memory = "{chance.choice([16, 1024])}Mi"', ""),
            sometimes('system_reserved.memory = "1Gi"', "")]))
        return kubelet, online

    def assert_the_kubelet_accepts(self, config, online):
        """Its own validation, in the words of its error messages."""
        enforced = set(config.get("enforceNodeAllocatable", ["pods"]))
        reserved = cpus_in(config.get("reservedSystemCPUs", ""))
        self.assertLess(reserved, online, "reserved CPUs must be online, and leave one")
        for name in ("kube", "system"):
            cgroup = config.get(f"{name}ReservedCgroup")
            self.assertFalse(reserved and cgroup, "can't use reservedSystemCPUs with a reserved cgroup")
            self.assertTrue(cgroup or f"{name}-reserved" not in enforced, "the cgroup must be specified")
        self.assertTrue(config.get("cgroupsPerQOS", True) or not enforced, "not supported unless cgroupsPerQOS is on")
        if config["cpuManagerPolicy"] == "static":
            self.assertTrue(reserved, "the static policy requires reserved CPUs")
        else:
            self.assertFalse(config.get("cpuManagerPolicyOptions"), "none policy: received unsupported options")
        if config.get("memoryManagerPolicy") == "Static":
            amounts = [config.get(field, {}).get("memory", "0") for field in ("kubeReserved", "systemReserved")]
            on_nodes = [bytes_in(node["limits"]["memory"]) for node in config["reservedMemory"]]
            self.assertEqual(sum(on_nodes), sum(map(bytes_in, amounts)) + 100 * MIB)
            self.assertNotIn(0, on_nodes, "reserved memory may not be zero")

    def test_it_refuses_or_the_kubelet_accepts(self):
        chance, printed = random.Random(SEED), 0
        for _ in range(NODES):
            kubelet, online = self.make_node(chance)
            result = self.coreward("render", "kubelet", expect=None)
            with self.subTest(kubelet=json.dumps(kubelet), toml=(self.root / TOML[1:]).read_text(), online=online):
                if result.returncode != 0:
                    self.assertEqual((result.returncode, result.stdout), (2, ""), result.stderr)
                    continue
                printed += 1
                self.assert_the_kubelet_accepts(merged(kubelet, parse_drop_in(result.stdout)), online)
        self.assertGreater(printed, NODES // 2)
