"""The files that ship beside the program keep up with it."""
import json
import os
import re
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"
DEFAULT_CONFIG = (PACKAGING / "coreward.toml").read_text()
# A setting is commented out with no space after the mark, and prose with one.
EXAMPLE_CONFIG = re.sub(r"^#(?=\S)", "", DEFAULT_CONFIG, flags=re.MULTILINE)


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60, check=True).stdout


def coreward(*arguments):
    return output(os.environ["COREWARD"], *arguments)


def commands(*above):
    return set(re.findall(r"^  ([a-z]\S*)", coreward(*above, "--help").partition("Subcommands:")[2], re.M))


def options(*command):
    spellings = re.findall(r"^  (-\S+)", coreward(*command, "--help"), re.MULTILINE)
    return {option for listed in spellings for option in listed.split(",")}


def completions(*words):
    script = 'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _coreward; echo "${COMPREPLY[@]}"'
    return set(output("bash", "-c", script, str(PACKAGING / "completion.sh"), "coreward", *words).split())


def entries(page):
    """The words that head a paragraph of a man page."""
    headings = re.findall(r"^\.TP\n\.\w+ (.*)", (PACKAGING / "man" / page).read_text(), re.MULTILINE)
    return set(" ".join(headings).replace("\\-", "-").split())


def settings(config):
    with tempfile.TemporaryDirectory() as root:
        for path, text in (("etc/coreward/coreward.toml", config), ("sys/devices/system/cpu/online", "0-7\n")):
            Path(root, path).parent.mkdir(parents=True)
            Path(root, path).write_text(text)
        report = json.loads(coreward("--root", root, "config", "-o", "json"))
    return {setting["key"]: setting for setting in report["settings"]}


def example_keys():
    keys = set()
    for name, value in tomllib.loads(EXAMPLE_CONFIG).items():
        keys |= {f"{name}.{key}" for key in value} if isinstance(value, dict) else {name}
    return keys


class Completion(unittest.TestCase):
    def test_it_offers_every_command_and_global_option(self):
        self.assertEqual(completions(""), commands() | options())

    def test_after_a_command_it_offers_that_commands_options(self):
        for command in commands():
            with self.subTest(command):
                self.assertEqual(completions(command, ""), options() | options(command) | commands(command))

    def test_an_options_value_is_no_command(self):
        self.assertEqual(completions("simulate", "--as", "kubelet", ""), completions("simulate", ""))

    def test_it_offers_an_options_values(self):
        self.assertEqual(completions("plan", "-o", ""), {"text", "json"})
        self.assertEqual(completions("plan", "--output", "=", "j"), {"json"})
        self.assertEqual(completions("--config", f"{PACKAGING}/coreward.t"), {f"{PACKAGING}/coreward.toml"})
        self.assertEqual(completions("--root", f"{PACKAGING}/coreward.t"), set())


class ManPages(unittest.TestCase):
    def test_every_command_and_option_has_an_entry(self):
        names = commands().union(options(), *map(options, commands()))
        self.assertLessEqual({"apply", "--root", "--dry-run"}, names)
        self.assertEqual(names - entries("coreward.8"), set())

    def test_every_key_of_the_default_configuration_has_an_entry(self):
        self.assertEqual(example_keys() - entries("coreward.toml.5"), set())


class DefaultConfiguration(unittest.TestCase):
    def test_it_sets_nothing(self):
        self.assertEqual(tomllib.loads(DEFAULT_CONFIG), {})

    def test_the_program_takes_its_examples(self):
        taken = {key for key, setting in settings(EXAMPLE_CONFIG).items() if "coreward.toml" in setting["origin"]}
        self.assertIn("cpus.reserved", example_keys())
        self.assertEqual(example_keys() - taken, set())
