"""`npuc`: compile, run and inspect programs for the reference machine."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from reference_compiler.cli import flags
from reference_compiler.spelling import did_you_mean

_COMMANDS = {
    "compile": "Compile a TFLite model.",
    "run": "Run a program on the emulator.",
    "disasm": "Print a program's instructions.",
    "opt": "Run passes over MLIR text.",
}


class _Version(argparse.Action):
    """Looks it up only when asked, since that takes a tenth of a short command's time."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"npuc {import_module('importlib.metadata').version('npu-conformance')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        status = _run(words)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Without this, Python complains again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    return status


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="npuc",
        description="The reference compiler and its emulator.",
        epilog="commands:\n" + "\n".join(f"  {name:<9}{summary}" for name, summary in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show program's version number and exit")
    parser.add_argument("command", metavar="COMMAND", help="`npuc COMMAND --help` lists its flags")
    name = parser.parse_args(words[:1]).command
    if name not in _COMMANDS:
        parser.error(f"unknown command {name!r}{did_you_mean(name, _COMMANDS)}")

    command = import_module(f"{__name__}.{name}")
    if name == "opt":
        return int(command.main(words[1:]))
    parser = argparse.ArgumentParser(prog=f"npuc {name}", description=_COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    try:
        command.execute(flags.parse(parser, words[1:]))
    except ValueError as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    return 0
