"""Seeded programs that use every instruction, and end by storing all of local memory and the accumulators."""

import random

from reference_compiler.machine.isa import (
    ELEMENT_BYTES,
    INDICES_IN_SECOND_BANK,
    SECOND_BANK,
    Element,
    Field,
    Opcode,
    Simd,
)
from tests.reference_compiler.emulator import assembly as asm

ACCUMULATORS = 6
WINDOW = 32
"""The vectors of local memory that the random instructions use."""
INDICES = (1, 0, 1, 1, 0)
"""They follow the window's constants."""


def random_program(seed, threads, length=40, wait_rate=0.15):
    """With two threads it may race, but it never deadlocks."""
    rng = random.Random(seed)
    size = rng.choice([2, 3, 4, 4, 7, 8, 8, 16, 32])
    rows, counts = [], [0, 0]

    def emit(thread, new):
        rows.extend([thread, *row[1:]] for row in new)
        counts[thread] += len(new)

    emit(0, _prologue(size))
    if threads == 2:
        emit(1, [asm.wait(counts[0])])
    for _ in range(length):
        thread = rng.randrange(threads)
        if threads == 2 and rng.random() < wait_rate:
            emit(thread, [asm.wait(max(counts[1 - thread] - rng.choice([0, 0, 0, 0, 1, 9]), 0))])
        emit(thread, rng.choice(_KINDS)(rng, size))
    emit(0, [asm.wait(counts[1]), *_epilogue(size)])

    constants = bytes(rng.choice([0, 1, 127, 128, 255, *rng.randbytes(8)]) for _ in range(WINDOW * size))
    return asm.assemble(
        rows,
        constants + b"".join(index.to_bytes(4, "little") for index in INDICES),
        output_bytes=(2 * WINDOW + 8 * ACCUMULATORS) * size,
        array_size=size,
        number_of_threads=threads,
        thread_queue_depth=rng.choice([1, 2, 8]),
    )


def _prologue(size):
    rows = [
        *asm.configure(a_inner=1, c_inner=size),
        asm.load(0, 0, WINDOW, lanes=size),
        asm.store(0, 0, WINDOW, lanes=size),
        *asm.configure(c_inner=1),
        asm.fill(0, 0, ACCUMULATORS),
        asm.load_weights(0, min(size, WINDOW)),
        asm.load_rescale(3),
    ]
    entries = WINDOW * size // 2
    return rows + [asm.load_table(0, min(entries, 513 - i), Element.INT16, i) for i in range(0, 513, entries)]


def _epilogue(size):
    """The output stage clamps to 32 bits, so an accumulator leaves 16 bits at a time."""
    rows = [
        *asm.configure(a_inner=1, b_inner=1, c_inner=size),
        asm.store(WINDOW * size, 0, WINDOW, lanes=size),
        *asm.configure(c_inner=1, rescale=0, lookup=0, output_zero_point=0, clamp_low=0, clamp_high=2**16),
    ]
    for part in range(4):
        rows += [
            *asm.configure(a_inner=1),
            asm.simd(Simd.AND, ACCUMULATORS, 0, 2**16 - 1, ACCUMULATORS, immediate=True),
            asm.simd(Simd.SHIFT_RIGHT, 0, 0, 16, ACCUMULATORS, immediate=True),
            *asm.configure(a_inner=2),
            asm.drain(2 * ACCUMULATORS * part, ACCUMULATORS, ACCUMULATORS, Element.INT16),
        ]
    return [
        *rows,
        *asm.configure(a_inner=1, c_inner=size),
        asm.store(2 * WINDOW * size, 0, 8 * ACCUMULATORS, lanes=size),
    ]


def _strided(rng, row, **rooms):
    """Give `row` counts, and each named operand strides and an address that stay below its room."""
    inner, outer = rng.randint(1, 3), rng.randint(1, 2)
    row[Field.INNER], row[Field.OUTER] = inner, outer
    strides = {}
    for name, room in rooms.items():
        limit = (room - 1) // 3
        along, across = rng.randint(-limit, limit), rng.randint(-limit, limit)
        reaches = ((inner - 1) * along, (outer - 1) * across)
        below, above = sum(min(x, 0) for x in reaches), sum(max(x, 0) for x in reaches)
        row[Field[name.upper()]] = rng.randint(-below, room - 1 - above)
        strides |= {f"{name}_inner": along, f"{name}_outer": across}
    return [*asm.configure(**strides), row]


