"""Each faulty program stands beside the same program mended."""

import pytest

from npu_conformance.ethos_u.errors import InvalidPayload, ProgramFault
from tests.npu_conformance.ethos_u.streams import (
    ABS,
    ADD,
    OUTPUT,
    REDUCE_SUM,
    SHRAM,
    commands,
    copy,
    dma,
    feature_map,
    kernel,
    run,
)

FETCH = dma(0, 0x200, 256, regions=(0, 1))
LAST_ROW = 0x200 + 3 * 64


def lookup(shram_bytes):
    return dma(0, shram_bytes - 2048, 256, (0, SHRAM)) + commands(DMA_WAIT=0) + copy(0, 0x200, ACTIVATION=16)


def wide(**registers):
    return kernel((2, 2, 4), "int16", **registers, POOL=1)


def bricks(shape=(4, 1, 16), **registers):
    return copy(0, OUTPUT, shape, IFM_PRECISION=0x41, **registers)


def add(dtype, **registers):
    return feature_map("IFM2", 0, (2, 2, 4), dtype) + kernel((2, 2, 4), "int16", **registers, ELEMENTWISE=ADD)


def depth_sum(channels):
    return kernel((1, 1, 4), result=((1, 1, channels), "int8"), POOL=REDUCE_SUM)


