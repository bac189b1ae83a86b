"""The files that ship beside the program keep up with it."""
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import unittest
from pathlib import Path

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"
DEFAULT_CONFIG = (PACKAGING / "coreward.toml").read_text()
# A setting is commented out with no space after the mark, and prose with one.
EXAMPLE_CONFIG = re.sub(r"^#(?=\S)", "", (PACKAGING / "example.toml").read_text(), flags=re.MULTILINE)
PATHS = {"a-file", "a-folder"}

# Each script takes a completion file and command lines, and prints a line of candidates for each command line.
BASH = r"""
source "$1"
function=$(complete -p coreward | sed 's/.*-F \([^ ]*\).*/\1/')
for line in "${@:2}"; do
  # Readline makes a word of an equals sign.
  read -ra COMP_WORDS <<<"${line//=/ = }"
  [[ $line != *' ' ]] || COMP_WORDS+=('')
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
  "$function"
  echo "${COMPREPLY[*]}"
done
"""
# Zsh completes only inside its line editor. A widget there inserts every match, and the line is read back.
ZSH = r"""
mkdir $HOME/functions && cp $1 $HOME/functions/_coreward
fpath=($HOME/functions $fpath)
autoload compinit && compinit -u -D
# The line editor divides by the width, which is zero in a shell that starts without a terminal.
COLUMNS=200 LINES=50
lines=("${(@)argv[2,-1]}") answers=()
insert-all() {
  # Otherwise the line would be completed as a variable's value, and not as a command.
  compstate[vared]=''
  _main_complete
  compstate[insert]=all compstate[list]='' found=$compstate[nmatches]
}
zle -C insert-all complete-word insert-all
zle-line-init() {
  for line in $lines; do
    BUFFER=$line CURSOR=$#line
    zle insert-all
    ((found)) && answers+=("${BUFFER#${line% *} }") || answers+=('')
  done
  BUFFER=''
  zle accept-line
}
zle -N zle-line-init
vared -c -t $TERMINAL unused
print -rl -- "$answers[@]"
"""
FISH = r"""
source $argv[1]
for line in $argv[2..-1]
    echo (complete -C $line | string replace -r '\t.*' '')
end
"""


def output(*command, **how):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60, check=True, **how).stdout


def coreward(*arguments):
    return output(os.environ["COREWARD"], *arguments)


# The program starts slowly under the sanitizers.
@functools.cache
def usage(command):
    return coreward(*command.split(), "--help")


def subcommands(command):
    return set(re.findall(r"^  ([a-z]\S*)", usage(command).partition("Subcommands:")[2], re.MULTILINE))


def commands(above=""):
    """Every command, such as "render kubelet". The program itself is ""."""
    return [above] + [below for name in sorted(subcommands(above)) for below in commands(f"{above} {name}".strip())]


def own_options(command):
    """The kind of value that each option takes, such as "FILE" or "TEXT:{1,2}", and "" for a flag."""
    listed = re.findall(r"^  (-\S+)(?: (?!Excludes:)(\S*))?", usage(command), re.MULTILINE)
    return {option: kind for spellings, kind in listed for option in spellings.split(",")}


def options(command):
    """A command also takes the options of those above it."""
    return (options(command.rpartition(" ")[0]) if command else {}) | own_options(command)


def choices(kind):
    return set(re.findall(r"[^{},]+", kind.partition(":")[2]))


@functools.cache
def settings(config):
    with tempfile.TemporaryDirectory() as root:
        for path, text in (("etc/coreward/coreward.toml", config), ("sys/devices/system/cpu/online", "0-7\n")):
            Path(root, path).parent.mkdir(parents=True)
            Path(root, path).write_text(text)
        report = json.loads(coreward("--root", root, "config", "-o", "json"))
    return {setting["key"]: setting for setting in report["settings"]}


def own_keys():
    # The report ends with the driver that was decided on, which is no key.
    return set(settings(EXAMPLE_CONFIG)) - {"driver"}


def example_keys():
    keys = set()
    for name, value in tomllib.loads(EXAMPLE_CONFIG).items():
        keys |= {f"{name}.{key}" for key in value} if isinstance(value, dict) else {name}
    return keys


class Completion:
    """What each shell must offer, in a folder that holds only `a-file` and `a-folder`."""
    maxDiff = None

    def offers(self, lines):
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
            Path(folder, "a-file").touch()
            Path(folder, "a-folder").mkdir()
            typed = [f"coreward {line.lstrip()}" for line in lines]
            printed = self.shell(typed, cwd=folder, env={"PATH": os.environ["PATH"], "HOME": home, "TERM": "xterm"})
        # The shells differ in whether a candidate has the slash of a folder, and the "--option=" before a value.
        return {line: {re.sub(r"^--[\w-]+=(?=.)|[=/]$", "", word) for word in answer.split()}
                for line, answer in zip(lines, printed.splitlines(), strict=True)}

    def assert_offers(self, expected):
        self.assertEqual(self.offers(expected), expected)

    def test_it_offers_each_commands_options(self):
        self.assert_offers({f"{command} -": set(options(command)) for command in commands()})

    def test_it_offers_each_commands_subcommands_or_files(self):
        expected = {f"{command} ": PATHS if "\n  FILE " in usage(command) else subcommands(command)
                    for command in commands()}
        # The shells differ in whether they offer options before a dash is typed.
        self.assertEqual({line: {word for word in words if not word.startswith("-")}
                          for line, words in self.offers(expected).items()}, expected)

    def test_it_offers_each_options_values(self):
        expected = {}
        for command in commands():
            for option, kind in options(command).items():
                values = {"FILE": PATHS, "DIR": {"a-folder"}}.get(kind, choices(kind))
                if command not in ("", "doctor"):
                    values = values - {"prometheus"}
                if kind:
                    expected[f"{command} {option} "] = values
        self.assert_offers(expected)

    def test_it_completes_a_value_after_an_equals_sign(self):
        self.assert_offers({"plan --output=j": {"json"}, "init --for=": {"general", "low-latency"},
                            "--root=a-f": {"a-folder"}, "--output=json pl": {"plan"}})

    def test_an_options_value_is_no_command(self):
        expected = {}
        for command, name in (("", "plan"), ("render", "systemd")):
            expected |= {f"{command} {option} {name} {name[:-1]}": {name}
                         for option, kind in options(command).items() if kind}
        self.assert_offers(expected)

    def test_an_operand_is_no_command(self):
        self.assert_offers({"simulate apply --a": {"--as"}, "simulate apply --f": set()})


