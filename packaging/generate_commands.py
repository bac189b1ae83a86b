"""The table of commands, as the three shells' completions and as the man page."""
import re
from dataclasses import dataclass
from shlex import quote
from typing import Any

Parts = dict[str, list[str]]


@dataclass
class Option:
    names: list[str]  # such as ["-o", "--output"]; none for an operand
    operand: str
    value: str  # "FILE", "DIR" or another word; empty for a flag
    choices: list[str]
    repeats: bool
    required: bool
    help: list[str]  # a summary, and then details


@dataclass
class Command:
    path: list[str]  # such as ["render", "kubelet"]
    help: list[str]
    own: list[Option]
    inherited: list[Option]
    below: list["Command"]

    @property
    def name(self) -> str:
        return " ".join(self.path)

    @property
    def operands(self) -> list[Option]:
        return [option for option in self.own if option.operand]

    @property
    def own_options(self) -> list[Option]:
        return [option for option in self.own if option.names]

    @property
    def options(self) -> list[Option]:
        return self.inherited + self.own_options

    @property
    def takes_files(self) -> bool:
        return any(operand.operand == "FILE" for operand in self.operands)

    def choices_of(self, option: Option) -> list[str]:
        """Only doctor prints for Prometheus, but the option may come before the command."""
        return [choice for choice in option.choices if choice != "prometheus" or self.name in ("", "doctor")]

    def with_all_below(self) -> list["Command"]:
        return [self] + [one for command in self.below for one in command.with_all_below()]


def read_option(row: dict[str, Any]) -> Option:
    value, _, choices = row["value"].partition(":")
    return Option(names=[f"-{name}" for name in row["short"]] + [f"--{name}" for name in row["long"]],
                  operand=row["operand"], value=value, choices=re.findall(r"[^{},]+", choices),
                  repeats=row["repeats"], required=row["required"], help=row["help"].splitlines())


def read_commands(row: dict[str, Any], above: Command | None = None) -> Command:
    inherited = above.options if above else []
    own = [option for option in map(read_option, row["options"])
           if all(option.names != other.names for other in inherited)]
    # The last paragraph of each footer is the program's own, about exit statuses.
    details = row["footer"].rpartition("\n\n")[0].splitlines()
    command = Command(above.path + [row["name"]] if above else [], [row["help"], *details], own, inherited, [])
    command.below = [read_commands(below, command) for below in row["commands"]]
    return command


def names_with_values(tree: Command) -> list[str]:
    return sorted({name for command in tree.with_all_below() for option in command.own if option.value
                   for name in option.names})


def bash(tree: Command) -> Parts:
    lines = [f"local with_values={quote(' '.join(names_with_values(tree)))}"]
    for command in tree.with_all_below():
        key = " ".join(["coreward", *command.path])
        words = [name for option in command.options for name in option.names] + [one.path[-1] for one in command.below]
        lines.append(f"offers[{quote(key)}]={quote(' '.join(words))}")
        if command.below:
            lines.append(f"has_commands[{quote(key)}]=yes")
        if command.takes_files:
            lines.append(f"takes_files[{quote(key)}]=yes")
    # An option's values are listed once, and again for a command that takes others.
    listed: dict[str, str] = {}
    for command in sorted(tree.with_all_below(), key=lambda one: not one.path):
        for option in command.options:
            values = {"FILE": "-f", "DIR": "-d"}.get(option.value, " ".join(command.choices_of(option)))
            for name in option.names:
                if listed.get(name, "") != values:
                    key = " ".join(["coreward", *command.path, name]) if name in listed else name
                    listed.setdefault(name, values)
                    lines.append(f"values[{quote(key)}]={quote(values)}")
    return {"tables": lines}


