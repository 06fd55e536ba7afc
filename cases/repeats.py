"""Blocks that come back with the very same constants, as in real networks. Compilers store those once."""

from npu_conformance import case

from ._steps import apply, takes
from ._types import ALL, scale, zero_point

BLOCKS = ("tanh", "logistic", "leaky_relu", "hard_swish", "softmax", "conv_2d", "fully_connected", "add")


def _block(g, block, x, constants):
    """`constants` holds those of the block's first use."""
    if block == "add":
        return g.add(x, constants.setdefault(block, g.constant(x.shape[1:], range=(-1, 1))), like=x)
    if block not in ("conv_2d", "fully_connected"):
        return apply(g, block, x, **({"like": x} if block in ("leaky_relu", "hard_swish") else {}))
    layer = {"weights": constants[block]} if block in constants else {}
    y = g.conv2d(x, 8, 3, **layer) if block == "conv_2d" else g.fully_connected(x, 8, True, **layer)
    constants[block] = g.operands(y)[1]
    return y


@case(
    block=BLOCKS,
    order=["aaaa", "aa_aa", "aa_baa", "abab_baba", "a_a_b_a"],
    dtype=ALL,
    where=lambda block, dtype: takes(block, dtype),
    cover=2,
)
def repeated_block(g, block, order):
    """a is the block, b another with a table, and _ an operator on the CPU, after which a program starts."""
    x, constants = g.input((1, 4, 5, 8)), dict[str, object]()
    same = {"scale": scale(g.dtype, 1 / 40), "zero_point": zero_point(g.dtype, -9)}
    for letter in order:
        if letter == "_":
            x = g.reverse_v2(x, [-1])
            continue
        # A fresh input keeps the values spread, however often the block is applied.
        x = g.add(x, g.input(x.shape, range=(-2, 2)), **same)
        x = _block(g, block, x, constants) if letter == "a" else g.leaky_relu(x, 0.3, like=x)
    return x
