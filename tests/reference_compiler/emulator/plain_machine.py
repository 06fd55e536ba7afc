"""The machine as docs/machine.md describes it: slow, in Python integers, and sharing no code with the core.

It steps a cycle at a time, reads at issue, writes at completion, and finds races by comparing every pair.
"""

import math
from collections import ChainMap, defaultdict, deque
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product

import numpy as np

from reference_compiler.machine.isa import (
    ACCUMULATE,
    IMMEDIATE,
    SECOND_BANK,
    TABLE,
    Direction,
    Element,
    LookupMode,
    Opcode,
    Register,
    RescaleMode,
    Simd,
)

WIDTHS = {Element.INT8: 1, Element.UINT8: 1, Element.INT16: 2, Element.INT32: 4, Element.INT64: 8}


class Stopped(Exception):
    """The program broke a rule."""


def wrap(value, bits=64):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def ties_away(number):
    return math.floor(abs(Fraction(number)) + Fraction(1, 2)) * (-1 if number < 0 else 1)


def amount(shift):
    return min(max(shift, 0), 63)


def doubling_high_multiply(x, y):
    """In gemmlowp's own steps: a nudge, and a division that truncates."""
    x, y = wrap(x, 32), wrap(y, 32)
    if x == y == -(2**31):
        return 2**31 - 1
    nudge = 2**30 if x * y >= 0 else 1 - 2**30
    return math.trunc(Fraction(x * y + nudge, 2**31))


def round_24(value):
    step = 2 ** max(abs(value).bit_length() - 24, 0)
    return round(Fraction(value, step)) * step


LANE_WISE = {
    Simd.MOVE: lambda x, y: y,
    Simd.ADD: lambda x, y: x + y,
    Simd.SUBTRACT: lambda x, y: x - y,
    Simd.MULTIPLY: lambda x, y: x * y,
    Simd.MIN: min,
    Simd.MAX: max,
    Simd.AND: lambda x, y: x & y,
    Simd.SHIFT_LEFT: lambda x, y: x << amount(y),
    Simd.SHIFT_RIGHT: lambda x, y: x >> amount(y),
    Simd.GREATER: lambda x, y: int(x > y),
    Simd.MULTIPLY_HIGH: doubling_high_multiply,
    Simd.ROUND_SHIFT: lambda x, y: ties_away(Fraction(x, 2 ** amount(y))),
    Simd.ROUND_DIVIDE: lambda x, y: ties_away(Fraction(x, y)) if y > 0 else 0,
    Simd.ABSOLUTE: lambda x, y: abs(x),
    Simd.BIT_LENGTH: lambda x, y: abs(x).bit_length(),
    Simd.ROUND_24: lambda x, y: round_24(x),
}
REDUCTIONS = {Simd.LANE_SUM: sum, Simd.LANE_MIN: min, Simd.LANE_MAX: max}
EXTREMA = (Simd.MIN, Simd.MAX, Simd.LANE_MIN, Simd.LANE_MAX)


def rescale(mode, value, multiplier, shift):
    if mode == RescaleMode.DOUBLE:
        high = doubling_high_multiply(value << max(31 - shift, 0), multiplier)
        return ties_away(Fraction(high, 2 ** max(shift - 31, 0)))
    if mode == RescaleMode.SINGLE:
        exact = wrap(value * multiplier)
        return (exact + 2 ** (shift - 1)) >> shift if shift > 0 else wrap(exact << amount(-shift))
    return min(max(ties_away(float(value) * (float(multiplier) * 2.0**-shift)), -(2**62)), 2**62)


@dataclass
class Executed:
    """One instruction, and what it did."""

    index: int
    thread: int
    opcode: int
    flags: int
    mode: int
    inner: int
    outer: int
    a: int
    b: int
    c: int
    taken: int = 0
    start: int | None = None
    end: int | None = None
    reads: set = field(default_factory=set)
    writes: dict = field(default_factory=dict)

    @property
    def unit(self):
        if self.opcode in (Opcode.WAIT, Opcode.CONFIGURE):
            return None
        moves_dram = self.opcode == Opcode.DATA_MOVE and self.flags & 3 < 2
        return "dma" if moves_dram or self.opcode == Opcode.GATHER else "compute"