def _local_room(element):
    return WINDOW - ELEMENT_BYTES[element] + 1


def _zero_point(rng):
    return rng.choice([0, -128, 127, 255, -255, 256, -(2**31), rng.randint(-128, 255)])


def _dma(rng, size):
    element, lanes = rng.choice(list(Element)), rng.randint(1, size)
    row = rng.choice(
        [asm.load(0, 0, 1, element, lanes, bank=rng.randrange(2)), asm.store(0, 0, 1, element, lanes)]
    )
    return _strided(rng, row, a=_local_room(element), c=WINDOW * size - lanes * ELEMENT_BYTES[element] + 1)


def _gather(rng, size):
    """The indices are 0 and 1, so it stays where a DataMove with an `outer` of 2 would."""
    *settings, row = _dma(rng, size)
    outer = row[Field.OUTER]
    row[Field.OPCODE], row[Field.FLAGS] = (
        Opcode.GATHER,
        row[Field.FLAGS] & SECOND_BANK | INDICES_IN_SECOND_BANK,
    )
    first = rng.choice([0, 1, 2] if outer == 2 else [1, 4])
    return [*settings, *asm.configure(index_address=WINDOW * size + 4 * first, index_limit=outer), row]


def _to_accumulators(rng, size):
    make, elements = rng.choice([(asm.fill, 5), (asm.mat_mul, 3), (asm.mat_mul, 2)])
    element = Element(rng.randrange(elements))
    row = make(0, 0, 1, element, adds=rng.random() < 0.5)
    zero_point = asm.configure(input_zero_point=_zero_point(rng))
    return zero_point + _strided(rng, row, a=_local_room(element), c=ACCUMULATORS)


def _weights(rng, size):
    element = Element(rng.randrange(3))
    rows = min(rng.choice([size, rng.randint(1, size)]), WINDOW // ELEMENT_BYTES[element])
    first = rng.randint(0, WINDOW - rows * ELEMENT_BYTES[element])
    return [*asm.configure(weight_zero_point=_zero_point(rng)), asm.load_weights(first, rows, element)]


def _stage(rng, size):
    element = rng.choice(list(Element))
    entries = rng.randint(1, 16 * size // ELEMENT_BYTES[element])
    table = asm.load_table(rng.randrange(16), entries, element, rng.randint(0, 513 - entries))
    return [
        rng.choice([table, asm.load_rescale(rng.randrange(16), rng.choice([Element.INT32, Element.INT64]))])
    ]


def _drain(rng, size):
    element, lookup, rescale = rng.choice(list(Element)), rng.randrange(3), rng.randrange(4)
    low, high = [(-(2**31), 2**31 - 1), (-200, 312), (-(2**15), 2**15 - 1)][lookup]
    rows = asm.configure(
        rescale=rescale, lookup=lookup, output_zero_point=_zero_point(rng), clamp_low=low, clamp_high=high
    )
    if rescale and rng.random() < 0.95:
        rows += [*asm.configure(a_inner=1, b_inner=1), asm.simd(Simd.ADD, 0, n=ACCUMULATORS, immediate=True)]
    return rows + _strided(rng, asm.drain(0, 0, 1, element), a=_local_room(element), c=ACCUMULATORS)


def _simd(rng, size):
    operation = rng.choice(list(Simd))
    if operation < Simd.ABSOLUTE and rng.random() < 0.5:
        return _strided(rng, asm.simd(operation, 0), a=ACCUMULATORS, b=ACCUMULATORS, c=ACCUMULATORS)
    value = rng.choice([rng.randint(-3, 70), rng.randint(-(2**31), 2**31 - 1)])
    if operation >= Simd.ABSOLUTE:
        value = rng.randint(1, size) if operation >= Simd.LANE_SUM else 0
    return _strided(rng, asm.simd(operation, 0, 0, value, immediate=True), a=ACCUMULATORS, b=ACCUMULATORS)


_KINDS = (_dma, _dma, _gather, _to_accumulators, _to_accumulators, _weights, _stage, _drain, _simd, _simd)
