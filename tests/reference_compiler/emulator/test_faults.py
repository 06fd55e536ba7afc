"""A program that breaks a rule gets an error that names the instruction and the address."""

import re
from dataclasses import replace

import pytest

from reference_compiler.emulator import MachineError, run_program
from reference_compiler.machine.isa import (
    INDICES_IN_SECOND_BANK,
    SECOND_BANK,
    Element,
    LookupMode,
    Opcode,
    RescaleMode,
    Simd,
)
from tests.reference_compiler.emulator.assembly import (
    assemble,
    configure,
    drain,
    fill,
    instruction,
    load,
    load_rescale,
    load_table,
    load_weights,
    mat_mul,
    simd,
    store,
)

READY = [*configure(a_inner=1, c_inner=1), load(0, 0, 8), fill(0, 0, 2)]
RESCALING = [load_rescale(0), *configure(rescale=RescaleMode.DOUBLE)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([load(0, 254)], "reads dram1[256], which nothing has written"),
        ([load(0, 0, bank=0)], "reads dram0[0], which nothing"),
        ([store(0, 7, 2)], "reads local[8], which nothing"),
        ([fill(0, 7, 1, Element.INT16)], "reads local[8], which nothing"),
        ([load_weights(5)], "reads local[8], which nothing"),
        ([load_rescale(4)], "reads local[8], which nothing"),
        ([load_table(7, 5)], "reads local[8], which nothing"),
        ([load_weights(0), mat_mul(0, 8)], "reads local[8], which nothing"),
        ([load_weights(0), mat_mul(0, 7, 1, Element.INT16)], "reads local[8], which nothing"),
        ([load_weights(0), mat_mul(0, 0, 3, adds=True)], "reads acc[2], which nothing"),
        ([fill(2, 0, adds=True)], "reads acc[2], which nothing"),
        ([drain(0, 2)], "reads acc[2], which nothing"),
        ([simd(Simd.ADD, 0, 2, 0)], "reads acc[2], which nothing"),
        ([simd(Simd.ADD, 0, 0, 2)], "reads acc[2], which nothing"),
        ([mat_mul(0, 0)], "reads the weight array, which nothing"),
        (
            [*configure(rescale=RescaleMode.SINGLE), drain(0, 0)],
            "reads the rescale parameters, which nothing",
        ),
        (
            [load_table(0, 2), *configure(lookup=1, clamp_high=9), drain(0, 0)],
            "reads table[2], which nothing",
        ),
        ([*configure(lookup=LookupMode.DIRECT, clamp_low=-600), drain(0, 0)], "addresses table[600]"),
        ([load_table(0, 2, first=512)], "addresses table[513]"),
        ([load(1023, 0, 2)], "addresses local[1024], outside the 1,024"),
        ([*configure(a_inner=-1), load(0, 0, 2)], "addresses local[-1]"),
        ([fill(64, 0)], "addresses acc[64]"),
        ([store(16381, 0)], "addresses dram0[16384]"),
        ([load(0, 2**32 - 1)], "addresses dram1[4294967298]"),
        ([store(255, 0, bank=1)], "writes dram1[255], which holds a constant"),
        (
            [*RESCALING, simd(Simd.MAX, 0), drain(0, 0)],
            "rescales acc[0], whose last operation was a min or max",
        ),
        ([*RESCALING, simd(Simd.LANE_MIN, 0, 0, 2, immediate=True), drain(0, 0)], "rescales acc[0]"),
        ([*RESCALING, simd(Simd.MIN, 0), simd(Simd.MOVE, 5), drain(0, 5)], "rescales acc[5]"),
        ([instruction(Opcode.GATHER, b=1)], "an index that is negative, or not below `index_limit`"),
        (
            [
                *configure(index_limit=1),
                instruction(Opcode.GATHER, INDICES_IN_SECOND_BANK | SECOND_BANK, b=1),
            ],
            "an index that is negative, or not below `index_limit`",
        ),
        ([*configure(index_limit=1), instruction(Opcode.GATHER, SECOND_BANK, b=1)], "reads dram0[0]"),
        ([*configure(index_limit=999, c_outer=20), instruction(Opcode.GATHER, b=1)], "dram0[19960], outside"),
        ([instruction(Opcode.SIMD, flags=8)], "has a flag"),
        ([instruction(Opcode.DATA_MOVE, flags=7)], "has a flag"),
        ([instruction(Opcode.SIMD, mode=len(Simd))], "has a mode"),
        ([instruction(Opcode.CONFIGURE, mode=200)], "has a mode"),
        ([mat_mul(0, 0, 1, Element.INT32)], "has a mode"),
        ([load_rescale(0, Element.INT16)], "has a mode"),
        (configure(rescale=4), "names no mode"),
        (configure(lookup=-1), "names no mode"),
        ([load(0, 0, 0)], "has counts"),
        ([load_weights(0, 5)], "has counts"),
        ([instruction(Opcode.SIMD, inner=2**16 - 1, outer=2**16 - 1)], "more than 16,777,216 positions"),
        ([load(0, 0, lanes=5)], "1 to 4 lanes"),
        ([simd(Simd.LANE_SUM, 0, 0, 5, immediate=True)], "1 to 4 lanes"),
        ([simd(Simd.LANE_SUM, 0, 0, 1)], "1 to 4 lanes"),
    ],
)
def test_the_last_instruction_faults(rows, message):
    program = assemble(READY + rows, number_of_threads=1)
    with pytest.raises(MachineError, match=re.escape(message)) as raised:
        run_program(program, [])
    assert str(raised.value).startswith(f"instruction {program.instruction_count - 1} `")


def test_a_min_or_max_may_leave_unscaled_and_be_rescaled_on_its_return():
    rows = [*READY, simd(Simd.MAX, 0), drain(0, 0), fill(0, 0), *RESCALING, drain(0, 0), store(0, 0)]
    assert run_program(assemble(rows, output_bytes=4), []).outputs[0].tolist() == [0, 0, 0, 0]


def test_too_much_work_is_refused_before_any_is_done():
    rows = [instruction(Opcode.SIMD, inner=4096, outer=4096)] * 300
    with pytest.raises(MachineError, match=r"instruction 256 .* passes the limit"):
        run_program(assemble(rows), [])


def test_every_byte_of_an_output_must_be_written():
    program = assemble([*READY, store(0, 0, lanes=3)], output_bytes=4)
    with pytest.raises(
        MachineError, match=r"no instruction wrote 1 of the 4 bytes of output 0, .* dram0\[3\]"
    ):
        run_program(program, [])


def test_nothing_survives_from_an_earlier_run():
    run_program(assemble(READY), [])
    with pytest.raises(MachineError, match="nothing has written"):
        run_program(assemble([store(0, 0)]), [])


@pytest.mark.parametrize("allowed", range(1, 20))
def test_a_wide_move_faults_at_its_first_wrong_byte(allowed):
    """The core looks at eight bytes at a time."""
    wide = {"element": Element.INT32, "lanes": 5}
    with pytest.raises(MachineError, match=r"reads dram1\[256\], which nothing"):
        run_program(assemble([load(0, 256 - allowed, **wide)], array_size=8), [])
    program = assemble([load(0, 100, **wide), store(100 - allowed, 0, bank=1, **wide)], array_size=8)
    with pytest.raises(MachineError, match=r"writes dram1\[100\], which holds a constant"):
        run_program(replace(program, constants_address=100), [])
