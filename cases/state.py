"""Models that keep state, whose runs are a sequence: variables, streaming convolutions, LSTM and SVDF."""

import numpy as np

from npu_conformance import case

from ._types import ALL, EVERY, SIGNED, source


def _zeros(x):
    """The start that converters write: real zeros."""
    return np.array(x.zero_point)


@case(shape=[(), (5,), (2, 3, 4, 5), (2, 1, 3, 2, 3)], dtype=EVERY, cover=1, runs=8)
def variable_holds(g, shape):
    """A variable gives its initial value in the first run, and after that what the run before assigned."""
    return g.previous(source(g, shape))


@case(dtype=EVERY)
def variable_is_read_twice(g):
    """A read before the assignment finds the old value, and one after it the new."""
    x = source(g, (2, 3, 5))
    variable = g.variable(x.shape, like=x)
    before = g.read(variable)
    g.assign(variable, x)
    return before, g.read(variable)


@case(reader=["add", "conv", "reshape", "slice"], dtype=SIGNED)
def old_value_is_used_late(g, reader):
    """What was read must outlive the assignment, even where a compiler reads the variable in place."""
    x = g.conv2d(g.input((1, 4, 5, 3)), 8, 3)
    old = g.previous(x)
    readers = {
        "add": lambda: g.add(old, x),
        "conv": lambda: g.conv2d(old, 4, 3),
        "reshape": lambda: g.reshape(old, (20, 8)),
        "slice": lambda: g.slice(old, (0, 1, 0, 0), (1, 2, 5, 8)),
    }
    return readers[reader]()


@case(wiring=["apart", "chained", "twins"], count=[2, 5], dtype=EVERY, cover=2)
def several_variables(g, wiring, count):
    """Variables of one shape and type are still separate, even if they start the same."""
    held = [source(g, (2, 6))]
    initial = g.random.integers(0, 1, (2, 6)) if wiring == "twins" else "uniform"
    for _ in range(count):
        x = held[-1] if wiring == "chained" else g.input((2, 6), like=held[0])
        held.append(g.previous(x, initial))
    return held[1:]


@case(dtype=[*SIGNED, "integer"])
def variables_swap(g):
    """Each gets the other's old value, so neither assignment may be seen too early."""
    x = g.input((3, 7))
    first, second = (g.variable(x.shape, like=x) for _ in range(2))
    a, b = g.read(first), g.read(second)
    g.assign(first, b)
    g.assign(second, a)
    return g.maximum(a, x), g.minimum(b, x)


@case(dtype=SIGNED)
def variable_is_assigned_twice(g):
    """The last assignment counts, and a read between the two finds the first."""
    x = g.input((2, 9))
    variable = g.variable(x.shape, like=x)
    before = g.read(variable)
    g.assign(variable, x)
    between = g.read(variable)
    g.assign(variable, g.reverse_v2(x, [1]))
    return before, between


@case(dtype=SIGNED)
def variable_is_never_assigned(g):
    """It keeps its initial value."""
    x = g.input((2, 9))
    return g.add(g.read(g.variable(x.shape, like=x)), g.previous(x))


@case(cell=["average", "recurrent"], batch=[1, 3], dtype=ALL, cover=2, runs=8)
def variable_feeds_back(g, cell, batch):
    """The result is the next run's state, so an error of one step stays and grows."""
    x = g.input((batch, 12), range=(-1, 1))
    if cell == "average":
        variable = g.variable(x.shape, range=(-3, 3))
        y = g.add(g.mul(g.read(variable), g.constant((12,), "positive", range=(0, 0.9))), x, range=(-3, 3))
    else:
        drive = g.activation(g.fully_connected(x, 12), "tanh")
        variable = g.variable(x.shape, like=drive)
        y = g.activation(g.add(g.fully_connected(g.read(variable), 12, range=(-2, 2)), drive), "tanh")
    g.assign(variable, y)
    return y


@case(runs=6)
def variable_counts(g):
    """An int32 total, to which each run adds."""
    variable = g.variable((2, 5), dtype="integer", range=(2**24, 2**25))
    total = g.add(g.read(variable), g.input((2, 5), dtype="integer"))
    g.assign(variable, total)
    return total