class BashCompletion(Completion, unittest.TestCase):
    def shell(self, lines, **how):
        return output("bash", "--norc", "-c", BASH, "bash", PACKAGING / "completion.sh", *lines, **how)


class ZshCompletion(Completion, unittest.TestCase):
    def shell(self, lines, cwd, env):
        ends = os.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        return output("zsh", "-f", "-c", ZSH, "zsh", PACKAGING / "completion.zsh", *lines, cwd=cwd,
                      env=env | {"TERMINAL": os.ttyname(ends[1])}, stdin=subprocess.DEVNULL, start_new_session=True)


class FishCompletion(Completion, unittest.TestCase):
    def shell(self, lines, **how):
        return output("fish", "--no-config", "-c", FISH, PACKAGING / "completion.fish", *lines, **how)


class Usage(unittest.TestCase):
    def test_the_help_is_understood(self):
        """The other tests would pass on too little if its layout changed."""
        self.assertLessEqual({"", "apply", "render kernel-args"}, set(commands()))
        self.assertLessEqual({"--root": "DIR", "--output-dir": "DIR", "--no-domain": ""}.items(),
                             options("render kernel-args").items())
        self.assertEqual(choices(options("plan")["--cgroup-version"]), {"1", "2"})


class GeneratedFiles(unittest.TestCase):
    def test_they_are_up_to_date(self):
        result = subprocess.run([sys.executable, "-B", PACKAGING / "generate.py", os.environ["COREWARD"], "--check"],
                                capture_output=True, text=True, check=False)
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def test_the_manual_has_every_key(self):
        manual = (PACKAGING / "../docs/configuration.md").read_text()
        listed = set(re.findall(r"^\| `([\w.]+)` \|", manual, re.MULTILINE))
        self.assertEqual({key.replace("kube_reserved.", "system_reserved.") for key in own_keys()} - listed, set())

    def test_the_schema_and_the_program_take_the_same_files(self):
        for text, is_valid in ((EXAMPLE_CONFIG, True), ("cpus.reserved = [0, 1]\nsystem_reserved.cpu = 0.5", True),
                               ("cpus.reserve = '0'", False), ("cpus.reserved = 2", False), ("mode = 'watch'", False),
                               ("pods.placement = 'true'", False), ("quiet.move = ['irqs']", False),
                               ("cpus.reserved_count = 0", False)):
            with self.subTest(text), tempfile.NamedTemporaryFile("w") as instance:
                json.dump(tomllib.loads(text), instance)
                instance.flush()
                checked = subprocess.run(["jsonschema", "-i", instance.name, PACKAGING / "coreward.schema.json"],
                                         capture_output=True, text=True, check=False)
                self.assertEqual(checked.returncode, 0 if is_valid else 1, checked.stderr)
                if not is_valid:
                    self.assertRaises(subprocess.CalledProcessError, settings, text)


class NodeProblemDetector(unittest.TestCase):
    def test_the_conditions_message_follows_the_fault(self):
        """Every fault has the same reason, so the detector takes a new message only with this setting."""
        monitor = json.loads((PACKAGING / "node-problem-detector.json").read_text())
        self.assertIs(monitor["pluginConfig"]["enable_message_change_based_condition_update"], True)


class DefaultConfiguration(unittest.TestCase):
    def test_it_sets_nothing(self):
        self.assertEqual(tomllib.loads(DEFAULT_CONFIG), {})

    def test_it_is_the_released_file(self):
        self.assertEqual(hashlib.sha256(DEFAULT_CONFIG.encode()).hexdigest(),
                         "b4e0773947ed1ee0a095c7438355f865ff85a6cd1a4f469cfb9f8b87998a91d3",
                         "after any change, dpkg stops an unattended upgrade on every node that edited the file; "
                         "show new keys in example.toml")


class ExampleConfiguration(unittest.TestCase):
    def test_the_program_takes_its_examples(self):
        taken = {key for key, setting in settings(EXAMPLE_CONFIG).items() if "coreward.toml" in setting["origin"]}
        self.assertIn("cpus.reserved", example_keys())
        self.assertEqual(example_keys() - taken, set())

    def test_every_key_has_an_example(self):
        # One file cannot have both cpus.reserved and this key, so it is shown in prose.
        self.assertEqual(own_keys() - example_keys(), {"cpus.reserved_count"})
