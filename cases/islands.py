"""Each operator beside one that NPUs leave to the CPU, so that the graph is cut into several programs."""

from ._crossing import crossed
from ._sources import computed
from ._steps import LAYOUTS

SHAPES = {"image": (1, 8, 6, 16), "ragged": (1, 7, 5, 12), "rank2": (6, 20)}


def _on_the_cpu(g, x, cpu):
    # Few NPUs reverse the channels. Fewer have ELU, which TFLite has only for int8.
    return g.activation(x, "elu") if cpu == "elu" and x.dtype == "int8" else g.reverse_v2(x, [-1])


def by_cpu(g, subject, shape, place, cpu, skip, outputs):
    """What crosses between the NPU and the CPU must be in plain layout, and outlive the other's work."""
    first = (
        g.input(shape, **subject.scaling(g)) if place == "first" else computed(g, shape, **subject.scaling(g))
    )
    aside = [_on_the_cpu(g, first, cpu)] if place == "beside" else []
    x = _on_the_cpu(g, first, cpu) if place in ("first", "before", "both") else first
    middle = subject(g, x)
    y = _on_the_cpu(g, middle, cpu) if place in ("after", "both") else middle
    results = [y, *aside]
    if skip != "no_skip":
        skipped = _on_the_cpu(g, first, "reverse") if skip == "cpu_skip" else first
        # One that cannot be joined is read after all the rest.
        joins = (y.shape, y.dtype) == (skipped.shape, skipped.dtype)
        results = [g.add(y, skipped), *aside] if joins else [*results, g.activation(skipped, "leaky_relu")]
    steps = [x, middle, *[first] * (place != "first")] if outputs == "all" else []
    return list(dict.fromkeys([*results, *steps]))


def _allowed(operator):
    # The extremes of an ELU of a whole input's range are always the same.
    finds_extremes = operator in ("reduce_max", "reduce_min")
    return [
        lambda cpu, dtype: cpu == "reverse" or dtype == "int8",
        lambda cpu, place: (cpu, place) != ("elu", "first") or not finds_extremes,
    ]


globals().update(
    crossed(
        by_cpu,
        LAYOUTS,
        SHAPES,
        {
            "place": ["first", "before", "after", "both", "beside"],
            "cpu": ["reverse", "elu"],
            "skip": ["no_skip", "skip", "cpu_skip"],
            "outputs": ["last", "all"],
        },
        where=_allowed,
    )
)
