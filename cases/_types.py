"""The quantised types, and the same place in the range of each."""

ALL = ("int8", "int16", "uint8")
EIGHT_BIT = ("int8", "uint8")
SIGNED = ("int8", "int16")
PLAIN = ("integer", "bool")
"""The types without a scale."""
EVERY = (*ALL, *PLAIN)

WIDE = (-(2**30), 2**30 - 1)
"""A range of integers that fills all four bytes, and that float32 does not hold exactly."""

LIMITS = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767)}


def zero_point(dtype, as_int8):
    """TFLite's wider types are symmetric."""
    return {"int8": as_int8, "uint8": as_int8 + 128}.get(dtype, 0)


def code(dtype, as_int8):
    """The lowest and highest int8 codes give the lowest and highest of the type."""
    lowest, highest = LIMITS[dtype]
    return lowest + (as_int8 + 128) * ((highest - lowest) // 255)


def scale(dtype, as_int8):
    """The scale that spans the same real range."""
    return as_int8 / 256 if dtype == "int16" else as_int8


def source(g, shape, **scaling):
    """An input whose values use the whole width of the graph's type."""
    return g.input(shape, **({"range": WIDE} if g.dtype == "integer" else scaling))
