import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from npu_conformance.ethos_u.errors import ProgramFault
from npu_conformance.ethos_u.operations import RoundingMode
from npu_conformance.ethos_u.output_stage import rescale
from npu_conformance.ethos_u.rules import Reading, Rule
from npu_conformance.oracles import load_oracle
from reference_compiler.tflite.model import Model, Operator, Quantization, Tensor
from reference_compiler.tflite.writer import write_model
from tests.npu_conformance.ethos_u import streams
from tests.npu_conformance.ethos_u.streams import OUTPUT, commands, copy, dma, feature_map, kernel, run

HALF = Fraction(1, 2)


def rounded(product, shift, mode):
    if mode is RoundingMode.TRUNCATE:
        return math.trunc(Fraction(product, 2**shift))
    if mode is RoundingMode.NATURAL or shift <= 31:
        return math.floor(Fraction(product, 2**shift) + HALF)
    once = Fraction(math.floor(Fraction(product, 2**31) + HALF), 2 ** (shift - 31))
    return math.floor(once + HALF) if once >= 0 else math.ceil(once - HALF)


@pytest.mark.parametrize("mode", RoundingMode)
def test_a_rescale_is_exact_however_wide_its_product(mode):
    draw = random.Random(0)
    for _ in range(1000):
        value = draw.randint(-(2 ** (bits := draw.randint(1, 41))), 2**bits)
        multiplier = draw.choice([2**30, 2**32 - 1, draw.randrange(2**32)])
        shift = min(bits + draw.randint(0, 33), 63)
        assert rescale(np.array([value]), multiplier, shift, mode) == rounded(value * multiplier, shift, mode)


def row(values, dtype, outputs=None, result=None, before=b"", constants=bytes(16), **registers):
    """Runs one operation along a row, under a reading that is given later."""
    given = np.array(values, dtype)
    shape = (1, 1, given.size) if given.ndim == 2 else (1, given.size, 1)
    outputs, result = outputs or len(given), result or dtype
    stream = before + kernel(shape, dtype, result=((1, outputs, 1), result), **registers)
    return lambda reading: run(stream, given, constants, reading=reading).view(result)[:outputs].tolist()


def with_scalar(values, dtype, scalar, **registers):
    second = feature_map("IFM2", 0, (1, 1, 1), dtype) + commands(IFM2_BROADCAST=0x80, IFM2_SCALAR=scalar)
    return row(values, dtype, before=second, **registers)


def dma_planes(reading):
    stream = dma(0, OUTPUT, 1, (1, 1 | 2 << 9), DMA0_SIZE0=2, DMA0_SIZE1=2, DMA0_SKIP0=1, DMA0_SKIP1=2)
    return run(stream, [1, 2, 3, 4], accelerator="ethos-u65-256", reading=reading)[:9].tolist()


def jobs(reading):
    """Only the second block of a tall pool reads the row that the copy writes last."""
    tall = {"KERNEL_HEIGHT_M1": 8, "KERNEL_STRIDE": 0x200, "IFM_HEIGHT0_M1": 11}
    stream = copy(0, 0x200, (12, 1, 16)) + copy(0x200, OUTPUT, (2, 1, 16), **tall, BLOCKDEP=2)
    try:
        run(stream, reading=reading)
    except ProgramFault:
        return "races"
    return "passes"


def sum_of_bricks(reading):
    stream = streams.kernel(
        (1, 1, 4), result=((1, 1, 1), "int32"), IFM_PRECISION=0x41, POOL=streams.REDUCE_SUM
    )
    try:
        return streams.run(stream, [1, 2, 3, 4], accelerator="ethos-u65-512", reading=reading)[0]
    except ProgramFault:
        return "refused"


def narrow_factor(reading):
    second = feature_map("IFM2", 0, (1, 1, 1), "int8")
    try:
        return row([259], "int16", before=second, ELEMENTWISE=streams.MUL)(reading)
    except ProgramFault:
        return "refused"


def from_litert(name, values):
    x, y = (Tensor("", (len(values),), "int16", Quantization.per_tensor(2.0**-bits, 0)) for bits in (12, 15))
    model = write_model(Model((Operator(name, (x,), (y,)),), (x,), (y,)))
    return load_oracle("litert").run(model, [(np.array(values, "int16"),)])[0][0].tolist()


@pytest.mark.parametrize(("name", "activation"), [("TANH", 3), ("LOGISTIC", 4)])
def test_the_built_in_curves_are_tflite_s(name, activation):
    values = range(-32768, 32768, 33)
    program = row(values, "int16", ACTIVATION=activation, OFM_SCALE=3, POOL=streams.AVERAGE_POOL)
    assert program(Reading()) == from_litert(name, values)


PAIRS = {"KERNEL_WIDTH_M1": 1, "IFM_PAD_RIGHT": 1}
RAMP = np.tile(np.array([100, 1], "<i2"), 512)
STEEP = np.tile(np.array([32767, 2], "<i2"), 512)
LOAD_RAMP = dma(0, 22 * 1024, 2048, (0, streams.SHRAM)) + commands(DMA_WAIT=0)

