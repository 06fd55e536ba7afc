"""Prints the page of supported operators, from the constraints that the compiler checks."""

from __future__ import annotations

from collections.abc import Iterator

from reference_compiler.lowering.constraints import FOR_EVERY_OPERATOR
from reference_compiler.lowering.operators import LOWERINGS
from reference_compiler.tflite.operators import DESCRIPTIONS


def page() -> Iterator[str]:
    yield "# Supported operators"
    yield (
        "Look here to learn whether the reference compiler takes a model. A model that breaks a constraint\n"
        "gets `UnsupportedModel` with that sentence, as a float convolution does:\n\n"
        "> CONV_2D (operator 0): Its inputs and outputs must be int8, uint8 or int16.\n\n"
        "`python -m reference_compiler.lowering.documentation` writes this page from the constraints\n"
        "that the compiler checks. [Writing cases](cases.md) says which types the suite covers for each\n"
        "operator."
    )
    if waiting := [name for name in DESCRIPTIONS if name not in LOWERINGS]:
        yield f"The suite has cases for {', '.join(waiting)}, which the compiler refuses as unsupported."
    yield "## Every operator"
    yield "\n".join(f"- {rule.sentence}" for rule in FOR_EVERY_OPERATOR)
    for lowering in dict.fromkeys(LOWERINGS.values()):
        yield f"## {', '.join(lowering.operators)}"
        yield (
            "\n".join(f"- {rule.sentence}" for rule in (*lowering.constraints, *lowering.packing))
            or "- Nothing more."
        )


if __name__ == "__main__":
    print(*page(), sep="\n\n")
