"""Configures and runs the program under test."""
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .cgroups import DRIVER, Cgroup
from .commands import run, write_file

CONFIG = Path("/etc/coreward/coreward.toml")
MIGRATION_CONFIG = Path("/etc/coreward/conf.d/90-placement.toml")
STATE = Path("/run/coreward")
LASTING_STATE = Path("/var/lib/coreward")
DROP_INS = Path("/run/systemd/system.control")

Json = dict[str, Any]


def configure(reserved: str | None = "0-1", mode: str | None = None, **tables: Mapping[str, object]) -> None:
    """Writes the TOML file, with this guest's driver. Each further keyword is a table."""
    tables["cgroups"] = {"driver": DRIVER, **tables.get("cgroups", {})}
    if reserved is not None:
        tables["cpus"] = {"reserved": reserved}
    lines = [f'mode = "{mode}"'] if mode else []
    for table, values in tables.items():
        lines += [f"[{table}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    write_file(CONFIG, "\n".join(lines) + "\n")


def report(*arguments: str, expect: int | None = 0) -> Json:
    result: Json = json.loads(run("coreward", *arguments, "-o", "json", expect=expect, timeout=400).stdout)
    return result


def apply(*options: str, expect: int = 0) -> Json:
    return report("apply", *options, expect=expect)


def status(expect: int = 0) -> Json:
    return report("status", expect=expect)


def revert() -> Json:
    return report("revert")


def planned_files() -> dict[Cgroup, dict[str, str]]:
    return {Cgroup(entry["path"]): entry["files"] for entry in report("plan")["cgroups"]}


def outcomes(applied: Json) -> dict[tuple[Cgroup, str], str]:
    """What `apply` or `revert` says that it did to each file."""
    return {(Cgroup(change["cgroup"]), change["file"]): change["outcome"] for change in applied["changes"]}


def files_in_state(checked: Json, state: str) -> dict[tuple[Cgroup, str], tuple[str, str]]:
    """The wanted and actual value of each file that `status` shows in this state."""
    return {(Cgroup(entry["path"]), name): (file["wanted"], file["actual"])
            for entry in checked["cgroups"] for name, file in entry["files"].items() if file["state"] == state}
