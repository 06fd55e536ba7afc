"""Short spans of bytes, eight at a time. A span is about one vector, too short for LLVM's own loops."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from reference_compiler.emulator.core.jit import compiled
from reference_compiler.emulator.state import Bytes

_WORD = 8
_EACH_BYTE = 0x0101010101010101
_TOP_BITS = ~(0x7F * _EACH_BYTE)


@compiled
def find(memory: Bytes, first: int, length: int, value: int) -> int:
    """The address of the span's first byte that holds `value`, or -1."""
    end = first + length
    while first + _WORD <= end:
        differences = _read(memory, first) ^ value * _EACH_BYTE
        # Only a byte of 0 gains its top bit when it loses 1.
        if (differences - _EACH_BYTE) & ~differences & _TOP_BITS:
            break
        first += _WORD
    for address in range(first, end):
        if memory[np.uint64(address)] == value:
            return address
    return -1


@compiled
def copy(target: Bytes, to: int, source: Bytes, first: int, length: int) -> None:
    """Between two memories."""
    if length < _WORD:
        for byte in range(length):
            target[to + byte] = source[first + byte]
        return
    for byte in range(0, length, _WORD):
        start = min(byte, length - _WORD)
        _write(target, to + start, _read(source, first + start))


@compiled
def fill(memory: Bytes, first: int, length: int, value: int) -> None:
    if length < _WORD:
        for byte in range(length):
            memory[first + byte] = value
        return
    for byte in range(0, length, _WORD):
        _write(memory, first + min(byte, length - _WORD), value * _EACH_BYTE)


def _read_word(_typing_context: Any, memory: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_at(context, builder, signature, arguments), align=1)

    return types.int64(memory, address), generate


def _write_word(_typing_context: Any, memory: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_at(context, builder, signature, arguments), align=1)

    return types.void(memory, address, word), generate


_read, _write = intrinsic(_read_word), intrinsic(_write_word)


def _word_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    memory, first = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        for address in (first, builder.add(first, first.type(_WORD - 1))):
            cgutils.do_boundscheck(context, builder, address, memory.nitems)
    return builder.bitcast(builder.gep(memory.data, [first]), ir.IntType(8 * _WORD).as_pointer())