FAULTS = {
    "deep sum": (depth_sum(2), depth_sum(1), "sums over the depth into 2 channels, not one"),
    "odd address": (wide(source=1), wide(source=2), "IFM at address 0x1 .* not a multiple of 2"),
    "odd stride": (wide(OFM_STRIDE_X=9), wide(OFM_STRIDE_C=9), "STRIDE_X of 9, which is not a multiple of 2"),
    "unaligned tile": (
        bricks(IFM_HEIGHT0_M1=1, IFM_BASE2=0x43),
        bricks(IFM_BASE2=0x43),
        "IFM at address 0x43 .* not a multiple of 16",
    ),
    "rows of bricks": (bricks(IFM_STRIDE_Y=19), bricks((1, 1, 16), IFM_STRIDE_Y=19), "STRIDE_Y of 19"),
    "planes of bricks": (bricks((1, 1, 17), IFM_STRIDE_C=24), bricks(IFM_STRIDE_C=24), "STRIDE_C of 24"),
    "two cores": (copy(0, OUTPUT, PARALLEL_MODE=1), copy(0, OUTPUT), "two cores, and ethos-u55-128 has one"),
    "two types": (add("int8"), add("int16"), "an IFM of int16 and an IFM2 of int8"),
    "output over itself": (
        copy(0, OUTPUT, OFM_STRIDE_Y=0),
        copy(0, OUTPUT, IFM_STRIDE_Y=0),
        "OFM at address 0x1000 of region 1 that overwrites itself: its 256 elements share 64 places",
    ),
    "DMA over its source": (dma(0, 16, 256), dma(0, 0, 256), "over its own source, at address 0x10 of"),
    "read beyond the end": (
        copy(0x1F01, OUTPUT),
        copy(0, OUTPUT),
        r"NPU_OP_POOL at 0x\w+ reads its IFM out of bounds, at address 0x2000 of region 1",
    ),
    "write before the start": (
        copy(0, 0x80, OFM_STRIDE_Y=-64),
        copy(0, 0x400, OFM_STRIDE_Y=-64),
        "writes its OFM out of bounds, at address -0x40 of region 1",
    ),
    "no such region": (copy(0, OUTPUT, IFM_REGION=5), copy(0, OUTPUT, IFM_REGION=0), "of region 5, a region"),
    "write to constants": (dma(0, 0, 16, (1, 0)), dma(0, 0, 16, (0, 1)), "region 0, which holds constants"),
    "unwritten input": (copy(1, OUTPUT), copy(0, OUTPUT), "IFM at address 0x100 of region 1, which nothing"),
    "unwritten bytes through a DMA": (
        dma(16, 0x200, 256) + commands(DMA_WAIT=0) + copy(0x200, OUTPUT),
        dma(0, 0x200, 272) + commands(DMA_WAIT=0) + copy(0x200, OUTPUT),
        "IFM at address 0x2f0 of region 1, which nothing wrote",
    ),
    "table never loaded": (
        copy(0, OUTPUT, ACTIVATION=16),
        lookup(24 * 1024),
        "reads its table at address 0x5800 of SHRAM, which nothing wrote",
    ),
    "unaligned DMA": (dma(8, 0x200, 16), dma(16, 0x200, 16), "source at address 0x8 .* not a multiple of 16"),
    "unaligned bricks": (
        copy(0, OUTPUT + 8, OFM_PRECISION=0x141),
        copy(0, OUTPUT, OFM_PRECISION=0x141),
        "OFM at address 0x1008 .* not a multiple of 16",
    ),
    "no DMA wait": (
        FETCH + copy(0x200, OUTPUT),
        FETCH + commands(DMA_WAIT=0) + copy(0x200, OUTPUT),
        r"IFM at address 0x200 of region 1 while NPU_OP_DMA_START at 0x0020 .* NPU_OP_DMA_WAIT is missing",
    ),
    "no kernel wait": (
        copy(0, 0x200) + copy(0, OUTPUT) + dma(0x200, 0x400, 16),
        copy(0, 0x200) + copy(0, OUTPUT) + commands(KERNEL_WAIT=1) + dma(0x200, 0x400, 16),
        "source at address 0x200 .* may still be writing its OFM there: NPU_OP_KERNEL_WAIT is missing",
    ),
    "a wait that leaves too much": (
        copy(0, OUTPUT) + commands(KERNEL_WAIT=1) + dma(0, 0, 16, (0, 1)),
        copy(0, OUTPUT) + commands(KERNEL_WAIT=0) + dma(0, 0, 16, (0, 1)),
        "writes its destination at address 0x0 .* may still be reading its IFM",
    ),
    "BLOCKDEP": (
        copy(0, 0x200) + copy(LAST_ROW - 64, OUTPUT, (2, 4, 16), BLOCKDEP=2),
        copy(0, 0x200) + copy(LAST_ROW - 64, OUTPUT, (2, 4, 16), BLOCKDEP=1),
        "IFM at address 0x280 .* BLOCKDEP 2 is too large",
    ),
    "output over its own input": (
        copy(64, 128, (3, 4, 16)),
        copy(64, 0, (3, 4, 16)) + kernel((4, 4, 16), target=0, ELEMENTWISE=ABS),
        "IFM at address 0x80 of region 1, which an earlier block of its own OFM overwrites",
    ),
}