@case(
    layer=["conv", "depthwise", "pool", "dense"],
    kernel=[3, 5, 9],
    frames=[1, 2, 3],
    batch=[1, 2],
    start=["zeros", "random"],
    dtype=ALL,
    cover=2,
)
def streaming_layer(g, layer, kernel, frames, batch, start):
    """A window over time, whose older frames wait in a variable."""
    x = g.input((batch, frames, 1, 10))
    window = g.delay_line(x, kernel - 1, initial=_zeros(x) if start == "zeros" else "uniform")
    if layer == "conv":
        return g.conv2d(window, 12, (kernel, 1), padding="valid")
    if layer == "depthwise":
        return g.depthwise_conv2d(window, (kernel, 1), padding="valid")
    if layer == "pool":
        return g.average_pool2d(window, (kernel, 1), 1)
    return g.fully_connected(g.reshape(window, (batch, -1)), 12)


@case(axis=[0, 1, 2, 3], length=[1, 7], dtype=EVERY, cover=1)
def delay_line_axis(g, axis, length):
    """The line runs along any axis, and is shorter or longer than what a run adds."""
    return g.delay_line(source(g, (2, 3, 2, 5)), length, axis)


@case(dtype=ALL, smoke=lambda: True)
def streaming_pair(g):
    """Two delay lines of one shape, each read by a convolution after its variable has been assigned."""
    x = g.input((2, 1, 1, 8))
    for _ in range(2):
        x = g.conv2d(g.delay_line(x, 2), 8, (3, 1), padding="valid")
    return x


@case(stride=[1, 3], mixed=[False, True], dtype=SIGNED, cover=2)
def wake_word(g, stride, mixed):
    """As micro-wake-word streams: a strided convolution, blocks of depthwise kernels, and a dense layer."""

    def window(x, length):
        return g.delay_line(x, length, initial=_zeros(x))

    x = g.reshape(g.input((1, stride, 20)), (1, stride, 1, 20))
    x = g.conv2d(window(x, 5 - stride), 16, (5, 1), (stride, 1), padding="valid", activation="relu")
    for kernels in [(3, 5), (2, 7)] if mixed else [(3,), (6,)]:
        parts = g.split_v(window(x, kernels[-1] - 1), [6, 10]) if mixed else [window(x, kernels[-1] - 1)]
        filtered = [
            g.depthwise_conv2d(
                g.strided_slice(part, np.s_[:, -taps:]), (taps, 1), padding="valid", range=(-4, 5)
            )
            for part, taps in zip(parts, kernels, strict=True)
        ]
        x = g.conv2d(g.concatenation(filtered) if mixed else filtered[0], 16, activation="relu")
    return g.activation(g.fully_connected(g.reshape(window(x, 3), (1, -1)), 6), "logistic")


@case(dtype=SIGNED)
def large_delay_line(g):
    """State that does not fit in on-chip memory."""
    return g.depthwise_conv2d(g.delay_line(g.input((1, 24, 40, 64)), 48), (3, 1), (4, 4), dilation=(24, 1))


def _sequence(g, batch, time, depth, time_major=False, **scaling):
    return g.input((time, batch, depth) if time_major else (batch, time, depth), "uniform", **scaling)


@case(
    batch=[1, 2, 3],
    time=[1, 2, 5],
    depth=[1, 7, 16, 33],
    units=[3, 8, 17, 32],
    time_major=[False, True],
    cover=2,
    smoke=[{"batch": 2, "time": 2, "depth": 7, "units": 8}],
)
def lstm_shapes(g, batch, time, depth, units, time_major):
    """Each row of the batch has an output and a cell of its own, which go on from one run to the next."""
    return g.lstm(_sequence(g, batch, time, depth, time_major), units, time_major)


@case(bits=[9, 10, 11, 12, 13, 14, 15], clip=[0, 0.7, 10], gain=[1, 4], cover=1)
def lstm_cell(g, bits, clip, gain):
    """The cell's scale chooses the tanh. It is clipped or saturates, and large weights saturate the gates."""
    return g.lstm(_sequence(g, 2, 6, 9), 12, cell_clip=clip, cell_scale=2.0**-bits, gain=gain)


