"""Each operator with each of its options, in the middle of a chain that is large enough to be streamed."""

from npu_conformance import case

from ._crossing import crossed
from ._sources import READERS, computed
from ._steps import STEPS
from ._types import ALL, code

SHAPES = {
    "image": (1, 58, 22, 32),
    "ragged": (1, 61, 30, 20),
    "batch": (2, 30, 22, 28),
    "rank3": (50, 24, 32),
    "rank2": (900, 40),
}


def _followed(g, y, then):
    # Only on the same scale can a clamp join the operator before it.
    y = g.activation(y, "relu", like=y) if then == "clamp" else g.activation(y, then)
    return READERS["layer"](g, y) if y.quantization else y


def streamed(g, subject, shape, then):
    """Each stripe of a cascade must keep the operator's options, and the activation that follows it."""
    x = computed(g, shape, **subject.scaling(g))
    if STEPS[subject.name].stimulus == "positive":
        x = g.maximum(x, g.constant((), code(g.dtype, 30 if g.dtype == "int16" else -100), like=x))
    return _followed(g, subject(g, x), then)


@case(
    operator=["add", "sub", "mul", "minimum", "maximum"],
    constant={"scalar": (1,), "channels": (32,)},
    then=["none", "clamp", "tanh"],
    dtype=ALL,
    cover=2,
    runs=1,
)
def streamed_normalisation(g, operator, constant, then):
    """A scale, bias or bound that the converter did not fold into the layer before it."""
    x = computed(g, SHAPES["image"])
    return _followed(g, getattr(g, operator)(x, g.constant(constant, "small", like=x)), then)


globals().update(
    crossed(
        streamed,
        STEPS,
        SHAPES,
        {"then": ["none", "clamp", "relu", "tanh", "leaky_relu"]},
        {"other": ["input", "constant", "computed", "itself"]},
        where=lambda operator: [
            lambda then: operator != "arg_max" or then == "none",
            # The least of many values is never above zero.
            lambda then: operator != "reduce_min" or then != "clamp",
            # A long sum has steps so coarse that TANH gives little but its two ends.
            lambda then: operator != "sum" or then != "tanh",
        ],
        runs=1,
    )
)
