"""The core agrees with the plain model on values, cycles, faults and races."""

import re

import numpy as np
import pytest

from reference_compiler.emulator import RaceError, run_program
from tests.reference_compiler.emulator.agreement import agree
from tests.reference_compiler.emulator.assembly import (
    assemble,
    configure,
    drain,
    load,
    load_weights,
    mat_mul,
    store,
)
from tests.reference_compiler.emulator.random_programs import random_program


@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("threads", [1, 2])
def test_random_programs(threads, count):
    """Most of those with two threads race, so this also compares what stale reads see."""
    ran = sum(bool(agree(random_program(seed, threads), latency=1 + seed % 5)) for seed in range(count))
    assert ran > 0.7 * count


@pytest.mark.parametrize("count", [200, pytest.param(1500, marks=pytest.mark.full)])
def test_the_race_check_finds_a_race_exactly_when_there_is_one(count):
    racy = sound = 0
    for seed in range(count):
        program = random_program(seed, threads=2, length=8, wait_rate=0.85)
        if not (plain := agree(program)):
            continue
        if races := plain.races():
            with pytest.raises(RaceError) as raised:
                run_program(program, [])
            pair = tuple(map(int, re.findall(r"instruction (\d+)", str(raised.value))))
            assert pair in races
            if place := re.match(r"race on (\w+)\[(\d+)\]", str(raised.value)):
                assert (place[1], int(place[2])) in races[pair]
            racy += 1
        else:
            slow = run_program(program, [], dram_latency=50)
            np.testing.assert_array_equal(slow.outputs, plain.outputs())
            sound += 1
    assert min(racy, sound) > 0.25 * count


@pytest.mark.parametrize("length", [64, 65, 150])
def test_a_long_row_of_products(length):
    """The core multiplies a row in parts."""
    rows = [*configure(a_inner=1, c_inner=4), load(0, 0, length), *configure(c_inner=1), load_weights(3)]
    rows += [mat_mul(0, 0, length), mat_mul(0, 0, length, adds=True)]
    rows += [*configure(clamp_low=-(2**31), clamp_high=2**31 - 1), drain(0, 0, length)]
    rows += [*configure(c_inner=4), store(0, 0, length)]
    constants = np.random.default_rng(0).bytes(4 * length)
    assert agree(assemble(rows, constants, output_bytes=4 * length, accumulator_depth=256))
