"""Usage: tidy.py BUILD-FOLDER FILE...

Runs clang-tidy on the files in parallel. It is slow, so a file is skipped if all that decides its result passed before.
A file is checked in the translation unit that the build puts it in, which in a unity build holds its whole folder.
"""
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Before version 21 every check also walks the libraries' headers, which takes most of the time.
TIDY = ["clang-tidy-22", "--quiet", "--warnings-as-errors=*"]


def included_files(entry: dict[str, str]) -> list[Path]:
    """The source and every header that it reads, as the preprocessor finds them."""
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output:output + 2]
    command.remove("-c")
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], stdout=subprocess.PIPE, text=True, check=True)
    return [Path(entry["directory"], name) for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]


def fingerprint(entry: dict[str, str], version: str) -> str:
    """Whole files go in, not the preprocessor's output, which drops NOLINT comments and macro definitions."""
    settings = [file for folder in Path(entry["file"]).parents if (file := folder / ".clang-tidy").exists()]
    digest = hashlib.sha256(repr((version, TIDY, entry["command"])).encode())
    for file in (*settings, *included_files(entry)):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def sources_in(unit: Path) -> list[Path]:
    if unit.suffix != ".cxx":
        return [unit]
    return [Path(name).resolve() for name in re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE)]


def main(build: Path, sources: list[Path]) -> int:
    entries = {Path(entry["file"]).resolve(): entry
               for entry in json.loads((build / "compile_commands.json").read_text())}
    units = {source: unit for unit in entries for source in sources_in(unit)}
    version = subprocess.run([TIDY[0], "--version"], stdout=subprocess.PIPE, text=True, check=True).stdout
    stamps = build / "tidy-passed"
    stamps.mkdir(exist_ok=True)

    def passes(source: Path) -> bool:
        try:
            stamp = stamps / fingerprint(entries[source], version)
        except subprocess.CalledProcessError:
            return False
        if stamp.exists():
            return True
        result = subprocess.run([*TIDY, "-p", str(build), str(source)], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(f"{source}: failed\n{result.stdout}{result.stderr}", flush=True)
            return False
        print(f"{source}: ok", flush=True)
        stamp.touch()
        return True

    if strays := [str(source) for source in sources if source.resolve() not in units]:
        print("no CMake target builds", *strays)
        return 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, sorted({units[source.resolve()] for source in sources})))
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
