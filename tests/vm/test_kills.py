"""A kill at any point of an apply is healed by the next."""
import random
import subprocess

from node import coreward, machine, processes
from node.case import NodeTest
from node.cgroups import CPUS, KUBE_RESERVED, PIDS, PODS, SYSTEM_SLICE, UNSET, WEIGHT, weight_of
from node.commands import run

KILLS = 100
# Each way in which coreward changes something. A kill between two of these is like a kill at the second.
EFFECTS = ("write", "sendmsg", "rename", "mkdir")
# Reserved, shared, and how much CPU that leaves. On v1, growing alone leaves no trace of which children followed.
LAYOUTS = (("0-1", "2-5", 4000), ("2-3", "0-1,4-5", 4000), ("0-3", "4-5", 2000))


def configure(reserved, pids):
    coreward.configure(reserved=reserved, system_reserved={"pids": pids, "enforce": ["cpuset", "pids"]},
                       kube_reserved={"cgroup": KUBE_RESERVED.path})


def traced_apply(*options):
    return subprocess.run(["strace", "-qq", f"--trace={','.join(EFFECTS)}", *options, "coreward", "apply"],
                          capture_output=True, text=True, timeout=120, check=False)


class Kills(NodeTest):
    def test_each_is_healed_and_revert_still_knows_the_earlier_values(self):
        chance = random.Random(4)
        daemon = processes.start_service("daemon.service")
        configure("0-1", 900)
        calls = [line.partition("(")[0] for line in traced_apply().stderr.splitlines()]
        counts = {call: calls.count(call) for call in EFFECTS if call in calls}
        PODS.child("burstable").create()
        pod = processes.start_in(PODS.child("burstable").child("pod"))
        kills = 0
        for attempt in range(1, 10 * KILLS):
            reserved, shared, milli_cpus = LAYOUTS[attempt % len(LAYOUTS)]
            configure(reserved, 900 + attempt)
            call = chance.choices(list(counts), list(counts.values()))[0]
            point = f"{call}:signal=KILL:when={chance.randint(1, counts[call])}"
            outcome = traced_apply(f"--inject={point}")
            if outcome.returncode == 0:
                # This apply had fewer such calls, so aim lower from now on.
                counts[call] = max(1, outcome.stderr.count(f"{call}("))
                continue
            with self.subTest(point):
                self.assertEqual(outcome.returncode, -9, outcome.stderr)
                run("coreward", "apply")
                self.assert_files({SYSTEM_SLICE: {PIDS: str(900 + attempt)}, KUBE_RESERVED: {CPUS: reserved},
                                   PODS: {WEIGHT: weight_of(milli_cpus)}})
                self.assert_run_on(reserved, 1, daemon)
                self.assert_run_on(shared, pod)
            kills += 1
            if kills == KILLS:
                break
        self.assertEqual(kills, KILLS)
        coreward.revert()
        self.assert_run_on(machine.ALL_CPUS, 1, daemon, pod)
        self.assertEqual(SYSTEM_SLICE.limit(PIDS), UNSET[PIDS])
