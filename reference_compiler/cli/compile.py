"""Compile a TFLite model."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from reference_compiler import mlir
from reference_compiler.cli import files, terminal
from reference_compiler.driver import PIPELINE, CompilerPass, resolve_options, run_pipeline
from reference_compiler.emulator import ProgramRun
from reference_compiler.ir import printing
from reference_compiler.ir.unit import Unit
from reference_compiler.machine.architecture import ARCHITECTURES
from reference_compiler.numerics.dialects import DIALECTS
from reference_compiler.spelling import did_you_mean

_PASSES = [step.name for step in PIPELINE]
_OPTIONS = ("target", "threads", "dialect", "dram_latency", "max_copy_movements", "cascade")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .tflite file")
    add("-o", "--output", type=Path, metavar="FILE", help="text goes to standard output without it")
    add("--target", help=f"{', '.join(ARCHITECTURES)} or a .tarch file (default: ultra96v2)")
    add("--threads", type=int, metavar="N", help="1 or 2 (default: the target's)")
    add("--dialect", help=f"the runtime to match: {', '.join(DIALECTS)} (default: litert)")
    add("--dram-latency", type=int, metavar="N", help="cycles a vector, to tune for (default: 1)")
    add("--max-copy-movements", type=int, metavar="N", help="how far a weight copy may rise (default: 1)")
    add("--no-cascade", dest="cascade", action="store_false", help="send every tensor through DRAM")
    add("--emit", choices=("program", "dot", *mlir.FORMS), default="program", help="(default: program)")
    add(
        "--print-after",
        action="append",
        default=[],
        metavar="PASS",
        help=f"show the result of {', '.join(_PASSES)} or all; repeatable",
    )
    add("--stats", action="store_true", help="show estimated cycles by NPU pass, and the cascades")


def execute(arguments: argparse.Namespace) -> None:
    given = {name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None}
    options = resolve_options(**given)
    _check(arguments)
    model = files.read_bytes(arguments.model)

    def after(step: CompilerPass, unit: Unit) -> None:
        if {step.name, "all"} & set(arguments.print_after):
            print(f"// after {step.name}", *step.show(unit), sep="\n")

    if arguments.emit in mlir.FORMS:
        mlir.require_xdsl()
        with files.about(arguments.model):
            text = mlir.emit(model, arguments.emit, options.dialect.name)
        _write_text(arguments.output, text)
        return

    with files.about(arguments.model), terminal.progress("compiling", "passes") as progress:
        unit, stream, program = run_pipeline(model, options, after, progress)
    if arguments.emit == "dot":
        _write_text(arguments.output, "\n".join(printing.dot(unit)) + "\n")
    elif arguments.output:
        files.write_files({arguments.output: program.to_bytes()})
    if arguments.stats:
        print(
            f"Estimated, at DRAM latency {options.dram_latency}; {program.instruction_count:,} instructions"
        )
        terminal.print_profile(
            program, ProgramRun([], int(stream.end.max(initial=0)), stream.start, stream.end)
        )


def _check(arguments: argparse.Namespace) -> None:
    for name in arguments.print_after:
        if name not in (*_PASSES, "all"):
            raise ValueError(f"unknown pass {name!r}{did_you_mean(name, _PASSES, most=len(_PASSES))}")
    shows = arguments.print_after or arguments.stats
    if shows and arguments.emit in mlir.FORMS:
        raise ValueError(f"--print-after and --stats are about the NPU program, not --emit {arguments.emit}")
    if arguments.emit == "program" and not (arguments.output or shows):
        raise ValueError("name the program file with -o FILE")
    if arguments.emit == "program" and str(arguments.output) == "-":
        raise ValueError("a program is not text, so it needs a file: -o FILE")
    files.refuse_overwriting([arguments.output], [arguments.model])


def _write_text(path: Path | None, text: str) -> None:
    if path is None or str(path) == "-":
        sys.stdout.write(text)
    else:
        files.write_files({path: text.encode()})
