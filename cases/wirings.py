"""Small graphs in which any step may read any earlier result, and any result may be an output."""

from npu_conformance import case

from ._types import ALL, scale, zero_point


def _joined(g, pick):
    joined = g.concatenation([pick() for _ in range(g.random.integer(2, 4))])
    return [joined, g.conv2d(joined, 8, like=joined)]


def _viewed(g, pick):
    x = pick()
    flat = g.reshape(x, (1, 1, -1, x.shape[3]))
    return [flat, g.reshape(g.depthwise_conv2d(flat, (1, 3), like=x), x.shape)]


def _cut(g, pick):
    x = pick()
    axis = g.random.choice([1, 3])
    first, second = g.split(x, 2, axis)
    return [first, g.concatenation([second, first], axis)]


def _binary(g, pick):
    x = pick()
    return [g.add(x, pick(), like=x)]


def _layer(g, pick):
    x = pick()
    return [g.depthwise_conv2d(x, 3, like=x)]


# Each returns what it makes. The last has the shape and the quantisation of what it picked.
STEPS = {
    "layer": _layer,
    "table": lambda g, pick: [g.activation(pick(), "tanh")],
    "binary": _binary,
    "join": _joined,
    "view": _viewed,
    "cut": _cut,
    # Few NPUs reverse the channels.
    "cpu": lambda g, pick: [g.reverse_v2(pick(), [-1])],
}


@case(mostly=list(STEPS), steps=[3, 4, 5, 7, 9], dtype=ALL)
def wired(g, mostly, steps):
    """The order of the work, the ends of each program and the life of each tensor follow from the wiring."""
    same = {"scale": scale(g.dtype, 1 / 128), "zero_point": zero_point(g.dtype, 0)}
    usable = [g.input((1, 4, 5, 8), **same) for _ in range(g.random.integer(1, 2))]
    made = []
    for name in [
        *(g.random.choice([*STEPS, "cpu", "cpu", mostly, mostly]) for _ in range(steps - 1)),
        mostly,
    ]:
        made += STEPS[name](g, lambda: g.random.choice([*usable, *usable[-2:]]))
        usable.append(made[-1])
    read = {operand for tensor in made for operand in g.operands(tensor)}
    outputs = [each for each in made if (each in usable and each not in read) or g.random.chance(30)]
    return g.random.shuffled(outputs)
