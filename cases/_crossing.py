"""A covering array for each operator, so that an operator added later leaves the others' ids as they are."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

from npu_conformance import case

from ._options import Operands, options_of, span_for
from ._steps import STEPS, takes
from ._types import scale
from ._witnesses import WITNESSES

# The last eighth of a covering array adds only a pair or two with each point. An operator that few NPUs run
# gets half of its array, so that `standard` stays within its size.
_LEFT_OUT, _LEFT_OUT_IF_UNCOMMON = 1 / 8, 1 / 2
_UNCOMMON = {
    *("batch_matmul", "sum", "reduce_max", "reduce_min", "arg_max", "squared_difference", "padv2"),
    *("mirror_pad", "tile", "reverse_v2", "depth_to_space", "space_to_depth"),
    *("relu_0_to_1", "gelu", "elu", "exp", "log", "rsqrt"),
}
# Many NPUs leave an operator with one of these to the CPU.
_RARE = {"shape": ["batch", "rank5"], "weights": ["input", "computed"], "bias": ["input", "computed"]}


@dataclass(frozen=True)
class Subject:
    """The operator under test, with one value for each of its options."""

    name: str
    options: dict[str, Any]
    operands: Operands

    def scaling(self, g):
        """Of a first operand on which it has something to show."""
        if self.name in ("reduce_max", "reduce_min"):
            # So wide that even the extremes of many values are not clamped.
            return {"scale": scale(g.dtype, 0.07)}
        return {"range": STEPS[self.name].span or span_for(self.options)}

    def __call__(self, g, x):
        return options_of(self.name).apply(g, x, self.operands, **self.options)


def crossed(function, operators, shapes, axes, operands=None, where=lambda operator: [], runs=2):
    """A grid for each operator, by name. Each holds most pairs of the usual values of any two axes.

    `function` takes the graph, the `Subject`, one of `shapes` and a value of each of `axes`. `operands` has
    axes for the fields of `Operands`. `where` gives an operator's rules, as `@case` takes them.
    """
    return {
        f"{function.__name__}_{name}": _grid(function, name, shapes, axes, operands or {}, where, runs)
        for name in operators
    }


def _grid(function, name, shapes, axes, operands, where, runs):
    own = options_of(name)
    origins = {key: values for key, values in operands.items() if key in own.operands}

    def build(g, shape, **values):
        options, sources = ({key: values[key] for key in keys} for keys in (own.axes, origins))
        subject = Subject(name, options, Operands(**sources))
        return function(g, subject, shape, **{key: values[key] for key in axes})

    build.__name__ = f"{function.__name__}_{name}"
    build.__doc__, build.__module__ = function.__doc__, function.__module__
    fitting = {label: shape for label, shape in shapes.items() if takes(name, STEPS[name].dtypes[0], shape)}
    every = {"shape": fitting, **axes, **origins, **own.axes, "dtype": STEPS[name].dtypes}
    rules = [
        rule for rule in (*_validity(name), *where(name)) if signature(rule).parameters.keys() <= every.keys()
    ]
    rare = {axis: [value for value in _RARE[axis] if value in every[axis]] for axis in _RARE.keys() & every}
    rare["shape"] = [shapes[label] for label in rare["shape"]]
    grid = case(cover=2, where=rules, runs=runs, **every)(build).with_rare(**rare, **own.rare)
    grid = grid.with_cases(*(each for each in WITNESSES if each.startswith(f"{build.__name__}[")))
    return grid.thinned(_LEFT_OUT_IF_UNCOMMON if name in _UNCOMMON else _LEFT_OUT)


def _validity(name):
    """That TFLite runs it, and that it gives more than zeros. A rule applies to a grid that has its axes."""
    return [
        lambda bias: name != "conv_2d" or bias != "none",
        lambda other, broadcast: (
            name not in ("sub", "squared_difference") or (other, broadcast) != ("itself", "none")
        ),
        lambda bias, activation: (
            name != "transpose_conv" or bias not in ("none", "zero") or activation not in ("relu", "relu6")
        ),
        lambda per_channel, dtype: not per_channel or dtype != "uint8",
        lambda per_channel, weights: not per_channel or weights == "constant",
        lambda per_channel, bias: not per_channel or bias not in ("input", "computed"),
    ]
