from collections import defaultdict

from capture import SHARED, TOML, CaptureTest, needs_shared

# lscpu restarts its numbers for each CPU model, so on these two it is wrong, and the counts come from the kernel.
LSCPU_IS_WRONG = {"arm64-gb10-hybrid": {"core": 20, "socket": 1}, "arm64-phone-no-numa": {"core": 8, "socket": 3}}


def groups(rows, key):
    members = defaultdict(set)
    for row in rows:
        if row.get(key) not in (None, ""):
            members[row[key]].add(int(row["cpu"]))
    return {frozenset(cpus) for cpus in members.values()}


def lscpu_rows(path):
    lines = path.read_text().splitlines()
    columns = [line for line in lines if line.startswith("#")][-1][2:].lower().split(",")
    return [dict(zip(columns, line.split(","))) for line in lines if not line.startswith("#")]


class Topology(CaptureTest):
    @needs_shared
    def test_every_real_machine_groups_as_lscpu_does(self):
        tables = sorted(SHARED.glob("topologies/*.csv"))
        self.assertTrue(tables)
        for table in tables:
            with self.subTest(table.stem):
                self.unpack(table.stem)
                ours, theirs = self.report("topology")["cpus"], lscpu_rows(table)
                self.assertEqual([(row["cpu"], row["node"]) for row in ours],
                                 [(int(row["cpu"]), int(row["node"]) if row["node"] else None) for row in theirs])
                for key in ("core", "socket", "l3"):
                    if count := LSCPU_IS_WRONG.get(table.stem, {}).get(key):
                        self.assertEqual(len(groups(ours, key)), count, key)
                    else:
                        self.assertEqual(groups(ours, key), groups(theirs, key), key)
                self.assertLessEqual(max(map(len, self.coreward("topology").stdout.splitlines())), 100)

    def test_the_map_marks_the_pools(self):
        self.make_machine(isolated="6-7")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertEqual(self.coreward("topology").stdout, """\
8 CPUs, 4 cores, 2 L3 caches, 2 NUMA nodes, 2 sockets, 15.6Gi of memory

socket 0
  node 0
    L3 [0R 1R] [2  3 ]
socket 1
  node 1
    L3 [4  5 ] [6I 7I]

R reserved  0-1
  shared    2-5
I isolated  6-7
""")

    def test_ignore_isolcpus_makes_isolated_cpus_ordinary(self):
        self.make_machine(isolated="6-7")
        self.write("/etc/kubernetes/ignore_isolcpus", "")
        topology = self.report("topology")
        self.assertEqual((topology["isolated"], topology["kernel_isolated"]), ("", "6-7"))
        self.assertEqual(topology["cpus"][7], {"cpu": 7, "core": 6, "socket": 1, "node": 1, "l3": 4})

    def test_a_bad_configuration_still_gets_its_map(self):
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "99"')
        result = self.coreward("topology")
        self.assertIn("[6  7 ]", result.stdout)
        self.assertIn("no CPU 99", result.stderr)

    def test_the_largest_machine(self):
        self.make_machine(sockets=16, cores=256)
        self.write(TOML, "cpus.reserved_count = 4")
        self.assertEqual(self.report("topology")["cpus"][-1],
                         {"cpu": 8191, "core": 8190, "socket": 15, "node": 15, "l3": 7680})
        self.assertEqual(self.report("plan")["pools"]["shared"], "4-8191")

    def test_a_root_with_no_sysfs_cannot_be_read(self):
        self.assertIn("sysfs", self.coreward("topology", expect=3).stderr)