READINGS = {
    Rule.ACCUMULATOR_OVERFLOW: (
        row([[2**30] * 3], "int32", OFM_SCALE=(1, 30), POOL=streams.REDUCE_SUM),
        [-1],
        [3],
    ),
    Rule.WIDE_OVERFLOW: (with_scalar([2**30], "int32", 3, ELEMENTWISE=streams.MUL), [2**31 - 1], [-(2**30)]),
    Rule.MAX_POOL_PADDING: (row([-5, -7], "int8", **PAIRS, POOL=streams.MAX_POOL), [-5, -7], [-5, 0]),
    Rule.MAX_POOL_SCALE: (row([8], "int8", OFM_SCALE=(1, 1), POOL=streams.MAX_POOL), [8], [4]),
    Rule.PADDED_AVERAGE: (row([-1, -2], "int8", **PAIRS, POOL=streams.AVERAGE_POOL), [-2, -2], [-1, -2]),
    Rule.OPERAND_ROUNDING: (
        with_scalar([-1], "int8", 0, IFM_PRECISION=0x101, OPA_SCALE=(2**11, 12), ELEMENTWISE=streams.ADD),
        [-1],
        [0],
    ),
    Rule.WIDE_OPERAND_SCALE: (
        with_scalar([5], "int32", 1, OPA_SCALE=2, OPB_SCALE=3, ELEMENTWISE=streams.SUB),
        [7],
        [4],
    ),
    Rule.NARROW_FACTOR: (narrow_factor, [259 * 3], "refused"),
    Rule.SUM_OF_BRICKS: (sum_of_bricks, "refused", 10),
    Rule.LEAKY_RELU: (row([-3, 3], "int8", OFM_SCALE=2, ELEMENTWISE=streams.LRELU), [-6, 3], [-3, 6]),
    Rule.SHIFT_AMOUNT: (with_scalar([3], "int32", 33, ELEMENTWISE=streams.SHL), [6], [0]),
    Rule.TABLE_OVERFLOW: (
        row([64], "int16", before=LOAD_RAMP, constants=STEEP, ACTIVATION=16, POOL=streams.AVERAGE_POOL),
        [32767],
        [-32768],
    ),
    Rule.INTERPOLATION: (
        row([63, 64], "int16", before=LOAD_RAMP, constants=RAMP, ACTIVATION=16, POOL=streams.AVERAGE_POOL),
        [100, 101],
        [100, 100],
    ),
    Rule.BUILT_IN_CURVES: (
        row([1000], "int16", ACTIVATION=3, OFM_SCALE=3, POOL=streams.AVERAGE_POOL),
        from_litert("TANH", [1000]),
        [round(32768 * math.tanh(1000 / 4096))],
    ),
    Rule.DMA_PLANES: (dma_planes, [1, 0, 2, 0, 3, 0, 4, 0, 0], [1, 0, 2, 0, 0, 0, 3, 0, 4]),
    Rule.JOBS: (jobs, "races", "passes"),
}


@pytest.mark.parametrize("rule", Rule, ids=lambda rule: rule.label)
def test_each_unconfirmed_rule_can_be_read_either_way(rule):
    program, adopted, rival = READINGS[rule]
    reading = Reading()
    assert program(reading) == adopted
    assert rule in reading.consulted
    assert program(Reading(frozenset([rule]))) == rival


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (row([0, 1, 255, -1], "int32", ELEMENTWISE=streams.CLZ), [32, 31, 24, 0]),
        (with_scalar([3, 2**30], "int32", 1, ELEMENTWISE=streams.SHL), [6, -(2**31)]),
        (with_scalar([5, -5], "int32", 1, ELEMENTWISE=streams.SHR), [3, -2]),
        (with_scalar([7], "int32", 2, OFM_SCALE=(9, 1), OFM_ZERO_POINT=5, ELEMENTWISE=streams.MUL), [7]),
        (row([1, 2], "int8", 4, IFM_UPSCALE=1, POOL=streams.AVERAGE_POOL), [1, 1, 2, 2]),
        (row([1, 2], "int8", 3, IFM_UPSCALE=2, IFM_ZERO_POINT=-4, POOL=streams.AVERAGE_POOL), [5, 0, 6]),
        (row([1, 2, 3], "int8", IFM_WIDTH0_M1=0, IFM_BASE0=2, POOL=streams.AVERAGE_POOL), [3, 1, 2]),
        (row([[4, 4]], "int32", OFM_SCALE=(3, 1), POOL=streams.REDUCE_SUM), [12]),
    ],
    ids=[
        "clz",
        "shl wraps",
        "shr rounds",
        "32 bits only shift",
        "nearest",
        "zeros",
        "right tile",
        "depth sum",
    ],
)
def test_a_settled_rule(program, expected):
    assert program(Reading()) == expected


def test_a_shift_or_a_table_that_stays_in_range_costs_no_second_run():
    reading = Reading()
    assert with_scalar([3], "int32", 31, ELEMENTWISE=streams.SHL)(reading) == [-(2**31)]
    READINGS[Rule.INTERPOLATION][0](reading)
    assert reading.consulted == {Rule.INTERPOLATION}


def test_shr_with_too_large_an_amount():
    program = with_scalar([8], "int32", 65, ELEMENTWISE=streams.SHR)
    assert (program(Reading()), program(Reading(frozenset([Rule.SHIFT_AMOUNT])))) == ([4], [0])


def test_the_manual_lists_the_unconfirmed_rules():
    manual = (Path(__file__).parents[3] / "docs/ethos-u.md").read_text(encoding="utf-8")
    assert "".join(f"| `{rule.label}` | {rule.adopted} | {rule.rival} |\n" for rule in Rule) + "\n" in manual