@case(bits=[11, 13, 15], clip=[0, 0.3, 2.5, 10])
def lstm_cell_fills(g, bits, clip):
    """A steady input drives the cell to its clip or the end of int16, and the opposite one brings it back."""
    steady = g.random.integers(-127, 127, (1, 1, 6))
    codes = np.stack([np.repeat(steady * sign, 8, axis=1) for sign in (1, 1, -1, 1, -1)])
    x = g.input((1, 8, 6), codes, scale=0.02, zero_point=0)
    return g.lstm(x, 16, cell_clip=clip, cell_scale=2.0**-bits, gain=2)


@case(
    source=[-128, 0, 127],
    result={"centred": (-1, 1), "low": (-0.3, 1), "high": (-1, 0.3), "narrow": (-0.45, 0.5)},
    cover=1,
)
def lstm_zero_points(g, source, result):
    """The output state starts at its zero point, and is fed back clamped."""
    return g.lstm(_sequence(g, 2, 2, 10, zero_point=source), 9, range=result)


@case(time_major=[False, True], between=["nothing", "dense", "turn"])
def stacked_lstms(g, time_major, between):
    """Two of one shape, whose states must stay apart."""
    x = g.lstm(_sequence(g, 2, 3, 10, time_major), 10, time_major)
    if between == "turn":
        return g.lstm(g.transpose(x, (1, 0, 2)), 10, not time_major)
    return g.lstm(g.fully_connected(x, 10, keep_dims=True) if between == "dense" else x, 10, time_major)


@case(reader=["last", "flat", "mask", "both_ways"], batch=[1, 2])
def lstm_in_a_network(g, reader, batch):
    """After a convolution, and before what classifiers and noise suppressors put behind it."""
    x = g.reshape(g.conv2d(g.input((batch, 4, 3, 2)), 4, 3, activation="relu"), (batch, 4, 12))
    y = g.lstm(x, 12)
    if reader == "mask":
        return g.mul(x, g.activation(g.fully_connected(y, 12, keep_dims=True), "logistic"))
    if reader == "both_ways":
        return g.concatenation([y, g.reverse_v2(g.lstm(g.reverse_v2(x, [1]), 12, like=y), [1])])
    return g.fully_connected(
        g.strided_slice(y, np.s_[:, -1]) if reader == "last" else g.reshape(y, (batch, -1)), 8
    )


@case(shape={"long": (1, 40, 8, 8), "wide": (1, 1, 257, 128), "batched": (17, 2, 8, 8)})
def large_lstm(g, shape):
    """Many steps, many weights or many rows."""
    return g.lstm(_sequence(g, *shape[:3]), shape[3])


@case(
    batch=[1, 2, 3],
    units=[5, 16, 33],
    memory=[1, 2, 8, 17],
    rank=[1, 2, 3],
    depth=[3, 20],
    bias=[True, False],
    where=lambda memory, batch: memory > 1 or batch == 2,
    cover=2,
    smoke=[{"batch": 2, "memory": 2, "rank": 2}],
)
def svdf_shapes(g, batch, units, memory, rank, depth, bias):
    """Each filter of each row keeps its last results. The RELU that SVDF states is not applied."""
    return g.svdf(g.input((batch, depth), "uniform"), units, memory, rank, bias)


@case(source=[-128, 0, 127], result=[-128, 0, 90], cover=1)
def svdf_zero_points(g, source, result):
    """The zero points of the input and the output. The state has none."""
    return g.svdf(g.input((2, 12), "uniform", zero_point=source), 16, zero_point=result)


@case(between=["nothing", "dense"], batch=[1, 2])
def stacked_svdfs(g, between, batch):
    """As keyword spotters stack them, with states of one shape."""
    x = g.input((batch, 16), "uniform")
    for _ in range(3):
        x = g.svdf(x, 16, 3)
        x = g.fully_connected(x, 16) if between == "dense" else x
    return x


@case
def every_kind_of_state(g):
    """A delay line, an LSTM and an SVDF in one model."""
    x = g.lstm(g.delay_line(g.input((2, 1, 6)), 2), 8)
    return g.svdf(g.reshape(x, (2, -1)), 10, 3)
