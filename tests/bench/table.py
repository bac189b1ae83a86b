"""Usage: table.py BUILD-FOLDER [host|guest]

Prints each figure beside a peer's from the same run, as a Markdown table.
"""
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import trees

TOP = Path(__file__).resolve().parents[2]
LARGEST_CAPTURE = TOP.parent / "shared/topologies/power7-256cpu-smt4.tar.gz"


class Row(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    unit: str

    def __str__(self) -> str:
        def shown(value: float) -> str:
            if self.unit != "s":
                return f"{value:,.{0 if value >= 100 or value == int(value) else 1}f} {self.unit}".strip()
            scale, unit = (1, "s") if value >= 1 or not value else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
            return f"{value * scale:.3g} {unit}"

        ratio = f"{float(f'{self.ours / self.theirs:.2g}'):f}".rstrip("0").rstrip(".") if self.theirs else "-"
        return f"| {self.work} | {shown(self.ours)} | {self.peer} | {shown(self.theirs)} | {ratio} |"


def output(*command: str | Path, text: str | None = None, check: bool = True) -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=check).stdout


def medians(*arguments: str, runs: int) -> list[float]:
    with tempfile.NamedTemporaryFile() as report:
        output("hyperfine", "--shell=none", "--style=none", "--warmup=1", f"--runs={runs}",
               f"--export-json={report.name}", *arguments)
        return [result["median"] for result in json.loads(Path(report.name).read_text())["results"]]


def topology_rows(program: Path) -> Iterator[Row]:
    for cpus, runs in ((256, 50), (1024, 10), (8192, 3)):
        with tempfile.TemporaryDirectory() as root:
            if cpus > 256:
                trees.make_machine(Path(root), cpus)
            elif LARGEST_CAPTURE.exists():
                with tarfile.open(LARGEST_CAPTURE) as archive:
                    archive.extractall(root)
                # The capture is older than these files, and lscpu insists on them.
                for name in ("possible", "present", "online"):
                    Path(root, trees.CPU, name).write_text("0-255\n")
            else:
                print("skipped: the real capture needs ../shared", file=sys.stderr)
                continue
            ours, theirs = medians(f"{program} --root {root} topology", f"lscpu -p --sysroot {root}", runs=runs)
            yield Row(f"`topology`, {cpus:,} CPUs ({'generated' if cpus > 256 else 'a real POWER7'})",
                      "`lscpu -p`", ours, theirs, "s")


def doctor_rows(program: Path) -> Iterator[Row]:
    for pods in (250, 2500):
        with tempfile.TemporaryDirectory() as root:
            trees.make_busy_node(Path(root), pods, threads_each=80)
            assert f"{pods - 1} other processes may run" in output(program, "--root", root, "doctor", check=False)
            ours, theirs = medians("--ignore-failure", f"{program} --root {root} doctor", f"grep -rc x {root}/proc",
                                   runs=3)
            yield Row(f"`doctor`, {80 * pods:,} threads in {pods:,} pods", "`grep -r` of the same /proc",
                      ours, theirs, "s")


def quiet_rows(program: Path) -> Iterator[Row]:
    """`plan` reads every mask before it plans, so the same tree without interrupts shows what they add."""
    seconds = {}
    for count in (0, 2000, 20_000):
        with tempfile.TemporaryDirectory() as root:
            trees.make_quiet_node(Path(root), count)
            planned = json.loads(output(program, "--root", root, "plan", "-o", "json"))
            assert count == len(planned["quiet"]["interrupts"])
            seconds[count], theirs = medians("--ignore-failure", f"{program} --root {root} plan",
                                             f"grep -rc x {root}/proc", runs=10)
            if count:
                yield Row(f"`plan`, what {count:,} interrupts add", "`grep -r` of the same /proc",
                          seconds[count] - seconds[0], theirs, "s")


