"""The table of settings, as the man page, the commented TOML and a JSON Schema."""
import textwrap
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from generate_commands import Parts, roff

Json = dict[str, Any]

FORMS: dict[str, tuple[str, Json]] = {
    "boolean": ("true or false", {"type": "boolean"}),
    "count": ("a whole number from 1", {"type": "integer", "minimum": 1}),
    "cpus": ('CPUs, such as "0-1,32" or [0, 1, 32]',
             {"type": ["string", "array"], "items": {"type": ["integer", "string"]}}),
    "quantity": ('a quantity, such as 2, "500m" or "1Gi"', {"type": ["number", "string"], "minimum": 0}),
    "text": ("text", {"type": "string"}),
    "texts": ("a list", {"type": "array", "items": {"type": "string"}}),
}


@dataclass
class Setting:
    key: str
    form: str
    choices: list[str]
    default: str  # as `coreward config` shows it; empty if there is none, or it depends on the node
    example: str
    help: str

    @property
    def table(self) -> str:
        return self.key.rpartition(".")[0]

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def sentences(self) -> list[str]:
        lines = self.help.splitlines()
        if self.choices:
            listed = ", ".join(f'"{choice}"' for choice in self.choices)
            lines.append(f"It is {'a list of' if self.form == 'texts' else 'one of'} {listed}.")
        if self.default:
            lines.append(f"The default is {self.default}.")
        return lines


def man_page(settings: list[Setting]) -> Parts:
    return {"keys": [line for setting in settings
                     for line in (".TP", f".B {setting.key} \\fR({roff(FORMS[setting.form][0])})".replace('"', "\\(dq"),
                                  *map(roff, setting.sentences()))]}


def example(settings: list[Setting]) -> Parts:
    lines = []
    for table, group in groupby(settings, lambda setting: setting.table):
        lines += ["", f"#[{table}]"] if table else []
        for setting in group:
            lines += textwrap.wrap(" ".join(setting.sentences()), 120, initial_indent="# ", subsequent_indent="# ",
                                   break_on_hyphens=False)
            # It cannot stand beside cpus.reserved, so it is shown as prose is.
            lines.append(f"#{' ' if setting.key == 'cpus.reserved_count' else ''}{setting.name} = {setting.example}")
    return {"keys": lines}


def schema(settings: list[Setting]) -> Json:
    def closed_table() -> Json:
        return {"type": "object", "additionalProperties": False, "properties": {}}

    top = closed_table()
    for setting in settings:
        value = {"description": " ".join(setting.sentences())} | FORMS[setting.form][1]
        if setting.choices:
            choices: Json = {"enum": setting.choices}
            value |= {"items": choices} if setting.form == "texts" else choices
        table = top["properties"].setdefault(setting.table, closed_table()) if setting.table else top
        table["properties"][setting.name] = value
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "coreward.toml"} | top
