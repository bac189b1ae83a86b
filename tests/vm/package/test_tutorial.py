"""Runs the commands of docs/tutorial.md as they stand, and compares what they print."""
import re
import subprocess
import time
from pathlib import Path

from node import containerd, kubelet, pods, processes
from node.case import NodeAssertions
from node.commands import run, wait_for, write_file

# These show what takes a moment to come true, so a reader would run them again.
REPEATABLE = ("coreward status", "coreward explain", "coreward doctor", "coreward setup --undo", "systemctl show",
              "grep")


def steps_in(text):
    """Each command, with any here-document, and the output that follows it."""
    for block in re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            end = step.index("\nEOF\n") + 4 if "<<" in step.partition("\n")[0] else step.index("\n")
            yield step[:end], step[end + 1:]


def fits(output, shown):
    """In the tutorial, ... stands for any text. The width of a column depends on what else is in it."""
    def squeezed(text):
        return re.sub(" +", " ", text.strip())
    return re.fullmatch(".*".join(re.escape(part.strip()) for part in squeezed(shown).split("...")), squeezed(output),
                        re.DOTALL)


class Tutorial(NodeAssertions):
    def test_each_command_prints_what_the_page_shows_and_spares_pods_and_a_pinned_daemon(self):
        # A reader's shell is in user.slice, which coreward confines. This test runs in a slice of its own.
        run("systemctl", "set-property", "--runtime", "job.slice", "AllowedCPUs=0-1")
        kubelet.configure({})
        containerd.start()
        run("ctr", "--namespace", "k8s.io", "images", "tag", containerd.IMAGE, "docker.io/library/busybox:1.36")
        kubelet.restart()
        write_file(processes.UNIT_FOLDER / "ptp4l.service.d/cpus.conf", "[Service]\nCPUAffinity=7\n")
        daemon = processes.start_service("ptp4l.service")
        for name, cpu in (("large", "2500m"), ("small", "200m")):
            pods.add(name, cpu)
        running = {name: pods.pid_of(name) for name in ("large", "small")}

        steps = list(steps_in(Path("tutorial.md").read_text()))
        self.assertGreater(len(steps), 10)
        for command, shown in steps:
            deadline = time.monotonic() + (120 if command.startswith(REPEATABLE) else 0)
            while True:
                result = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                        text=True, timeout=300, check=False)
                is_right = result.returncode == 0 and fits(result.stdout, shown)
                if is_right or time.monotonic() > deadline:
                    break
                time.sleep(3)
            with self.subTest(command):
                self.assertTrue(is_right, f"status {result.returncode}, and it printed:\n{result.stdout}")
                self.assert_run_on("7", daemon)
                self.assertEqual({name: pods.variable(pid, "WHO") for name, pid in running.items()},
                                 {name: f"{name}/app" for name in running})
        kubelet.wait_until_started()
        # A kubelet that has just started is healthy before it has read its pods.
        wait_for("the kubelet's pods", lambda: {f"{name}-node" for name in running} <= kubelet.pod_reasons().keys())
        self.assertEqual([kubelet.pod_reasons()[f"{name}-node"] for name in running], [None, None])
        self.assertEqual({name: pods.pid_of(name) for name in running}, running)