def core_rows(benchmark: Path) -> Iterator[Row]:
    report = subprocess.run([benchmark, "--benchmark_format=json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                            check=True).stdout
    for result in json.loads(report)["benchmarks"]:
        name, size = result["name"].split("/")[:2]
        deadline = "the runtime's deadline"
        if name == "decision":
            yield Row(f"one decision, {int(size):,} CPUs", deadline, result["cpu_time"] / 1e6, 2, "s")
            continue
        if name == "quiet":
            yield Row(f"planning a change of owners, {int(size):,} interrupts", "the target of 10 µs an interrupt",
                      result["cpu_time"] / 1e6, int(size) * 1e-5, "s")
            continue
        if name == "blocked":
            yield Row("a reply's p99 while systemd hangs and the lock is held, 250 containers", deadline,
                      result["p99_seconds"], 2, "s")
            continue
        yield Row(f"the dearest NRI event, {int(size):,} containers", deadline, result["dearest_seconds"], 2, "s")
        if size == "250":
            yield Row("NRI handler's p99, 250 containers", deadline, result["p99_seconds"], 2, "s")
            real = result["updates_per_event"] - result["needless_updates"] / (5 * result["iterations"])
            yield Row("updates an event, 250 containers", "those that change something",
                      result["updates_per_event"], real, "")


def random_mix(chance: random.Random, allocatable: int) -> list[dict[str, Any]]:
    """Guaranteed pods, half of them with init containers, that fill the scheduler's count exactly."""
    def containers(prefix: str, sizes: list[int]) -> list[dict[str, Any]]:
        return [{"name": f"{prefix}{i}", "resources": {"limits": {"cpu": size, "memory": "1Mi"}}}
                for i, size in enumerate(sizes)]

    pods: list[dict[str, Any]] = []
    while allocatable:
        inits = [chance.randint(1, 4) for _ in range(chance.choice((0, 0, 1, 2)))]
        apps = [chance.randint(1, 4) for _ in range(chance.choice((1, 1, 2)))]
        if (request := max([*inits, sum(apps)])) <= allocatable:
            allocatable -= request
            pods.append({"kind": "Pod", "metadata": {"name": f"p{len(pods)}"},
                         "spec": {"initContainers": containers("i", inits), "containers": containers("a", apps)}})
    return pods


def leak_rows(program: Path) -> Iterator[Row]:
    chance = random.Random(8)
    surplus, refused = [0, 0], [0, 0]
    with tempfile.TemporaryDirectory() as root:
        trees.make_machine(Path(root), 32)
        for _ in range(1000):
            mix = json.dumps(random_mix(chance, allocatable=30))
            for side, placer in enumerate(("coreward", "kubelet")):
                report = output(program, "--root", root, "simulate", "--as", placer, "-o", "json", "-", text=mix,
                                check=False)
                for pod in json.loads(report)["pods"]:
                    refused[side] += pod["error"] is not None
                    surplus[side] += max(0, trees.count(pod["holds"]) - pod["request_milli"] // 1000)
    peer = "`simulate --as kubelet`"
    yield Row("CPUs held beyond the scheduler's count, 1,000 mixes", peer, surplus[0], surplus[1], "")
    yield Row("pods refused that the scheduler admitted", peer, refused[0], refused[1], "")


def guest_rows(program: Path) -> Iterator[Row]:
    packages = program.parent / "bench-packages"
    output(TOP / "tests/vm/package/make-fixture", packages)
    with_package = ["--kubelet", "--isolated", "none", "--in", str(packages / "first.deb")]
    small_node = ["--kubelet", "--cpus", "1x2x1", "--memory", "4096", "--slow-disk", "--isolated", "none"]
    for options, script in ((["--driver", "systemd"], "bench_apply.py && python3 bench_placement.py"),
                            (["--cgroup", "v1", "--driver", "cgroupfs"], "bench_apply.py"),
                            (["--driver", "systemd"], "bench_service.py"),
                            (["--kubelet", "--isolated", "none"], "bench_kubelet.py"),
                            (["--kubelet", "--nics", "--watchdog", "--isolated", "none"], "bench_quiet_idle.py"),
                            (["--system", "tuned", "--kubelet", "--nics", "--watchdog", "--steady",
                              "--isolated", "none"], "bench_quiet.py"),
                            (small_node, "bench_pressure.py"),
                            (["--system", "testing", *small_node], "bench_pressure.py"),
                            (with_package, "bench_absence.py"),
                            (["--system", "testing", "--runtime", "crun", *with_package], "bench_absence.py")):
        lines = output(TOP / "tests/vm/run", *options, "--program", program, "--timeout", "5400", "--script", "-",
                       text=f"python3 {script}", check=False)
        if not lines or not all(line.startswith('["guest') for line in lines.splitlines()):
            sys.exit(f"{script} failed:\n{lines}")
        yield from (Row(*json.loads(line)) for line in lines.splitlines())


def main(build: Path, where: str = "") -> None:
    program = build.resolve() / "coreward"
    parts = [] if where == "guest" else [topology_rows(program), doctor_rows(program), quiet_rows(program),
                                         core_rows(build / "tests/bench/placement_bench"), leak_rows(program)]
    parts += [] if where == "host" else [guest_rows(program)]
    print("| Work | coreward | Peer | Its figure | Ratio |\n|---|--:|---|--:|--:|")
    for part in parts:
        for row in part:
            print(row, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    # The trees stand for sysfs and procfs, which are in memory.
    tempfile.tempdir = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    main(Path(sys.argv[1]), *sys.argv[2:])
