import json
import random
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from reference_compiler.emulator import MachineError, run_program
from reference_compiler.emulator.profile import profile
from reference_compiler.machine.disassembly import disassemble
from reference_compiler.machine.program import InvalidProgram, PassLabel, Port, Program
from tests.reference_compiler.emulator import assembly as asm

PROGRAM = replace(
    asm.assemble(
        [*asm.configure(rescale=3), asm.load(0, 0, bank=0), *asm.on_thread_1(asm.wait(2), asm.store(8, 0))],
        constants=b"abc",
        inputs=(Port(0, (1, 4), "int8", 0, 0, 0.1, -3),),
        outputs=(Port(0, (), "int32", 0, 8),),
    ),
    labels=(PassLabel(("QUANTIZE",), 0), PassLabel(("CONV_2D", "RELU"), 99)),
    pass_of=np.array([0, 0, 1, 1], "<u4").tobytes(),
    dram_latency=8,
)
FILE = PROGRAM.to_bytes()
HEADER_BYTES = 28
DESCRIPTION_END = HEADER_BYTES + int.from_bytes(FILE[12:16], "little")


def with_description(text):
    """The file with another description and a checksum that matches, so that the loader reads on."""
    body = FILE[:12] + struct.pack("<I", len(text)) + FILE[16:HEADER_BYTES] + text + FILE[DESCRIPTION_END:-4]
    return body + struct.pack("<I", zlib.crc32(body))


def test_round_trip():
    assert Program.from_bytes(FILE) == PROGRAM
    assert PROGRAM.passes == (("QUANTIZE",), ("CONV_2D", "RELU"))


def test_the_listing():
    assert list(disassemble(PROGRAM)) == [
        "; small: 4×4 array, 2 thread(s), 4 instructions",
        "; input 0: int8[1, 4] at dram0[0], float32 on the host with scale 0.1 and zero point -3",
        "; output 0: int32[] at dram0[8]",
        "; constants: 3 bytes at dram1[0]",
        "; pass 0: QUANTIZE",
        "      0  t0  Configure rescale = float64",
        "      1  t0  DataMove int8 1×1: local[0] = dram0[0], 4 lanes",
        "; pass 1: CONV_2D + RELU",
        "      2  t1  Wait for 2 of the other thread",
        "      3  t1  DataMove int8 1×1: dram0[8] = local[0], 4 lanes",
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "a TFLite model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"PK\3\4" + bytes(40), "not a program file"),
        (FILE[:8] + b"\3" + FILE[9:], "has format 3, and this version reads formats 1 to 2"),
        (FILE + b"\n", "corrupt"),
        (with_description(b"{}"), "lacks 'architecture'"),
        (with_description(b"[" * 5000), "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(data, cause):
    with pytest.raises(InvalidProgram, match=cause):
        Program.from_bytes(data)


def test_every_truncation_and_every_changed_byte_is_refused():
    for index in range(1, len(FILE)):
        with pytest.raises(InvalidProgram, match="truncated"):
            Program.from_bytes(FILE[:index])
        with pytest.raises(InvalidProgram):
            Program.from_bytes(FILE[:index] + bytes([FILE[index] ^ 1 << index % 8]) + FILE[index + 1 :])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"code": bytes(17)}, "not a whole number"),
        ({"dram_used": (2**40, 3)}, "bytes used of DRAM bank 0"),
        ({"dram_used": (11, 3)}, "the end of output 0"),
        ({"dram_used": (12, 2)}, "the end of the constants"),
        ({"inputs": (Port(0, (4,), "int8", 1, 2),)}, "overlaps the constants"),
        ({"inputs": (Port(1, (4,), "int8", 0, 0),)}, "numbered from 0"),
        ({"inputs": (Port(0, (4,), "int8", 0, 0), Port(0, (4,), "uint8", 0, 4))}, "one shape and host type"),
        ({"outputs": PROGRAM.outputs * 2}, "one port each"),
        ({"dram_latency": 0}, "dram_latency"),
    ],
)
def test_a_program_cannot_contradict_itself(changes, cause):
    with pytest.raises(InvalidProgram, match=cause):
        replace(PROGRAM, **changes)


def slots(value):
    """Every container and key in a JSON value."""
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def test_a_mutated_description_is_refused_or_gives_a_usable_program():
    values = [
        None,
        True,
        -1,
        0,
        1,
        2,
        7,
        2**31,
        10**400,
        1.5,
        1e300,
        float("nan"),
        "",
        "int16",
        "\ud800",
        [],
        {},
        [0],
    ]
    rng, ran = random.Random(0), 0
    for _ in range(4000):
        description = json.loads(FILE[HEADER_BYTES:DESCRIPTION_END])
        for container, key in rng.sample(list(slots(description)), rng.randint(1, 2)):
            container[key] = rng.choice(values)
        try:
            program = Program.from_bytes(with_description(json.dumps(description).encode()))
        except InvalidProgram:
            continue
        assert "\n".join(disassemble(program)).encode()
        try:
            execution = run_program(
                program, [np.ones(port.shape, port.host_dtype) for port in program.inputs]
            )
        except MachineError:
            continue
        assert sum(entry.cycles for entry in profile(program, execution)) == execution.cycles
        ran += 1
    assert ran > 100
