"""Every command and every flag explains itself."""

import subprocess
import sys

import pytest

from mzpilot.cli.main import app, main


def commands_of(group, path=()):
    for name in group:
        if not name.startswith("-"):
            yield " ".join((*path, name)), group[name]
            yield from commands_of(group[name], (*path, name))


COMMANDS = dict(commands_of(app))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_command_and_each_of_its_flags_have_a_sentence_of_help(name, capsys):
    command = COMMANDS[name]
    assert command.help.partition("\n\n")[0].endswith(".")
    flags = command.assemble_argument_collection(parse_docstring=True) if command.default_command else []
    assert [flag.name for flag in flags if flag.show and not (flag.parameter.help or "").endswith(".")] == []
    assert all("--out" in flag.names for flag in flags if "-o" in flag.names)
    assert main([*name.split(), "--help"]) == 0
    assert f"mzpilot {name}" in capsys.readouterr().out


def test_the_walk_reaches_subcommands():
    assert {"run", "panel", "panel discover", "simulate cohort", "train class"} <= COMMANDS.keys()


def test_help_loads_no_scientific_library():
    program = "import sys; from mzpilot.cli.main import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split()
    assert not {b"numpy", b"polars", b"numba", b"zmq"} & set(loaded)