def zsh(tree: Command) -> Parts:
    def action(kind: str, choices: list[str]) -> str:
        return {"FILE": "_files", "DIR": "_path_files -/"}.get(kind, f"({' '.join(choices)})" if choices else " ")

    def specs(command: Command, option: Option) -> list[str]:
        start = f"({' '.join(option.names)})" if len(option.names) > 1 else "*" if option.repeats else ""
        end = f":{option.value.lower()}:{action(option.value, command.choices_of(option))}" if option.value else ""
        return [f"{start}{name}{'' if not option.value else '=' if name.startswith('--') else '+'}"
                f"[{option.help[0]}]{end}" for name in option.names]

    cases = []
    for command in tree.with_all_below():
        arguments = [spec for option in command.own_options for spec in specs(command, option)]
        for operand in command.operands:
            place = "*" if operand.repeats else f"{len(command.path) + 1}{'' if operand.required else ':'}"
            arguments.append(f"{place}:{operand.operand.lower()}:{action(operand.operand, [])}")
        # The inherited options whose values are the same in every command are listed only where they come from.
        arguments += [spec for option in command.inherited if "prometheus" in option.choices
                      for spec in specs(command, option)]
        arguments += [spec for option in command.inherited if option not in tree.own for spec in specs(command, option)]
        if not command.path:
            arguments = [spec for option in tree.own if "prometheus" in option.choices for spec in specs(tree, option)]
        cases += [f"{quote(command.name)})", "  specs=(", *(f"    {quote(spec)}" for spec in arguments), "  )"]
        if command.below:
            cases += ["  subcommands=(", *(f"    {quote(f'{one.path[-1]}:{one.help[0]}')}" for one in command.below),
                      "  )"]
        cases.append("  ;;")
    common = [spec for option in tree.own if "prometheus" not in option.choices for spec in specs(tree, option)]
    parents = [quote(command.name) for command in tree.with_all_below() if command.below]
    return {"tables": [f"local -a with_values=({' '.join(names_with_values(tree))})",
                       f"local -a with_commands=({' '.join(parents)})",
                       "local -a common_specs=(", *(f"  {quote(spec)}" for spec in common), ")"],
            "commands": cases}


def fish(tree: Command) -> Parts:
    def within(commands: list[Command]) -> str:
        return "__coreward_in " + " ".join(f'"{command.name}"' for command in commands)

    every = tree.with_all_below()
    lines = [f"complete -c coreward -n {quote('not ' + within([one for one in every if one.takes_files]))} -f"]
    for command in every:
        lines += [f"complete -c coreward -n {quote(within([command]))} -a {one.path[-1]} -d {quote(one.help[0])}"
                  for one in command.below]
        for option in command.own_options:
            names = " ".join(f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}" for name in option.names)
            takers: dict[str, list[Command]] = {}
            for taker in command.with_all_below():
                takers.setdefault(" ".join(taker.choices_of(option)), []).append(taker)
            for choices, group in takers.items():
                value = {"": "", "FILE": " -rF", "DIR": " -xa '(__fish_complete_directories)'"}.get(
                    option.value, f" -xa {quote(choices)}" if choices else " -x")
                condition = "" if len(group) == len(every) else f" -n {quote(within(group))}"
                lines.append(f"complete -c coreward{condition} {names}{value} -d {quote(option.help[0])}")
    return {"tables": [f"set -l with_values {' '.join(names_with_values(tree))}",
                       f"set -l with_commands {' '.join(quote(one.name) for one in every if one.below)}"],
            "completions": lines}


def roff(text: str) -> str:
    return ("\\&" if text.startswith((".", "'")) else "") + text.replace("\\", "\\e").replace("-", "\\-")


def sentences(lines: list[str]) -> list[str]:
    return [roff(line.removesuffix(".") + ".") for line in lines]


def man_page(tree: Command) -> Parts:
    def entries(options: list[Option]) -> list[str]:
        lines = []
        for option in options:
            value = " | ".join(option.choices) or option.value.lower()
            heading = ", ".join(option.names) or option.operand.lower()
            lines += [".TP", f".B {roff(heading)}" + (f" \\fI{roff(value)}\\fP" if value and option.names else ""),
                      *sentences(option.help)]
        return lines

    lines = []
    for command in tree.with_all_below()[1:]:
        operands = "".join(f" \\fI{one.operand.lower()}\\fP{'...' if one.repeats else ''}" if one.required
                           else f" [\\fI{one.operand.lower()}\\fP]" for one in command.operands)
        lines += [".TP", f".B {roff(command.name)}{operands}", *sentences(command.help)]
        if command.own:
            lines += [".RS", *entries(command.own), ".RE"]
    return {"commands": lines, "options": entries(tree.own)}
