"""Usage: generate.py PROGRAM [--check]

Writes the completions, the man pages, the commented TOML, its JSON Schema and that of the chart's values from the
program's tables of commands and settings. In a file with marks, only the lines between them are written. --check
changes nothing, and names each file that is out of date.

The results are kept in git, so that a build for another architecture need not run the program.
"""
import json
import re
import subprocess
import sys
from pathlib import Path

import generate_commands as commands
import generate_settings as settings
import generate_values as values

HERE = Path(__file__).resolve().parent


def with_parts(name: str, parts: dict[str, list[str]]) -> str:
    """Replaces what stands between the lines "BEGIN generated PART" and "END generated PART"."""
    text = (HERE / name).read_text()
    for part, lines in parts.items():
        marks = re.search(rf"^( *).*BEGIN generated {part}\n((?s:.*?))^.*END generated {part}$", text, re.MULTILINE)
        if marks is None:
            sys.exit(f"{name} has no marks for its {part}")
        text = text[:marks.start(2)] + "".join(f"{marks[1]}{line}\n" for line in lines) + text[marks.end(2):]
    return text


def main(program: str, only_checks: bool) -> int:
    tables = json.loads(subprocess.run([program, "tables"], stdout=subprocess.PIPE, check=True).stdout)
    tree = commands.read_commands(tables["program"])
    keys = [settings.Setting(**row) for row in tables["settings"]]
    parts = {"completion.sh": commands.bash(tree), "completion.zsh": commands.zsh(tree),
             "completion.fish": commands.fish(tree), "man/coreward.8": commands.man_page(tree),
             "man/coreward.toml.5": settings.man_page(keys), "example.toml": settings.example(keys)}
    files = {name: with_parts(name, lines) for name, lines in parts.items()}
    files["coreward.schema.json"] = json.dumps(settings.schema(keys), indent=2) + "\n"
    files["helm/coreward/values.schema.json"] = json.dumps(values.schema(settings.schema(keys)), indent=2) + "\n"

    outdated = [name for name, text in files.items() if not (HERE / name).exists() or (HERE / name).read_text() != text]
    for name in outdated:
        if only_checks:
            print(f"packaging/{name} is out of date; run ./dev generate")
        else:
            (HERE / name).write_text(files[name])
    return 1 if only_checks and outdated else 0


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--check"]):
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], only_checks=len(sys.argv) == 3))
