"""Buffers, tables and weights that one operator leaves in a state that spoils another."""

from __future__ import annotations

import numpy as np

from npu_conformance.backends.faulty.fault import Site, Step, fault
from npu_conformance.backends.faulty.memory import unwritten
from reference_compiler.tflite.model import Array, Operator, Tensor

_TABLES = ("TANH", "LOGISTIC", "HARD_SWISH")
_BINARY = ("ADD", "SUB", "MUL")
_HASHED_BYTES = 512


def _same_function_before(s: Site) -> list[Operator]:
    earlier = [op for op in s.earlier if op.name == s.op.name and op.inputs[0].dtype == s.x.dtype]
    return earlier if s.x.dtype != "int16" else []


@fault("fusion", *_TABLES, when=_same_function_before)
def stale_table(s: Step) -> Array:
    """8-bit tables are cached by function, so a second TANH, say, gets the table of the first."""
    first = _same_function_before(s)[0]
    output = Tensor("", s.y.shape, s.y.dtype, first.output.quantization)
    return s.run({0: s.quantized(s.x, first.inputs[0].quantization)}, output=output)


def _table_before_convolution(s: Site) -> bool:
    return s.x.dtype == "int8" and s.after("CONV_2D", "DEPTHWISE_CONV_2D") and s.source.after(*_TABLES)


@fault("fusion", *_TABLES, when=_table_before_convolution)
def table_arrives_late(s: Step) -> Array:
    """In a chain of table, convolution, table, the first row is looked up before the second table is in."""
    previous = s.at(s.source.source.op)
    stale = previous.run({0: s.holding(previous.x, s.value(s.x))})
    return np.concatenate([stale[:, :1], s.right[:, 1:]], axis=1)


def _same_weights_before(s: Site) -> list[Operator]:
    return [op for op in s.earlier if op.name == s.op.name and op.inputs[1] is s.w and len(op.inputs) > 2]


@fault(
    "fusion", "CONV_2D", "FULLY_CONNECTED", when=lambda s: len(s.op.inputs) > 2 and _same_weights_before(s)
)
def shared_weights_share_bias(s: Step) -> Array:
    """Weights are encoded with their bias and cached by tensor, so a second user gets the wrong bias."""
    first = _same_weights_before(s)[0]
    return s.run({2: s.holding(s.op.inputs[2], s.value(first.inputs[2]))})


def _same_hash_before(s: Site) -> list[Array]:
    if s.w.data is None or s.w.nbytes <= _HASHED_BYTES:
        return []
    others = [op.inputs[1].data for op in s.earlier if op.name == s.op.name and op.inputs[1] is not s.w]
    key = s.w.data.tobytes()[:_HASHED_BYTES]
    return [data for data in others if data is not None and data.tobytes()[:_HASHED_BYTES] == key]


@fault("fusion", "CONV_2D", "FULLY_CONNECTED", when=_same_hash_before)
def weight_cache_hashes_prefix(s: Step) -> Array:
    """The weight cache hashes the first 512 bytes only."""
    return s.run({1: s.holding(s.w, np.resize(_same_hash_before(s)[0], s.w.shape))})


def _overwriters(s: Site) -> list[Operator]:
    """Elementwise operators that ran in place on a reshaped view of `x`."""
    views = [op.output for op in s.earlier if op.name == "RESHAPE" and op.inputs[0] in s.op.inputs]
    in_place = (*_BINARY, *_TABLES, "RELU", "RELU6", "LEAKY_RELU")
    return [
        op
        for op in s.earlier
        if op.name in in_place and op.inputs[0] in views and op.output.size == op.inputs[0].size
    ]


@fault("fusion", *_BINARY, "CONV_2D", when=_overwriters)
def reshape_aliases_live_buffer(s: Step) -> Array:
    """RESHAPE shares its input's buffer, which an in-place operator overwrites while it is still needed."""
    writer = _overwriters(s)[0]
    shared = s.model.producers[writer.inputs[0]].inputs[0]
    spoiled = s.holding(shared, s.value(writer.output).reshape(shared.shape))
    return s.run({index: spoiled for index, tensor in enumerate(s.op.inputs) if tensor is shared})


def _second_operand_is_fresh(s: Site) -> bool:
    last = s.earlier[-1:]
    return s.x is not s.w and any(
        op.name in ("CONV_2D", "FULLY_CONNECTED") and op.output is s.w for op in last
    )


@fault("fusion", *_BINARY, when=_second_operand_is_fresh)
def second_operand_not_awaited(s: Step) -> Array:
    """The dependency check sees only the first operand, so the end of the second is read too early."""
    operand = s.value(s.w).copy()
    operand.reshape(-1)[-8:] = 0
    return s.run({1: s.holding(s.w, operand)})


def _rolling_buffer_too_short(s: Site) -> bool:
    overlap = s.options["filter_height"] - s.options["stride_h"]
    return overlap > 0 and s.x.shape[1] > 8 and s.fusable_after("CONV_2D", "DEPTHWISE_CONV_2D")


@fault("fusion", "MAX_POOL_2D", "AVERAGE_POOL_2D", when=_rolling_buffer_too_short)
def rolling_buffer_too_short(s: Step) -> Array:
    """A pool cascaded after a convolution gets a buffer of 8 rows, with no room for its windows' overlap."""
    x = s.value(s.x).copy()
    x[:, 7:-1:8] = x[:, :-8:8]
    return s.run({0: s.holding(s.x, x)})


@fault("fusion", "CONV_2D", "ADD", when=lambda s: s.y in s.model.outputs and s.model.consumers[s.y])
def intermediate_output_not_stored(s: Step) -> Array:
    """An output that later operators read too stays on the chip, and is never stored."""
    return unwritten(s.right)


@fault("fusion", "CONV_2D", "DEPTHWISE_CONV_2D", when=lambda s: len(set(s.model.consumers[s.y])) > 2)
def fan_out_fails_assertion(s: Step) -> Array:
    """An assertion in the scheduler fails when three operators read the result of one convolution."""
    raise AssertionError("a segment may have two successors")
