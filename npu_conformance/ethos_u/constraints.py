"""What the hardware asks of a single operation, whatever the data. A fault's message lacks its subject."""

from __future__ import annotations

import math

import numpy as np

from npu_conformance.ethos_u.errors import ProgramFault
from npu_conformance.ethos_u.maps import BRICK, SHRAM, Area, FeatureMap, place
from npu_conformance.ethos_u.memory import AddressSpace
from npu_conformance.ethos_u.operations import Dma, Function, Kernel, Operands
from npu_conformance.ethos_u.payload import Accelerator
from npu_conformance.ethos_u.rules import Reading, Rule

_ALIGNMENT = 16


def check_kernel(kernel: Kernel, accelerator: Accelerator, reading: Reading) -> None:
    """Its areas must be in bounds."""
    if kernel.cores > accelerator.cores:
        raise ProgramFault(f"has PARALLEL_MODE set for two cores, and {accelerator.name} has one")
    if kernel.function is Function.REDUCE_SUM:
        _check_sum(kernel, accelerator, reading)
    if isinstance(kernel.form, Operands):
        _check_types(kernel, kernel.form, reading)
    for source in (*kernel.input_maps, kernel.ofm):
        _check_map(source)
    for area in kernel.weights:
        _check_start(area)
    for area in (*kernel.weights, *kernel.scales):
        _check_length(area)
    _check_written_once(kernel.ofm)


def check_dma(dma: Dma, accelerator: Accelerator, memory: AddressSpace) -> None:
    """Its areas must be in bounds. U65 needs alignment only in SHRAM."""
    for area in (dma.source, dma.target):
        if not accelerator.is_u65 or area.region == SHRAM:
            _check_start(area)
    if not accelerator.is_u65 or dma.target.region == SHRAM:
        _check_length(dma.source)
    if found := memory.overlap([dma.target], [dma.source]):
        source, target = (
            (memory.regions[area.region].start + area.address, area.strides)
            for area in (dma.source, dma.target)
        )
        if source != target:
            raise ProgramFault(f"writes over its own source, at {place(dma.target.region, found[2])}")


def _check_sum(kernel: Kernel, accelerator: Accelerator, reading: Reading) -> None:
    if (depth := kernel.ofm.shape[2]) != 1:
        raise ProgramFault(f"sums over the depth into {depth} channels, not one")
    # Vela's Python core refuses both. Its C++ core avoids only the first.
    is_wide, has_two_cores = kernel.ifm.dtype.itemsize == 4, accelerator.cores > 1
    if kernel.ifm.bricks and (is_wide or (has_two_cores and not reading.takes_rival(Rule.SUM_OF_BRICKS))):
        raise ProgramFault(
            f"sums over the depth of {kernel.ifm.dtype} in bricks, which {accelerator.name} does only in NHWC"
        )


def _check_types(kernel: Kernel, operands: Operands, reading: Reading) -> None:
    first, second = kernel.ifm.dtype, operands.second_type
    if second is None or second == first:
        return
    # The headers make no exception, but released Velas do, for MEAN and PRELU.
    narrow_factor = kernel.function is Function.MUL and second.itemsize < first.itemsize
    if not narrow_factor or reading.takes_rival(Rule.NARROW_FACTOR):
        raise ProgramFault(f"has an IFM of {first} and an IFM2 of {second}")


def _check_map(source: FeatureMap) -> None:
    """A tile or a stride that no element uses may hold anything."""
    unit = _ALIGNMENT if source.bricks else source.dtype.itemsize
    rows, columns, channels = source.box
    for tile in source.areas((rows, columns, range(1))):
        _check_start(tile, unit)
        for axis, stride, used in (
            ("Y", source.stride_y, tile.shape[0] > 1),
            ("X", source.stride_x, tile.shape[1] > 1 and not source.bricks),
            ("C", source.stride_c, len(channels) > BRICK and source.bricks),
        ):
            if used and stride % unit:
                raise ProgramFault(
                    f"has its {source.role} at {place(tile.region, tile.address)} with a STRIDE_{axis} of "
                    f"{stride}, which is not a multiple of {unit}"
                )


def _check_start(area: Area, unit: int = _ALIGNMENT) -> None:
    if area.address % unit:
        start = place(area.region, area.address)
        raise ProgramFault(f"has its {area.role} at {start}, which is not a multiple of {unit}")


def _check_length(area: Area) -> None:
    if (length := area.shape[-1]) % _ALIGNMENT:
        start = place(area.region, area.address)
        raise ProgramFault(f"has {length} bytes of {area.role} at {start}, not a multiple of {_ALIGNMENT}")


def _check_written_once(ofm: FeatureMap) -> None:
    areas = ofm.areas()
    ends = [end for area in areas for end in area.ends()]
    marks = np.zeros(max(ends) + 1 - min(ends), np.uint8)
    for area in areas:
        area.view(marks, -min(ends))[...] = area.all_ones
    elements, places = math.prod(ofm.shape), np.count_nonzero(marks) // ofm.dtype.itemsize
    if places < elements:
        raise ProgramFault(
            f"has an OFM at {place(ofm.region, ofm.bases[0])} that overwrites itself: "
            f"its {elements:,} elements share {places:,} places"
        )
