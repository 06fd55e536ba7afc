"""The backends that can be named. Finding one imports none of them: they load in a child process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from npu_conformance.core.errors import BadInput, did_you_mean

ENTRY_POINTS = "npu_conformance.targets"
FAULTY = "faulty-"


@dataclass(frozen=True)
class Listing:
    name: str
    location: str
    """`module:Class`."""
    summary: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    configurations: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Sets of options that reach other parts of the compiler, for `--npu-configuration`."""
    extra: str | None = None
    needs: tuple[str, ...] = ()
    """Modules that the extra installs."""
    takes_dialect: bool = False
    """Its option `dialect` follows the oracle, unless the user sets it."""
    path_options: tuple[str, ...] = ()
    """Options that are paths, which on the command line are relative to where it was typed."""
    times_itself: bool = False
    """It enforces the timeout on the programs that it runs, so a hang does not cost it its own process."""
    fallback: str = "fail"
    """The default of the target file's key."""
    announces: bool = False
    """What it prints to `sys.stderr` while starting is meant for the user, such as a slow first start."""
    named_by: str | None = None
    """A setting, such as ethos-u55-128, that gives all of the name but its first word."""

    @property
    def install_command(self) -> str | None:
        """None if nothing is missing."""
        return None if all(map(_installed, self.needs)) else f"pip install 'npu-conformance[{self.extra}]'"


_REFERENCE_CONFIGURATIONS = {
    "two-threads": {"threads": 2},
    "slow-memory": {"threads": 2, "dram_latency": 16},
    "no-reordering": {"max_copy_movements": 0},
    "no-cascade": {"cascade": False},
}
# With its default flags Vela has memory to spare, and so cascades little or nothing.
_VELA_CONFIGURATIONS = {
    "size": {"more_flags": ["--optimise=Size"]},
    "small-arena": {"more_flags": ["--arena-cache-size=16384"]},
}


def _adapter(name: str, location: str, summary: str, **more: Any) -> Listing:
    return Listing(name, f"{__name__}.{location}", summary, **more)


def _reference(name: str, target: str) -> Listing:
    summary = "the reference compiler and emulator, with this board's geometry"
    return _adapter(
        name,
        "reference:Reference",
        summary,
        options={"target": target},
        configurations=_REFERENCE_CONFIGURATIONS,
        takes_dialect=True,
        announces=True,
    )


def _ethos(name: str) -> Listing:
    summary = "Arm's Vela compiler: compiles only, with estimated cycles"
    return _adapter(
        name,
        "vela.targets:Vela",
        summary,
        options={"accelerator": name},
        extra="vela",
        needs=("ethosu.vela",),
        path_options=("executable",),
        named_by="accelerator",
        configurations=_VELA_CONFIGURATIONS,
    )


def _vela(size: str) -> Listing:
    # It needs nothing installed here, since `executable` may name the Vela of another environment.
    return _adapter(
        f"vela-{size}",
        "vela.targets:EmulatedVela",
        "Arm's Vela compiler, and its output run on the Ethos-U emulator",
        options={"accelerator": f"ethos-{size}"},
        fallback="check",
        extra="vela",
        path_options=("executable",),
        named_by="accelerator",
        configurations=_VELA_CONFIGURATIONS,
    )


_BOARDS = ("ultra96v2", "pynqz1", "zcu104", "zcu104_uram", "artya7100t", "cmoda7")

_ENTRIES = (
    *(_reference(board, board) for board in _BOARDS),
    _adapter(
        "dataflow",
        "dataflow:Dataflow",
        "the MLIR route: TOSA to affine to taskflow kernels",
        extra="mlir",
        needs=("xdsl",),
        takes_dialect=True,
    ),
    _adapter("xnnpack", "xnnpack:Xnnpack", "LiteRT's XNNPACK delegate"),
    _adapter("litert-optimized", "litert_optimized:LitertOptimized", "LiteRT's optimised CPU kernels"),
    _adapter(
        "tflite-micro",
        "tflite_micro:TfliteMicro",
        "TFLite Micro",
        extra="tflite-micro",
        needs=("tflite_micro",),
    ),
    _adapter(
        "tosa",
        "tosa:Tosa",
        "Arm's TOSA converter and reference model",
        extra="tosa",
        needs=("tosa_converter_for_tflite", "tosa_tools"),
    ),
    _adapter(
        "iree",
        "iree:Iree",
        "IREE's CPU back end, through TOSA",
        extra="iree",
        needs=("tosa_converter_for_tflite", "iree.compiler", "iree.runtime"),
    ),
    _adapter(
        "xmos",
        "xmos:Xmos",
        "XMOS's xcore-opt, and its host interpreter",
        extra="xmos",
        needs=("xmos_ai_tools",),
        fallback="check",
    ),
    *map(_vela, ("u55-32", "u55-64", "u55-128", "u55-256", "u65-256", "u65-512")),
    *map(_ethos, ("ethos-u55-256", "ethos-u65-256", "ethos-u85-256")),
    _adapter("command", "command:Command", "any program that reads a case folder", times_itself=True),
    _adapter(
        "delegate", "delegate:Delegate", "a TFLite external delegate library", path_options=("library",)
    ),
    _adapter(
        "compiled-model",
        "compiled_model:LitertCompiledModel",
        "LiteRT's CompiledModel, with an accelerator such as a vendor's NPU plugin",
        path_options=("compiler_plugin", "dispatch_library"),
    ),
    _adapter(
        "recorded", "recorded:Recorded", "exported case folders that a board has run", path_options=("dir",)
    ),
)
BUILT_IN = {entry.name: entry for entry in _ENTRIES}


def find_backend(name: str, folder: Path) -> Listing:
    """From a built-in or entry-point name, `module:Class`, or a `.tarch` file relative to `folder`."""
    if name.lower().endswith(".tarch"):
        path = folder / Path(name).expanduser()
        if not path.is_file():
            raise BadInput(f"{path}: no such file")
        return _reference(path.stem, str(path))
    if ":" in name:
        if ".py:" in name or not all(part.isidentifier() for part in name.replace(":", ".", 1).split(".")):
            raise BadInput(f"{name!r} is not module:Class; name the module as you would import it")
        return Listing(name, name)
    entry = BUILT_IN.get(name.lower()) or _other_backend(name, folder)
    if command := entry.install_command:
        raise BadInput(f"the target {entry.name} needs an extra that is not installed: {command}")
    return entry


def installed_backends() -> list[Listing]:
    """Those that other packages offer. None can take a built-in name."""
    return [
        Listing(point.name, f"{point.module}:{point.attr}", f"from {point.dist.name}" if point.dist else "")
        for point in entry_points(group=ENTRY_POINTS)
        if point.name.lower() not in BUILT_IN
    ]


def faulty_backends() -> list[Listing]:
    from npu_conformance.backends.faulty import FAULTS

    faulty = _adapter("", "faulty.backend:Faulty", "")
    return [
        replace(faulty, name=FAULTY + name, summary=fault.summary, options={"fault": name})
        for name, fault in FAULTS.items()
    ]


def _other_backend(name: str, folder: Path) -> Listing:
    faulty = faulty_backends() if name.lower().startswith(FAULTY) else []
    others = {entry.name.lower(): entry for entry in (*faulty, *installed_backends())}
    if name.lower() in others:
        return others[name.lower()]
    if name and (folder / name).exists():
        raise BadInput(f"{folder / name}: a target's file must end in .toml or .tarch")
    hint = did_you_mean(name, [*BUILT_IN, *others]) or "; --npu-list-targets lists them"
    raise BadInput(f"unknown target {name!r}{hint}")


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
