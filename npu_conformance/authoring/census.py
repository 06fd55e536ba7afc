"""Counts the built-in cases for the manual: `python -m npu_conformance.authoring.census`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from npu_conformance.authoring.suite import builtin_specs
from npu_conformance.core.case import CaseSpec
from reference_compiler.tflite.model import Model
from reference_compiler.tflite.operators import DESCRIPTIONS, data_inputs
from reference_compiler.tflite.reader import read_model

TYPES = ("int8", "int16", "uint8", "int32", "bool")


def portable_specs() -> list[CaseSpec]:
    """The cases that are the same in every installation, which those from TensorFlow's converter are not."""
    return [spec for spec in builtin_specs() if spec.family != "converter"]


def uses(model: Model) -> set[tuple[str, str]]:
    """Each operator, with the type of its first operand. One without any has those of the variables."""
    found = {(operator.name, x.dtype) for operator in model.operators for x in data_inputs(operator)[:1]}
    held = {operator.output.dtype for operator in model.operators if operator.name == "READ_VARIABLE"}
    return found | {(each.name, dtype) for each in model.operators if not data_inputs(each) for dtype in held}


def family_table(specs: Sequence[CaseSpec]) -> str:
    standard = Counter(spec.family for spec in specs)
    smoke = Counter(spec.family for spec in specs if spec.smoke)
    rows = [(f"`{family}`", count, smoke[family]) for family, count in standard.items()]
    return _table(("Family", "standard", "smoke"), [*rows, ("all", standard.total(), smoke.total())])


def operator_table(models: Iterable[Model]) -> str:
    counts = Counter(use for model in models for use in uses(model))
    rows = [(name, *(counts[name, dtype] or "–" for dtype in TYPES)) for name in DESCRIPTIONS]
    return _table(("Operator", *TYPES), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def main() -> None:
    specs = portable_specs()
    print(family_table(specs), operator_table(read_model(spec.build().model) for spec in specs), sep="\n\n")


if __name__ == "__main__":
    main()
