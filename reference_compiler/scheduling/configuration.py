"""Adds the Configure instructions that one thread's instructions need."""

from __future__ import annotations

import numpy as np

from reference_compiler.ir.instructions import ANY, FIELDS
from reference_compiler.machine.encoding import Rows
from reference_compiler.machine.isa import Field, Opcode
from reference_compiler.numerics.fixed_point import Integers

# Plain integers, because numpy converts enum members slowly.
_OPCODE, _MODE, _C, _CONFIGURE = map(int, (Field.OPCODE, Field.MODE, Field.C, Opcode.CONFIGURE))


def configure(wanted: Rows) -> tuple[Rows, Integers]:
    """Sets a register only where an instruction needs another value than it holds.

    Also gives the new index at which each instruction's Configures start, and then the new length.
    """
    # By register first, so that neighbours in these lists are one register's successive values.
    registers, users = np.nonzero(wanted.T[FIELDS:] != ANY)
    values = wanted[users, FIELDS + registers]
    held = np.zeros(len(values), np.int64)
    held[1:] = values[:-1] * (registers[1:] == registers[:-1])
    (changes,) = (values != held).nonzero()
    changes = changes[users[changes].argsort(kind="stable")]

    starts = np.zeros(len(wanted) + 1, np.int64)
    np.cumsum(np.bincount(users[changes], minlength=len(wanted)) + 1, out=starts[1:])
    rows = np.zeros((starts[-1], FIELDS), np.int64)
    rows[starts[1:] - 1] = wanted[:, :FIELDS]
    places = users[changes] + np.arange(len(changes))
    rows[places, _OPCODE], rows[places, _MODE], rows[places, _C] = (
        _CONFIGURE,
        registers[changes],
        values[changes],
    )
    return rows, starts
