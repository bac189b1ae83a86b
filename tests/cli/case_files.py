"""Builds the node that a file in cases/ describes, and runs its checks. cases/README.md has the format."""
import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import Any

CASE_KEYS = {"about", "source", "machine", "files", "links", "read_only", "process", "check"}
CHECK_KEYS = {"command", "files", "on_snapshot", "exit", "has", "lacks", "json", "finding", "no_finding", "keeps"}


def need(holds: object, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)


def inside(root: Path, path: str) -> Path:
    need((root / path).resolve().is_relative_to(root), f"{path} leads out of the root")
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    return root / path


def put(root: Path, files: dict[str, Any], folder: str = ".") -> None:
    for name, content in files.items():
        file = inside(root, f"{folder}/{name}")
        if isinstance(content, dict):
            file.mkdir(exist_ok=True)
            put(root, content, f"{folder}/{name}")
        else:
            file.write_text(content if content.endswith(("\n", "\0")) else content + "\n")


def machine(root: Path, cores: int = 4, threads: int = 2, isolated: str = "", memory_kib: int = 16384000) -> None:
    """One socket and one NUMA node; the threads of core n are n, n + cores, ..."""
    every = f"0-{cores * threads - 1}"
    put(root, {"online": every, "possible": every, "present": every, "isolated": isolated}, "sys/devices/system/cpu")
    for cpu in range(cores * threads):
        core = ",".join(map(str, range(cpu % cores, cores * threads, cores)))
        put(root, {"core_id": str(cpu % cores), "thread_siblings_list": core, "physical_package_id": "0",
                   "core_siblings_list": every}, f"sys/devices/system/cpu/cpu{cpu}/topology")
    put(root, {"online": "0", "has_memory": "0", "has_cpu": "0", "node0/cpulist": every,
               "node0/meminfo": f"Node 0 MemTotal:       {memory_kib} kB"}, "sys/devices/system/node")
    put(root, {"meminfo": f"MemTotal:       {memory_kib} kB", "sys/kernel/pid_max": "4194304",
               "sys/kernel/threads-max": "127000"}, "proc")


def process(root: Path, pid: int, command: list[str], cgroup: str, name: str = "", cwd: str = "/",
            environment: tuple[str, ...] = ("PATH=/usr/sbin:/usr/bin",), cpus: str = "") -> None:
    """One of root's, in the host's PID namespace, on cgroup v2."""
    name, parent = name or Path(command[0]).name[:15], int(pid > 1)
    cpus = cpus or (root / "sys/devices/system/cpu/online").read_text().strip()
    stat = f"{pid} ({name}) S {parent} {pid} {pid} 0 -1 4194560 0 0 0 0 90 40 0 0 20 0 1 0 {pid}" + " 0" * 30
    status = {"Name": name, "State": "S (sleeping)", "Tgid": pid, "Pid": pid, "PPid": parent, "Uid": "0\t0\t0\t0",
              "Gid": "0\t0\t0\t0", "NSpid": pid, "Threads": 1, "Cpus_allowed_list": cpus}
    put(root, {"comm": name, "stat": stat, "status": "".join(f"{key}:\t{value}\n" for key, value in status.items()),
               "cmdline": "\0".join(command) + "\0", "environ": "\0".join(environment) + "\0",
               "cgroup": f"0::{cgroup}"}, f"proc/{pid}")
    for link, target in (("cwd", cwd), ("root", "/"), ("exe", command[0].split()[0])):
        (root / f"proc/{pid}/{link}").symlink_to(target)


def at(value: Any, path: str) -> Any:
    """A step is a key, which may have dots; in a list it is an index, or KEY=VALUE for the first such item."""
    if path and isinstance(value, list):
        step, _, rest = path.partition(".")
        key, _, wanted = step.partition("=")
        items = [item for item in value if item.get(key) == wanted] if wanted else value[int(key):]
        return at(items[0], rest) if items else None
    if path and isinstance(value, dict):
        return next((at(value[key], path[len(key) + 1:]) for key in sorted(value, key=len, reverse=True)
                     if f"{path}.".startswith(f"{key}.")), None)
    return None if path else value


def verify(program: str, root: Path, check: dict[str, Any]) -> None:
    def each(key: str) -> list[str]:
        return [check[key]] if isinstance(check.get(key), str) else list(check.get(key, []))

    need(check.keys() <= CHECK_KEYS, f"unknown keys {check.keys() - CHECK_KEYS}")
    put(root, check.get("files", {}))
    if check.get("on_snapshot"):
        verify(program, root, {"command": ["snapshot", f"{root}.tgz"], "exit": 0})
        shutil.unpack_archive(f"{root}.tgz", root := root.with_name("snapshot"))
    kept = {path: (root / path).read_bytes() for path in each("keeps")}
    words = [word.replace("{root}", str(root)) for word in check["command"]]
    done = subprocess.run([program, "--root", root, *words], capture_output=True, errors="replace", timeout=120)
    output, ending = done.stdout + done.stderr, f"exit {done.returncode} {done.stderr.strip()[:200]}".strip()
    need(done.returncode >= 0, f"killed by signal {-done.returncode}")
    for pattern in each("has"):
        need(re.search(pattern, output, re.M), f"prints no /{pattern}/; {ending}")
    for pattern in each("lacks"):
        need(not (found := re.search(pattern, output, re.M)), f"prints {found and found[0]!r}")
    for path, content in kept.items():
        need((root / path).exists() and (root / path).read_bytes() == content, f"{path} is gone or changed")
    if check.keys() & {"json", "finding", "no_finding"}:
        need(done.stdout.startswith("{"), f"prints no JSON: {ending}")
        answer = json.loads(done.stdout)
        for path, want in check.get("json", {}).items():
            need(at(answer, path) == want, f"{path} is {at(answer, path)!r}, want {want!r}")
        for wanted, pattern in [(key == "finding", one) for key in ("finding", "no_finding") for one in each(key)]:
            hits = [f"{f['id']}: {f['message']}" for f in answer["findings"] if f["severity"] in ("warning", "error")
                    and re.search(pattern, "\n".join([f["id"], f["message"], *f["evidence"], f["fix"]]), re.M | re.S)]
            need(bool(hits) == wanted, f"finds {hits[0]}" if hits else f"finds no /{pattern}/")
    need(done.returncode == check.get("exit", done.returncode), f"want exit {check.get('exit')}; {ending}")


def run_case(program: str, file: Path, root: Path) -> None:
    case = tomllib.loads(file.read_text())
    need(case.keys() <= CASE_KEYS and case["about"] and case["check"], "unknown keys, or no about or check")
    root.mkdir()
    machine(root, **case["machine"])
    put(root, case.get("files", {}))
    for one in case.get("process", []):
        process(root, **one)
    for path in case.get("read_only", []):
        inside(root, path).chmod(0o444)
    for path, target in case.get("links", {}).items():
        inside(root, path).symlink_to(target)
    for number, check in enumerate(case["check"], 1):
        try:
            verify(program, root, check)
        except AssertionError as error:
            raise AssertionError(f"check {number} ({' '.join(check['command'])}): {error}") from None