@pytest.mark.parametrize(("faulty", "mended", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_command_and_the_address(faulty, mended, message):
    run(mended)
    with pytest.raises(ProgramFault, match=message):
        run(faulty)


@pytest.mark.parametrize(
    ("register", "message"),
    [
        ("WEIGHT_BASE", "weights at address 0x18 of region 0, which is not a multiple of 16"),
        ("WEIGHT_LENGTH", "24 bytes of weights"),
        ("SCALE_LENGTH", "24 bytes of scales"),
    ],
)
def test_weights_and_scales_come_in_multiples_of_16(register, message):
    with pytest.raises(ProgramFault, match=message):
        run(kernel((1, 1, 1), **{"WEIGHT_LENGTH": 16, "SCALE_LENGTH": 16, register: 24}, CONV=0))


def test_a_u65_aligns_a_dma_only_in_shram():
    run(dma(1, 0x203, 5), accelerator="ethos-u65-256")
    with pytest.raises(ProgramFault, match="0x8 of SHRAM, which is not a multiple of 16"):
        run(dma(1, 8, 16, (0, SHRAM)), accelerator="ethos-u65-256")


@pytest.mark.parametrize(("dtype", "accelerator"), [("int32", "ethos-u55-128"), ("int8", "ethos-u65-512")])
def test_some_sums_over_the_depth_read_no_bricks(dtype, accelerator):
    def summed(dtype, flags):
        layout = feature_map("IFM", 0, (1, 1, 4), dtype, flags)
        stream = kernel((1, 1, 4), dtype, result=((1, 1, 1), "int32"))
        return stream + layout + commands(POOL=REDUCE_SUM)

    run(summed("int8", 0x40))
    run(summed(dtype, 0), accelerator=accelerator)
    with pytest.raises(ProgramFault, match=f"{dtype} in bricks, which {accelerator} does only in NHWC"):
        run(summed(dtype, 0x40), accelerator=accelerator)


def test_interleaved_maps_do_not_race():
    halves = {"shape": (4, 4, 8), "IFM_STRIDE_X": 16, "IFM_STRIDE_Y": 64, "OFM_STRIDE_X": 16}
    run(copy(0, 0, **halves, OFM_STRIDE_Y=64) + copy(8, OUTPUT, **halves, BLOCKDEP=3, OFM_STRIDE_Y=64))


def test_a_job_needs_the_first_32_rows_of_its_window():
    def pooled(rows):
        tall = {"KERNEL_HEIGHT_M1": rows - 1, "IFM_HEIGHT0_M1": rows - 1}
        return copy(0, 0x200, (rows, 1, 1)) + copy(0x200, OUTPUT, (1, 1, 1), **tall, BLOCKDEP=1)

    run(pooled(33))
    with pytest.raises(ProgramFault, match="BLOCKDEP 1 is too large"):
        run(pooled(32))


def test_a_u65_has_two_transfers_in_flight():
    stream = FETCH + dma(0, 0x400, 16, (0, 1)) + copy(0x200, OUTPUT)
    run(stream)
    with pytest.raises(ProgramFault, match="NPU_OP_DMA_WAIT is missing"):
        run(stream, accelerator="ethos-u65-256")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (copy(0, OUTPUT, BLOCKDEP=1), "may still be reading its table there: BLOCKDEP 1"),
        (copy(0, OUTPUT) + copy(0, OUTPUT, ACTIVATION=16), "reads its table .* which nothing wrote"),
    ],
    ids=["in flight", "afterwards"],
)
def test_the_smallest_shram_loses_its_tables(rest, message):
    run(lookup(24 * 1024) + rest)
    with pytest.raises(ProgramFault, match=message):
        run(lookup(16 * 1024) + rest, accelerator="ethos-u55-64")


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (b"\4\0\0\0", "unknown command 0x0004 at 0x0000"),
        (kernel((1, 1, 1), ELEMENTWISE=10), r"NPU_OP_ELEMENTWISE at 0x\w+ has 10 as its elementwise mode"),
        (copy(0, OUTPUT, ACC_FORMAT=2), "has 2 as its ACC_FORMAT, which is unknown or not emulated"),
        (copy(0, OUTPUT, IFM_PAD_TOP=4), "no input is left"),
        (kernel((1, 1, 1), WEIGHT_LENGTH=16, SCALE_LENGTH=16, CONV=0), "weights at address 0x0 of region 0"),
    ],
    ids=range(5),
)
def test_what_cannot_be_decoded_is_refused_by_name(stream, message):
    with pytest.raises(InvalidPayload, match=message):
        run(stream)


def test_strides_of_zero_do_not_let_a_huge_map_through():
    sizes = {f"{name}_M1": 65535 for name in ("OFM_HEIGHT", "OFM_WIDTH", "IFM_HEIGHT0", "IFM_WIDTH0")}
    with pytest.raises(ProgramFault, match="more than all of memory holds"):
        run(copy(0, OUTPUT, **sizes, IFM_STRIDE_X=0, IFM_STRIDE_Y=0))
