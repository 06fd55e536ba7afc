"""Random one-operator models for comparing the hypotheses with a real runtime.

They owe nothing to the suite's builder, and favour what that avoids or rarely meets: odd ratios, exact ties,
clamped outputs and every input code.
"""

import math
import random
from dataclasses import replace

import numpy as np

from reference_compiler.tflite.model import Model, Operator, Quantization, Tensor
from reference_compiler.tflite.operators import DESCRIPTIONS, fixed_quantization, output_shapes, with_defaults
from reference_compiler.tflite.operators.indexing import index_bounds
from reference_compiler.tflite.operators.stateful import LSTM
from reference_compiler.tflite.state import has_state
from tests.reference_compiler.tflite.samples import delay

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")


class Sampler:
    def __init__(self, name, dtype, seed, packs=False):
        self.name, self.dtype, self.packs = name, dtype, packs
        self.random = random.Random(f"{name} {dtype} {seed}")
        self.arrays = np.random.RandomState(self.random.getrandbits(32))
        self.choice, self.integer = self.random.choice, self.random.randint
        self.style = self.choice(("odd", "odd", "odd", "binary", "decimal", "ties", "ties"))

    def scale(self, about, spread=2.0):
        scale = about * spread ** self.random.uniform(-1, 1)
        if self.style == "binary":
            return 2.0 ** round(math.log2(scale))
        return float(f"{scale:.0e}") if self.style == "decimal" else scale

    def grid(self, reach, dtype=None, spread=2.0):
        """A quantisation whose codes span about ±reach."""
        dtype = dtype or self.dtype
        if dtype == "bool" or (dtype == "int32" and self.name != "QUANTIZE"):
            return None
        if dtype in ("int16", "int32") or self.name in ("NEG", "SCATTER_ND"):
            return Quantization.per_tensor(self.scale(reach / 32768, spread), 0)
        offset = self.choice(
            (0, -128, 127, self.integer(-128, 127), self.integer(-30, 30), self.integer(-30, 30))
        )
        return Quantization.per_tensor(self.scale(reach / 128, spread), offset + 128 * (dtype == "uint8"))

    def output(self, reach, unit, dtype=None):
        """For ties, its scale is a small multiple of `unit`, the scale that the kernel computes in."""
        grid = self.grid(reach, dtype)
        if self.style != "ties" or grid is None:
            return grid
        multiple = self.choice((1, 1, 1.5, 1.25)) * 2.0 ** round(math.log2(grid.scales[0] / unit))
        return Quantization.per_tensor(unit * multiple, grid.zero_points[0])

    def codes(self, shape, dtype):
        if dtype == "bool":
            return self.arrays.random_sample(shape) < np.array(self.choice((0.1, 0.5, 0.9)))
        limits = np.iinfo("int16" if dtype == "int32" else dtype)
        # Ties are rare among the products of large values.
        narrowing = 64 if self.style == "ties" and limits.bits == 16 else 1
        return np.array(self.arrays.randint(limits.min, limits.max + 1, shape) // narrowing, dtype)

    def tensor(self, shape, reach=4.0, spread=4.0):
        return Tensor("x", tuple(shape), self.dtype, self.grid(reach, spread=spread))

    def shape(self, rank=None, largest=6):
        return tuple(self.integer(1, largest) for _ in range(rank or self.integer(1, 4)))

    def image(self):
        return self.tensor((self.integer(1, 2), self.integer(5, 12), self.integer(5, 12), self.integer(1, 8)))

    def window(self):
        return {
            "padding": self.choice(("SAME", "VALID")),
            "stride_h": self.integer(1, 3),
            "stride_w": self.integer(1, 3),
            "fused_activation_function": self.choice(ACTIVATIONS),
        }

    def operator(self, inputs, quantization, output_dtype=None, **options):
        options = with_defaults(self.name, options)
        shapes = output_shapes(Operator(self.name, tuple(inputs), (), options))
        outputs = tuple(Tensor("y", shape, output_dtype or self.dtype, quantization) for shape in shapes)
        return Operator(self.name, tuple(inputs), outputs, options)


def parameter(values):
    data = np.array(values, np.int32)
    return Tensor("parameter", data.shape, "int32", data=data)


def reach_of(tensor):
    return tensor.scale * (32768 if tensor.dtype in ("int16", "int32") else 128)


def weighted(s, source, shape, axis, depth, **options):
    dtype = "uint8" if s.dtype == "uint8" else "int8"
    count = shape[axis] if dtype == "int8" and s.choice((True, False)) else 1
    scales = tuple(float(np.float32(s.scale(0.004))) for _ in range(count))
    zero_points = (s.integer(100, 150),) if dtype == "uint8" else (s.choice((0, 0, 0, 3)),) * count
    codes = s.codes(shape, dtype).clip(-127 if dtype == "int8" else 0)
    codes = codes >> 4 if s.packs else codes
    inputs = [
        source,
        Tensor("weights", shape, dtype, Quantization(scales, zero_points, axis), codes, packed=s.packs),
    ]
    bias_type = s.choice(("int64", "int64", "int32")) if s.dtype == "int16" else "int32"
    if s.dtype == "int16" and s.name != "DEPTHWISE_CONV_2D" and (bias_type == "int32" or s.integer(0, 1)):
        options["quantized_bias_type"] = bias_type.upper()
    if s.name == "CONV_2D" or s.integer(0, 3):
        products = tuple(float(np.float32(scale * source.scale)) for scale in scales)
        values = s.arrays.randint(-5000, 5000, shape[axis]).astype(bias_type)
        inputs.append(Tensor("bias", values.shape, bias_type, Quantization(products, (0,) * count), values))
    if s.name == "TRANSPOSE_CONV":
        inputs = [options.pop("output_shape"), inputs[1], source, *inputs[2:]]
    return s.operator(
        inputs,
        s.output(reach_of(source) * 0.4 * math.sqrt(depth) / 16**s.packs, source.scale * scales[0]),
        **options,
    )


def convolution(s):
    source, kernel = s.image(), (s.integer(1, 3), s.integer(1, 3))
    channels = source.shape[3]
    options = s.window() | {"dilation_h_factor": s.integer(1, 2), "dilation_w_factor": s.integer(1, 2)}
    if s.name == "DEPTHWISE_CONV_2D":
        multiplier = s.integer(1, 3)
        shape = (1, *kernel, channels * multiplier)
        return weighted(s, source, shape, 3, math.prod(kernel), depth_multiplier=multiplier, **options)
    groups = s.choice((1, 2)) if channels % 2 == 0 else 1
    shape = (groups * s.integer(1, 12), *kernel, channels // groups)
    return weighted(s, source, shape, 0, math.prod(shape[1:]), **options)


def transpose_convolution(s):
    source, kernel, options, filters = (
        s.image(),
        (s.integer(1, 4), s.integer(1, 4)),
        s.window(),
        s.integer(1, 6),
    )
    strides = options["stride_h"], options["stride_w"]
    size = [
        (length - 1) * stride + (taps if options["padding"] == "VALID" else s.integer(1, stride))
        for length, stride, taps in zip(source.shape[1:3], strides, kernel, strict=True)
    ]
    options["output_shape"] = parameter([source.shape[0], *size, filters])
    return weighted(s, source, (filters, *kernel, source.shape[3]), 0, source.shape[3] * 2, **options)


def fully_connected(s):
    depth = s.integer(1, 40)
    source = s.tensor((s.integer(1, 200), depth))
    return weighted(
        s, source, (s.integer(1, 64), depth), 0, depth, fused_activation_function=s.choice(ACTIVATIONS)
    )


def batch_matmul(s):
    rows, depth, columns = s.shape(3, 48)
    adj_x, adj_y = s.choice((True, False)), s.choice((True, False))
    left = s.tensor((s.integer(1, 3), 1, *((depth, rows) if adj_x else (rows, depth))))
    right = s.tensor((s.integer(1, 3), *((columns, depth) if adj_y else (depth, columns))))
    reach = reach_of(left) * reach_of(right) * math.sqrt(depth)
    return s.operator([left, right], s.output(reach, left.scale * right.scale), adj_x=adj_x, adj_y=adj_y)


def pool(s):
    source = s.image()
    size = {"filter_height": s.integer(1, 5), "filter_width": s.integer(1, 5)}
    return s.operator([source], source.quantization, **size, **s.window())


def binary(s):
    full = (2, s.integer(8, 24), s.integer(8, 24), s.integer(1, 16))
    partial = tuple(s.choice((size, 1)) for size in full)[s.integer(0, 3) :]
    shapes = s.choice([(full, full), (full, partial), (partial, full)][: 2 if s.name == "PRELU" else 3])
    first, second = (s.tensor(shape, 2.0) for shape in shapes)
    if not s.integer(0, 3) or (s.dtype == "int16" and s.name.startswith(("LESS", "GREATER"))):
        second = Tensor("x", second.shape, s.dtype, first.quantization)
    if s.name == "PRELU" and s.dtype == "int16":
        second = Tensor("alpha", second.shape, "int8", s.grid(1.0, "int8"))
    a, b = reach_of(first), reach_of(second)
    reach = {"MUL": a * b, "SQUARED_DIFFERENCE": (a + b) ** 2, "PRELU": a * max(b, 1)}.get(s.name, a + b)
    if s.name in ("MINIMUM", "MAXIMUM"):
        return s.operator([first, second], first.quantization)
    if s.name == "DIV":
        grid = s.output(8 * a / (b or 1), first.scale / (second.scale or 1))
        return s.operator([first, second], grid, fused_activation_function=s.choice(ACTIVATIONS))
    if DESCRIPTIONS[s.name].family in ("comparison", "logic"):
        return s.operator([first, second], None, "bool")
    grid = s.output(reach, first.scale * (1 if s.name in ("ADD", "SUB") else second.scale))
    if s.name not in ("ADD", "SUB", "MUL"):
        return s.operator([first, second], grid)
    options = {"fused_activation_function": s.choice(ACTIVATIONS)}
    if s.name != "MUL":
        # ADD's kernel for powers of two aborts if it has to broadcast.
        options["pot_scale_int16"] = s.choice((True, False)) and (s.name == "SUB" or shapes[0] == shapes[1])
    return s.operator([first, second], s.choice((grid, grid, first.quantization)), **options)


def unary(s):
    source = s.tensor(
        (256, 256) if s.dtype in ("int16", "int32") else (1, 256), 2.0 if s.name == "EXP" else 4.0
    )
    reach, options = reach_of(source), {}
    if s.name in ("LOGISTIC", "TANH"):
        return s.operator([source], fixed_quantization(s.name, s.dtype))
    if s.name == "QUANTIZE":
        dtype = s.choice(
            {"int8": ("int8", "uint8", "int16"), "uint8": ("int8", "uint8", "int16")}.get(
                s.dtype, ("int8", "int16", "int32")
            )
        )
        return s.operator([source], s.output(reach, source.scale, dtype), dtype)
    if s.name in ("NEG", "LOGICAL_NOT"):
        return s.operator([source], source.quantization)
    if s.name == "CAST":
        dtype = s.choice(("int8", "uint8", "int16", "int32", "bool"))
        return s.operator([source], s.grid(4.0, dtype), dtype)
    if s.name == "DEQUANTIZE":
        return s.operator([source], None, "float32")
    if s.name == "LEAKY_RELU":
        options["alpha"] = float(
            np.float32(s.choice((0.1, 0.2, 0.5, 0, 1, 1.7, -0.3, -0.75, -1.5, s.random.random())))
        )
    if s.name == "GELU":
        options["approximate"] = s.choice((True, False))
    if source.quantization is None:
        return s.operator([source], None)
    reach = {"EXP": math.exp(reach), "RSQRT": 4 / math.sqrt(reach), "LOG": 4.0}.get(s.name, reach)
    unit = 1 / math.sqrt(source.scale) if s.name == "RSQRT" else source.scale * abs(options.get("alpha") or 1)
    if s.name == "HARD_SWISH":
        # Its multiplier is rounded to 16 bits, so that is where the tie has to be.
        unit *= 32768 / (s.integer(16384, 32766) + 0.5)
    same = s.name != "EXP" and not s.integer(0, 4)
    return s.operator([source], source.quantization if same else s.output(reach, unit), **options)


def quantize(s):
    if s.integer(0, 3):
        return unary(s)
    return s.operator([Tensor("x", (1, 1201), "float32")], s.grid(4.0))


def softmax(s):
    source = s.tensor((64, s.integer(1, 60)), spread=8.0)
    dtype = s.choice((s.dtype, s.dtype, "int16")) if s.dtype == "int8" else s.dtype
    grid = (
        fixed_quantization("SOFTMAX", dtype) if dtype == s.dtype else Quantization.per_tensor(2**-16, -32768)
    )
    return s.operator([source], grid, dtype, beta=float(np.float32(s.choice((1, 1, 0.5, 0.3, 1.7)))))


def reduction(s):
    source = s.tensor(s.shape(s.choice((2, 3, 4, 4, 4)), 12))
    rank = len(source.shape)
    axes = [s.integer(-rank, rank - 1) for _ in range(s.integer(1, 2))]
    if s.name == "ARG_MAX":
        return s.operator([source, parameter(axes[:1])], None, "int32", output_type="INT32")
    if rank == 4 and s.choice((True, False)):
        axes = [1, 2]
    rescales = s.name in ("MEAN", "SUM") and s.integer(0, 2)
    grid = (
        s.output(reach_of(source) * (4 if s.name == "SUM" else 0.7), source.scale)
        if rescales
        else source.quantization
    )
    return s.operator([source, parameter(axes)], grid, keep_dims=s.choice((True, False)))


def resize(s):
    source = s.tensor((s.integer(1, 2), *s.shape(2, 14), s.integer(1, 8)))
    options = s.choice(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    return s.operator([source, parameter(s.shape(2, 40))], source.quantization, **options)


def concatenation(s):
    first = s.tensor(s.shape(3, 12))
    rescales = s.dtype == "uint8" and s.choice((True, False))
    second = Tensor("x", first.shape, s.dtype, s.output(4.0, first.scale) if rescales else first.quantization)
    return s.operator([first, second], first.quantization, axis=s.integer(-3, 2))


def movement(s):
    source = s.tensor((s.integer(2, 3), 4, 6, 4))
    twin = Tensor("x", source.shape, s.dtype, source.quantization)
    axis, widths = s.integer(-3, -1), parameter(s.arrays.randint(0, 2, (4, 2)))
    value = Tensor("value", (1,), s.dtype, source.quantization, s.codes((1,), s.dtype))
    bounds = [parameter(values) for values in ([0, 3, -5, 1], [2, 0, -1, 4], [1, -1, 2, s.integer(1, 2)])]
    masks = {f"{mask}_mask": s.integer(0, 15) for mask in ("begin", "end")} | {
        "shrink_axis_mask": s.integer(0, 1)
    }
    if s.name == "SQUEEZE":
        source = s.tensor((3, 1, 4, 1))
    inputs, options = {
        "RESHAPE": ([source, parameter([-1, 8])], {}),
        "SQUEEZE": ([source], {}),
        "EXPAND_DIMS": ([source, parameter(axis)], {}),
        "TRANSPOSE": ([source, parameter(s.arrays.permutation(4))], {}),
        "SPLIT": ([parameter(axis), source], {"num_splits": 2}),
        "SPLIT_V": ([source, parameter([1, -1, 2]), parameter(axis)], {"num_splits": 3}),
        "SLICE": ([source, parameter([0, 1, s.integer(0, 3), 2]), parameter([1, -1, 2, 2])], {}),
        "STRIDED_SLICE": ([source, *bounds], masks),
        "PACK": ([source, twin], {"values_count": 2, "axis": axis}),
        "UNPACK": ([source], {"num": source.shape[axis], "axis": axis}),
        "PAD": ([source, widths], {}),
        "PADV2": ([source, widths, value], {}),
        "MIRROR_PAD": ([source, widths], {"mode": s.choice(("REFLECT", "SYMMETRIC"))}),
        "TILE": ([source, parameter(s.shape(4, 2))], {}),
        "REVERSE_V2": ([source, parameter([axis])], {}),
        "DEPTH_TO_SPACE": ([source], {"block_size": 2}),
        "SPACE_TO_DEPTH": ([source], {"block_size": 2}),
        "FILL": ([parameter(source.shape), replace(source, shape=())], {}),
        "BROADCAST_TO": ([replace(source, shape=(4, 1, 4)), parameter(source.shape)], {}),
    }[s.name]
    return s.operator(inputs, source.quantization, **options)


def blocks(s):
    block = s.shape(s.integer(1, 2), 3)
    edges, plane = s.arrays.randint(0, 3, (len(block), 2)), np.add(s.shape(len(block), 4), 4)
    batch = s.integer(1, 2)
    if s.name == "SPACE_TO_BATCH_ND":
        plane = plane * block - edges.sum(axis=1)
    else:
        batch *= math.prod(block)
    source = s.tensor((batch, *plane.tolist(), s.integer(1, 5)))
    return s.operator([source, parameter(block), parameter(edges)], source.quantization)


def select(s):
    first = s.tensor(s.shape())
    shapes = first.shape, s.choice((first.shape, first.shape, first.shape[:1], ()))
    if s.name == "SELECT_V2":
        shapes = (tuple(s.choice((n, n, 1)) for n in first.shape)[s.integer(0, 1) :] for _ in range(2))
    shape, condition = shapes
    return s.operator(
        [Tensor("c", condition, "bool"), first, replace(first, shape=shape)], first.quantization
    )


def gather(s):
    source = s.tensor(s.shape())
    axis = s.integer(0, len(source.shape) - 1)
    shared = s.choice((0, s.integer(0, axis)))
    indices = Tensor("indices", source.shape[:shared] + s.shape(2)[s.integer(0, 2) :], "int32")
    axis -= s.choice((0, len(source.shape)))
    return s.operator([source, indices], source.quantization, axis=axis, batch_dims=shared)


def scatter(s):
    shape, outer = s.shape(), s.shape(s.integer(1, 2))
    depth = s.integer(1, len(shape))
    updates, indices = s.tensor(outer + shape[depth:]), Tensor("indices", (*outer, depth), "int32")
    return s.operator([indices, updates, parameter(shape)], updates.quantization)


def learned(s, shape, dtype, scale):
    codes = s.codes(shape, dtype).clip(-127 if dtype == "int8" else -32767)
    return Tensor("weights", shape, dtype, Quantization.per_tensor(scale, 0), codes)


def lstm(s):
    (batch, steps), (depth, cells), time_major = s.shape(2, 4), s.shape(2, 12), s.choice((True, False))
    source = s.tensor((steps, batch, depth) if time_major else (batch, steps, depth), 2.0)
    grid, cell_grid = s.grid(1.0, spread=1.2), Quantization.per_tensor(2.0 ** s.integer(-15, -9), 0)
    matrices = [learned(s, (cells, n), "int8", s.scale(0.005)) for n in (depth, cells) for _ in range(4)]
    biases = [learned(s, (cells,), "int32", source.scale * each.scale) for each in matrices[:4]]
    hidden = Tensor("hidden", (batch, cells), s.dtype, grid, variable=True)
    cell = Tensor("cell", (batch, cells), "int16", cell_grid, variable=True)
    options = {"time_major": time_major, "cell_clip": s.choice((0.0, 10.0, 0.75))}
    return Operator(
        LSTM,
        (source, *matrices, *biases, hidden, cell),
        (Tensor("y", (*source.shape[:2], cells), s.dtype, grid),),
        with_defaults(LSTM, {"fused_activation_function": "TANH", **options}),
        omitted=frozenset((9, 10, 11, 16, 17)),
        intermediates=(*[Tensor("", (0,), "float32")] * 4, Tensor("", (0,), s.dtype, grid)),
    )


def svdf(s):
    (batch, rank), (depth, units), memory = s.shape(2, 3), s.shape(2, 12), s.integer(1, 5)
    source = s.tensor((batch, depth), 2.0)
    features = learned(s, (units * rank, depth), "int8", s.scale(0.005))
    times = learned(s, (units * rank, memory), "int16", s.scale(2**-12))
    times = replace(times, data=times.data // 16)
    state = Tensor("state", (batch, units * rank * memory), "int16", s.grid(6.0, "int16"), variable=True)
    bias = learned(s, (units,), "int32", state.scale * times.scale)
    grid = s.output(4.0, state.scale * times.scale)
    operator = s.operator(
        [source, features, times, bias, state], grid, rank=rank, fused_activation_function="RELU"
    )
    return (
        operator
        if s.integer(0, 3)
        else replace(operator, inputs=(source, features, times, state), omitted=frozenset({3}))
    )


GENERATORS = {
    name: generator
    for generator, names in {
        convolution: "CONV_2D DEPTHWISE_CONV_2D",
        transpose_convolution: "TRANSPOSE_CONV",
        fully_connected: "FULLY_CONNECTED",
        batch_matmul: "BATCH_MATMUL",
        pool: "AVERAGE_POOL_2D MAX_POOL_2D",
        reduction: "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_ALL REDUCE_ANY ARG_MAX",
        binary: "ADD SUB MUL SQUARED_DIFFERENCE MINIMUM MAXIMUM PRELU DIV LOGICAL_AND LOGICAL_OR"
        " EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
        unary: "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU LOGISTIC TANH HARD_SWISH GELU ELU EXP LOG"
        " RSQRT ABS DEQUANTIZE NEG CAST LOGICAL_NOT",
        quantize: "QUANTIZE",
        softmax: "SOFTMAX",
        resize: "RESIZE_NEAREST_NEIGHBOR RESIZE_BILINEAR",
        concatenation: "CONCATENATION",
        movement: "RESHAPE SQUEEZE EXPAND_DIMS TRANSPOSE SPLIT SPLIT_V SLICE STRIDED_SLICE PACK UNPACK"
        " PAD PADV2 MIRROR_PAD TILE REVERSE_V2 DEPTH_TO_SPACE SPACE_TO_DEPTH FILL BROADCAST_TO",
        blocks: "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
        select: "SELECT SELECT_V2",
        gather: "GATHER",
        scatter: "SCATTER_ND",
        lstm: LSTM,
        svdf: "SVDF",
        None: "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE",
    }.items()
    for name in names.split()
}


def stimulus(s, tensor, operator):
    output = operator.outputs[0] if operator.outputs else None
    if tensor.name == "indices":
        return np.array(
            s.arrays.randint(0, 1000, tensor.shape or 1) % index_bounds(operator), "int32"
        ).reshape(tensor.shape)
    if s.name == "DIV":
        # The kernel is broken for a dividend of 0, and refuses a divisor's code of 0.
        codes, spare = s.codes(tensor.shape, tensor.dtype), 7 + (tensor.zero_point == 7)
        return np.where((codes == 0) | (codes == tensor.zero_point), spare, codes).astype(tensor.dtype)
    if s.name == "SCATTER_ND" and tensor.dtype != "bool":
        return s.codes(tensor.shape, tensor.dtype) // 16
    if tensor.dtype == "int32" and s.name in ("SQUARED_DIFFERENCE", "EQUAL", "NOT_EQUAL"):
        return s.codes(tensor.shape, "int32") // (2 if s.name == "SQUARED_DIFFERENCE" else 4096)
    if tensor.dtype == "float32":
        return (np.arange(-600, 601, dtype=np.float32) * np.float32(output.scale / 2)).reshape(tensor.shape)
    if GENERATORS[s.name] not in (unary, quantize) or tensor.dtype == "bool":
        return s.codes(tensor.shape, tensor.dtype)
    codes = np.arange(tensor.size) - (0 if tensor.dtype == "uint8" else tensor.size // 2)
    if s.name == "NEG":
        codes = codes.clip(1 - tensor.size // 2)
    if s.name in ("RSQRT", "LOG"):
        codes = np.maximum(codes, tensor.zero_point)
    return codes.astype(tensor.dtype).reshape(tensor.shape)


def sequence(name, dtype, seed, packs=False):
    """A model, and its runs: one, or a sequence if it has state. With `packs`, its weights are int4."""
    s = Sampler(name, dtype, seed, packs)
    if GENERATORS[name] is None:
        model = delay(dtype)
    else:
        operator = GENERATORS[name](s)
        inputs = tuple(tensor for tensor in operator.inputs if tensor.data is None and not tensor.variable)
        model = Model((operator,), inputs, operator.outputs)
    runs = range(6 if has_state(model) else 1)
    return model, [tuple(stimulus(s, x, model.operators[-1]) for x in model.inputs) for _ in runs]


def sample(name, dtype, seed):
    """A model, and one run of inputs for it."""
    model, runs = sequence(name, dtype, seed)
    return model, runs[0]