def parse(program):
    for index in range(len(program.code) // 16):
        raw = program.code[16 * index : 16 * index + 16]
        thread = raw[0] >> 7 if program.architecture.number_of_threads == 2 else 0
        opcode, flags = raw[0] >> 4 & 7, raw[0] & 15
        signed = opcode == Opcode.CONFIGURE or (opcode == Opcode.SIMD and bool(flags & IMMEDIATE))
        fields = [int.from_bytes(raw[i:j], "little") for i, j in ((1, 2), (2, 4), (4, 6), (6, 9), (9, 12))]
        yield Executed(
            index, thread, opcode, flags, *fields, int.from_bytes(raw[12:], "little", signed=signed)
        )


class PlainMachine:
    """Memory is one dictionary, whose keys are a memory's name and an address."""

    def __init__(self, program, inputs, dram_latency=1):
        self.program, self.latency = program, dram_latency
        self.size = program.architecture.array_size
        self.depths = {
            "dram0": program.dram_used[0],
            "dram1": program.dram_used[1],
            "local": program.architecture.local_depth,
            "acc": program.architecture.accumulator_depth,
            "weights": 1,
            "rescale": 1,
            "table": 513,
        }
        self.steps = list(parse(program))
        self.registers = [defaultdict(int), defaultdict(int)]
        self.last_computed, self.weight_width = None, None
        self.constants = {
            ("dram1", program.constants_address + i): x for i, x in enumerate(program.constants)
        }
        self.memory = dict(self.constants)
        places = [
            (f"dram{port.bank}", port.address + i) for port in program.variables for i in range(port.size)
        ]
        self.memory.update(zip(places, program.initial_state, strict=True))
        for port in program.inputs:
            data = np.asarray(inputs[port.index], np.dtype(port.dtype).newbyteorder("<")).tobytes()
            self.memory.update({(f"dram{port.bank}", port.address + i): x for i, x in enumerate(data)})

    def run(self):
        """Return the outputs and the cycles."""
        stream, queues = deque(self.steps), (deque(), deque())
        running, completed, now = [None, None], [0, 0], 0
        while True:
            for thread, step in enumerate(running):
                if step and step.end == now:
                    self.memory.update(step.writes)
                    running[thread] = None
                    completed[thread] += 1
            if sum(completed) == len(self.steps):
                return self.outputs(), max((step.end for step in self.steps if step.unit), default=0)
            self.dispatch(stream, queues, running, now)
            for step in sorted(filter(None, running), key=lambda step: (step.taken, step.index)):
                busy = [other.unit for other in running if other and other.end and other.unit]
                stalled = step.opcode == Opcode.WAIT and completed[1 - step.thread] < step.c
                if not step.end and not stalled and step.unit not in busy:
                    step.start = step.taken if step.opcode == Opcode.WAIT else now
                    step.end = now + self.issue(step)
            if not any(step and step.end for step in running):
                raise Stopped("deadlock")
            now += 1

    def dispatch(self, stream, queues, running, now):
        while True:
            if idle := [thread for thread in (0, 1) if not running[thread] and queues[thread]]:
                running[idle[0]] = queues[idle[0]].popleft()
                running[idle[0]].taken = now
            elif stream and len(queues[stream[0].thread]) < self.program.architecture.thread_queue_depth:
                queues[stream[0].thread].append(stream[0])
                stream.popleft()
            else:
                return

    def outputs(self):
        stored = {key for step in self.steps for key in step.writes}
        arrays = []
        for port in self.program.outputs:
            keys = [(f"dram{port.bank}", port.address + i) for i in range(port.size)]
            if not stored.issuperset(keys):
                raise Stopped("an output is unwritten")
            data = bytes(self.memory[key] for key in keys)
            arrays.append(np.frombuffer(data, np.dtype(port.dtype).newbyteorder("<")).reshape(port.shape))
        return arrays

    def races(self):
        """After a run, the index pairs of the unordered instructions that conflict, with their addresses."""
        threads = [[step for step in self.steps if step.thread == thread] for thread in (0, 1)]
        number, waited = {}, {}
        for steps in threads:
            count = 0
            for position, step in enumerate(steps, 1):
                count = max(count, step.c) if step.opcode == Opcode.WAIT else count
                number[step.index], waited[step.index] = position, count
        found = {}
        for x, y in product(*threads):
            ordered = number[x.index] <= waited[y.index] or number[y.index] <= waited[x.index]
            if not ordered and (keys := x.writes.keys() & {*y.reads, *y.writes} | x.reads & y.writes.keys()):
                found[min(x.index, y.index), max(x.index, y.index)] = keys
        return found

    def issue(self, step):
        """Read, work out the writes, and return the cost."""
        self.step, self.own = step, self.registers[step.thread]
        if step.opcode == Opcode.CONFIGURE:
            self.own[step.mode] = step.c
        if step.unit is None:
            return 1
        cycles = {
            Opcode.MAT_MUL: self.mat_mul,
            Opcode.DATA_MOVE: self.data_move,
            Opcode.LOAD_WEIGHTS: self.load_weights,
            Opcode.SIMD: self.simd,
            Opcode.LOAD_STAGE: self.load_stage,
            Opcode.GATHER: self.gather,
        }[step.opcode](step)
        if step.unit == "compute":
            self.last_computed = step.opcode
        return cycles

    def read(self, memory, address=0):
        self.step.reads.add((memory, address))
        try:
            return ChainMap(self.step.writes, self.memory)[memory, address]
        except KeyError:
            raise Stopped(f"{memory}[{address}] is unwritten") from None

    def write(self, memory, address, value):
        if not 0 <= address < self.depths[memory] or (memory, address) in self.constants:
            raise Stopped(f"{memory}[{address}] cannot be written")
        self.step.writes[memory, address] = value

    def positions(self, step):
        for outer, inner in product(range(step.outer), range(step.inner)):
            yield (
                step.a + inner * self.own[Register.A_INNER] + outer * self.own[Register.A_OUTER],
                step.b + inner * self.own[Register.B_INNER] + outer * self.own[Register.B_OUTER],
                step.c + inner * self.own[Register.C_INNER] + outer * self.own[Register.C_OUTER],
            )

    def read_local(self, address, vectors):
        return b"".join(self.read("local", address + i) for i in range(vectors))

    def write_local(self, address, data):
        for i in range(len(data) // self.size):
            self.write("local", address + i, data[i * self.size : (i + 1) * self.size])

    def read_values(self, address, element, count, zero_point=0):
        width = WIDTHS[element]
        data = self.read_local(address, math.ceil(count * width / self.size))
        pieces = [data[i * width : (i + 1) * width] for i in range(count)]
        return [int.from_bytes(x, "little", signed=element != Element.UINT8) - zero_point for x in pieces]

    def accumulate(self, step, address, values):
        before = self.read("acc", address)[0] if step.flags & ACCUMULATE else [0] * self.size
        self.write("acc", address, ([wrap(x + y) for x, y in zip(before, values, strict=True)], False))

    def load_weights(self, step):
        self.weight_width = WIDTHS[step.mode]
        zero_point = self.own[Register.WEIGHT_ZERO_POINT]
        addresses = [step.a + row * self.weight_width for row in range(step.inner)]
        self.write("weights", 0, [self.read_values(a, step.mode, self.size, zero_point) for a in addresses])
        return step.inner * self.weight_width

    def mat_mul(self, step):
        rows = self.read("weights")
        for a, _, c in self.positions(step):
            x = self.read_values(a, step.mode, self.size, self.own[Register.INPUT_ZERO_POINT])
            self.accumulate(
                step, c, [sum(x[r] * row[j] for r, row in enumerate(rows)) for j in range(self.size)]
            )
        fill = {Opcode.MAT_MUL: 0, Opcode.LOAD_WEIGHTS: self.size}.get(self.last_computed, 2 * self.size)
        return (step.inner * step.outer + fill) * WIDTHS[step.mode] * self.weight_width

    def data_move(self, step):
        width, direction = WIDTHS[step.mode], step.flags & 3
        bank, length = "dram1" if step.flags & SECOND_BANK else "dram0", step.b * width
        for a, _, c in self.positions(step):
            if direction == Direction.DRAM_TO_LOCAL:
                data = bytes(self.read(bank, c + i) for i in range(length))
                self.write_local(a, data.ljust(self.size * width, b"\0"))
            elif direction == Direction.LOCAL_TO_DRAM:
                for i, byte in enumerate(self.read_local(a, width)[:length]):
                    self.write(bank, c + i, byte)
            elif direction == Direction.LOCAL_TO_ACCUMULATORS:
                zero_point = self.own[Register.INPUT_ZERO_POINT]
                self.accumulate(step, c, self.read_values(a, step.mode, self.size, zero_point))
            else:
                values = self.output_stage(*self.read("acc", c))
                self.write_local(a, b"".join((x % 256**width).to_bytes(width, "little") for x in values))
        return step.inner * step.outer * width * (self.latency if step.unit == "dma" else 1)

    def gather(self, step):
        width, own = WIDTHS[step.mode], self.own
        bank, length = "dram1" if step.flags & SECOND_BANK else "dram0", step.b * width

        def row(index, inner):
            first = step.c + inner * own[Register.C_INNER] + index * own[Register.C_OUTER]
            return range(first, first + length)

        for index, inner in product(range(own[Register.INDEX_LIMIT]), range(step.inner)):
            step.reads.update((bank, address) for address in row(index, inner))
        for outer, inner in product(range(step.outer), range(step.inner)):
            word = bytes(
                self.read(f"dram{step.flags & 1}", own[Register.INDEX_ADDRESS] + 4 * outer + i)
                for i in range(4)
            )
            if not 0 <= (index := int.from_bytes(word, "little", signed=True)) < own[Register.INDEX_LIMIT]:
                raise Stopped("an index is out of range")
            data = bytes(self.read(bank, address) for address in row(index, inner))
            target = step.a + inner * own[Register.A_INNER] + outer * own[Register.A_OUTER]
            self.write_local(target, data.ljust(self.size * width, b"\0"))
        return (step.inner * step.outer * width + math.ceil(4 * step.outer / self.size)) * self.latency

    def output_stage(self, values, is_extremum):
        if mode := self.own[Register.RESCALE]:
            if is_extremum:
                raise Stopped("rescales a min or max")
            values = [rescale(mode, *lane) for lane in zip(values, *self.read("rescale"), strict=True)]
        low, high = self.own[Register.CLAMP_LOW], self.own[Register.CLAMP_HIGH]
        values = [min(max(x + self.own[Register.OUTPUT_ZERO_POINT], low), high) for x in values]
        if self.own[Register.LOOKUP] == LookupMode.NONE:
            return values
        self.step.reads.update(("table", entry) for entry in range(513))
        if self.own[Register.LOOKUP] == LookupMode.DIRECT:
            return [self.read("table", x - low) for x in values]
        return [self.interpolate(x) for x in values]

    def interpolate(self, value):
        entry, offset = divmod(value + 2**15, 128)
        base = self.read("table", entry)
        return wrap(base + (wrap(self.read("table", entry + 1) - base, 16) * offset + 64) // 128, 16)

    def load_stage(self, step):
        width = WIDTHS[step.mode]
        if step.flags & TABLE:
            for i, value in enumerate(self.read_values(step.a, step.mode, step.inner)):
                self.write("table", step.b + i, value)
            return math.ceil(step.inner * width / self.size)
        multipliers = self.read_values(step.a, step.mode, self.size)
        self.write("rescale", 0, (multipliers, self.read_values(step.a + width, Element.INT8, self.size)))
        return width + 1

    def simd(self, step):
        for a, b, c in self.positions(step):
            right, mark = ([step.c] * self.size, False) if step.flags & IMMEDIATE else self.read("acc", c)
            left = right
            if step.mode != Simd.MOVE:
                left, mark = self.read("acc", b)[0], step.mode in EXTREMA
            if step.mode in REDUCTIONS:
                values = [REDUCTIONS[step.mode](left[: step.c])] * self.size
            else:
                values = map(LANE_WISE[step.mode], left, right)
            self.write("acc", a, ([wrap(x) for x in values], mark))
        return step.inner * step.outer
