"""A row of input vectors times narrow weights, written on LLVM's portable vector types.

LLVM vectorises plain loops of this size poorly. Summing the products of two rows at a time is the pattern
that it turns into one instruction where there is one, such as x86's pmaddwd. The inputs are widened in a loop
of their own, since repeating a pair of them across a vector is free only when it comes from memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reference_compiler.emulator.core.decoder import INT8, INT16

VECTOR_SIZES = (4, 8, 16, 32)
MAX_ROW = 64

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def _vector_products(
    _typing_context: Any, size: Any, count: Any, inputs: Any, weight_pairs: Any, sums: Any
) -> Any:
    """accumulators[target] (+)= (local[source] - zero_point) × weights, at up to MAX_ROW positions.

    `size` is in VECTOR_SIZES. `inputs` is (local, first source, stride, element, zero_point), and `sums` is
    (accumulators, first target, stride, whether to add).
    """
    return types.void(size, count, inputs, weight_pairs, sums), _generate


vector_products = intrinsic(_vector_products)


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    def plain(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return list(map(plain, kind, cgutils.unpack_tuple(builder, value)))
        return (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        )

    size, count, inputs, weight_pairs, sums = map(plain, signature.args, arguments)
    row = cgutils.alloca_once(builder, ir.VectorType(_I16, max(VECTOR_SIZES)), size=MAX_ROW)
    done = builder.append_basic_block()
    switch = builder.switch(size, done)
    for lanes in VECTOR_SIZES:
        block = builder.append_basic_block()
        switch.add_case(lanes, block)
        builder.position_at_end(block)
        _widen(builder, lanes, count, builder.bitcast(row, _I16.as_pointer()), *inputs)
        _multiply(builder, lanes, count, builder.bitcast(row, _I32.as_pointer()), weight_pairs, *sums)
        builder.branch(done)
    builder.position_at_end(done)


def _widen(builder: Any, lanes: int, count: Any, row: Any, *inputs: Any) -> None:
    local, first, stride, element, zero_point = inputs
    zero_points = _splat(builder, builder.trunc(zero_point, _I16), lanes)
    with cgutils.for_range(builder, count) as loop:
        source = builder.add(first, builder.mul(loop.index, stride))
        values = _load_inputs(builder, _vector_at(builder, local, source, _I8, lanes), element, lanes)
        builder.store(builder.sub(values, zero_points), _vector_at(builder, row, loop.index, _I16, lanes))


def _multiply(builder: Any, lanes: int, count: Any, row: Any, weight_pairs: Any, *sums: Any) -> None:
    accumulators, first, stride, adds = sums
    weights = [
        builder.load(_vector_at(builder, weight_pairs, _I64(pair), _I16, 2 * lanes), align=2)
        for pair in range(lanes // 2)
    ]
    with cgutils.for_range(builder, count) as loop:
        pairs = builder.gep(row, [builder.mul(loop.index, _I64(lanes // 2))])
        products = builder.sext(_product(builder, pairs, weights, lanes), ir.VectorType(_I64, lanes))
        target = builder.add(first, builder.mul(loop.index, stride))
        pointer = _vector_at(builder, accumulators, target, _I64, lanes)
        with builder.if_else(adds) as (adding, replacing):
            with adding:
                builder.store(builder.add(builder.load(pointer, align=8), products), pointer, align=8)
            with replacing:
                builder.store(products, pointer, align=8)


def _load_inputs(builder: Any, pointer: Any, element: Any, lanes: int) -> Any:
    wide = ir.VectorType(_I16, lanes)
    with builder.if_else(builder.icmp_signed("==", element, _I64(INT16))) as (as_words, as_bytes):
        with as_words:
            from_words = builder.load(builder.bitcast(pointer, wide.as_pointer()), align=1), builder.block
        with as_bytes:
            raw, signed = builder.load(pointer, align=1), builder.icmp_signed("==", element, _I64(INT8))
            from_bytes = (
                builder.select(signed, builder.sext(raw, wide), builder.zext(raw, wide)),
                builder.block,
            )
    inputs = builder.phi(wide)
    inputs.add_incoming(*from_words)
    inputs.add_incoming(*from_bytes)
    return inputs


def _product(builder: Any, input_pairs: Any, weight_pairs: list[Any], lanes: int) -> Any:
    wide = ir.VectorType(_I32, 2 * lanes)
    total = ir.VectorType(_I32, lanes)(None)
    for pair, weights in enumerate(weight_pairs):
        inputs = builder.load(builder.gep(input_pairs, [_I64(pair)]))
        repeated = builder.bitcast(_splat(builder, inputs, lanes), weights.type)
        products = builder.mul(builder.sext(repeated, wide), builder.sext(weights, wide))
        even, odd = (_shuffle(builder, products, list(range(first, 2 * lanes, 2))) for first in (0, 1))
        total = builder.add(total, builder.add(even, odd))
    return total


def _vector_at(builder: Any, data: Any, index: Any, element: Any, lanes: int) -> Any:
    first = builder.gep(data, [builder.mul(index, _I64(lanes))])
    return builder.bitcast(first, ir.VectorType(element, lanes).as_pointer())


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _I32(0))
    return _shuffle(builder, single, [0] * lanes)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))
