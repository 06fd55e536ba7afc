"""How many cases of each suite catch each faulty backend: `python -m benchmarks.fault_power`.

Each case is built and put through the oracle once, and a fault runs only where its trigger is present.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping

from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.backends.faulty.backend import Device, load_faults
from npu_conformance.backends.faulty.fault import Fault
from npu_conformance.core.case import Case, CaseSpec
from npu_conformance.core.patterns import matches
from npu_conformance.judging.compare_outputs import same_outputs
from npu_conformance.oracles import DEFAULT_ORACLE, load_oracle
from reference_compiler.tflite.reader import read_model
from reference_compiler.tflite.subgraph import activations_by_tensor


def caught_faults(case: Case, faults: Iterable[Fault]) -> Iterator[Fault]:
    model = read_model(case.model)
    triggered = [(fault, sites) for fault in faults if (sites := fault.sites(model))]
    if not triggered:
        return
    computed = load_oracle(DEFAULT_ORACLE).activations(case.model, case.runs)
    runs = [activations_by_tensor(model, *run) for run in zip(case.runs, computed, strict=True)]
    for fault, sites in triggered:
        device = Device(fault, model, sites, itertools.count())
        for right in runs:
            try:
                outputs = device.infer(right)
            except AssertionError:
                # Only an assertion is a fault's own. Any other exception is a defect in how it was written.
                outputs = ()
            if not same_outputs(outputs, tuple(right[tensor] for tensor in model.outputs)):
                yield fault
                break


def catchers(faults: Mapping[str, Fault], specs: Iterable[CaseSpec]) -> dict[str, list[CaseSpec]]:
    """The cases that catch each fault."""
    found: dict[str, list[CaseSpec]] = {name: [] for name in faults}
    for spec in specs:
        for fault in caught_faults(spec.build(), faults.values()):
            found[fault.name].append(spec)
    return found


def fault_arguments(description: str | None, suite: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--suite", choices=("smoke", "standard"), default=suite)
    parser.add_argument("--fault", default="*", metavar="PATTERN", help="only the faults with such a name")
    parser.add_argument("--module", help="a module of faults to take instead of the built-in ones")
    return parser


def chosen_faults(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> dict[str, Fault]:
    try:
        faults = load_faults(arguments.module)
    except ImportError as error:
        parser.error(f"--module: {error}")
    chosen = {name: fault for name, fault in faults.items() if matches(arguments.fault, name)}
    if not chosen:
        parser.error(f"no fault matches {arguments.fault!r}")
    return chosen


def main() -> int:
    parser = fault_arguments(__doc__, "standard")
    arguments = parser.parse_args()
    faults, specs = chosen_faults(parser, arguments), builtin_specs(arguments.suite)
    suites = {
        "smoke": {spec.id for spec in specs if spec.smoke},
        arguments.suite: {spec.id for spec in specs},
    }

    counts = {
        name: [sum(spec.id in ids for spec in found) for ids in suites.values()]
        for name, found in catchers(faults, specs).items()
    }
    print(f"{'target':44}{'kind':17}" + "".join(f"{suite:>9}" for suite in suites))
    for name, row in counts.items():
        print(f"{'faulty-' + name:44}{faults[name].kind:17}" + "".join(f"{count:9}" for count in row))
    for column, (suite, ids) in enumerate(suites.items()):
        caught = sum(row[column] > 0 for row in counts.values())
        print(f"{suite}: {len(ids)} cases catch {caught} of {len(faults)} faults")
    return 0 if all(map(all, counts.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
