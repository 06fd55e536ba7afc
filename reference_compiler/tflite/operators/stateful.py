"""Operators with state: the recurrent ones, and those on resource variables."""

from functools import partial

from reference_compiler.tflite.model import Operator, Shape
from reference_compiler.tflite.operators.description import (
    INPUT,
    PLAIN_TYPES,
    Description,
    Operand,
    Option,
    Role,
    ScaleRule,
    Trait,
    fused_activation,
)
from reference_compiler.tflite.operators.geometry import require

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
RECURRENT = (LSTM, "SVDF")
GATES = ("input", "forget", "cell", "output")


def _for_gates(
    pattern: str, role: Role, gates: tuple[str, ...] = GATES, needed: bool = True
) -> list[Operand]:
    """An LSTM may couple its input gate to its forget gate, and then has no operands for it."""
    return [Operand(pattern.format(gate), role, optional=not needed or gate == "input") for gate in gates]


_LSTM_OPERANDS = (
    INPUT,
    *_for_gates("input_to_{}", Role.WEIGHTS),
    *_for_gates("recurrent_to_{}", Role.WEIGHTS),
    *_for_gates("cell_to_{}", Role.WEIGHTS, ("input", "forget", "output"), needed=False),
    *_for_gates("{}_bias", Role.BIAS),
    Operand("projection", Role.WEIGHTS, optional=True),
    Operand("projection_bias", Role.BIAS, optional=True),
    Operand("output_state", Role.STATE),
    Operand("cell_state", Role.STATE),
    *_for_gates("{}_layer_norm", Role.WEIGHTS, needed=False),
)


def _lstm_shapes(operator: Operator) -> tuple[Shape]:
    named = {
        each.name: tensor for each, tensor in zip(_LSTM_OPERANDS, operator.slots, strict=False) if tensor
    }
    source, recurrent = named["input"].shape, named["recurrent_to_output"].shape
    if operator.options["diagonal_recurrent_tensors"]:
        outputs = cells = named["recurrent_to_output"].size
    else:
        require(len(recurrent) == 2, f"the weights must have rank 2, not shape {recurrent}")
        cells, outputs = recurrent
    require(len(source) == 3, f"the input must have rank 3, not shape {source}")
    batch = source[operator.options["time_major"]]
    for gate in GATES:
        wanted = {
            f"input_to_{gate}": (cells, source[2]),
            f"recurrent_to_{gate}": recurrent,
            f"{gate}_bias": (cells,),
        }
        for name in wanted.keys() & named.keys():
            require(named[name].shape == wanted[name], f"its {name} must have shape {wanted[name]}")
    require(
        "projection" in named or cells == outputs, "without a projection, the recurrent weights are square"
    )
    for name, width in (("output_state", outputs), ("cell_state", cells)):
        require(named[name].size == batch * width, f"its {name} must hold {batch}×{width} values")
    return ((*source[:2], outputs),)


def _svdf_shapes(operator: Operator) -> tuple[Shape]:
    source, features, times, *bias, state = operator.inputs
    rank = operator.options["rank"]
    require(
        all(len(tensor.shape) == 2 for tensor in (source, features, times)),
        "its input and weights must have rank 2",
    )
    (batch, depth), (filters, memory) = source.shape, times.shape
    require(features.shape == (filters, depth), f"its feature weights must have shape {(filters, depth)}")
    require(rank > 0 and filters % rank == 0, f"{filters} filters do not divide by a rank of {rank}")
    require(
        all(each.size == filters // rank for each in bias), f"its bias must have {filters // rank} values"
    )
    require(
        state.shape == (batch, filters * memory), f"its state must have shape {(batch, filters * memory)}"
    )
    return ((batch, filters // rank),)


def _as_stated(operator: Operator) -> tuple[Shape, ...]:
    return (operator.output.shape if operator.outputs else (),)


_HANDLE = Operand("handle", Role.STATE)
_recurrent = partial(Description, family="recurrent", dtypes=("int8",), traits=Trait.STATEFUL)
_variable = partial(
    Description, family="variable", scale=ScaleRule.NONE, traits=Trait.STATEFUL | Trait.CHANGES_TYPE
)
_bookkeeping = partial(_variable, operands=(), dtypes=())

DESCRIPTIONS = (
    _recurrent(
        LSTM,
        shapes=_lstm_shapes,
        operands=_LSTM_OPERANDS,
        options_type=71,
        options=(
            fused_activation(0),
            Option("cell_clip", 1, 0.0),
            Option("proj_clip", 2, 0.0),
            Option("time_major", 3, False),
            Option("asymmetric_quantize_inputs", 4, False),
            Option("diagonal_recurrent_tensors", 5, False),
        ),
        stored_operands=len(_LSTM_OPERANDS),
    ),
    # In integers it must state a RELU, which the kernel then does not apply.
    _recurrent(
        "SVDF",
        shapes=_svdf_shapes,
        operands=(
            INPUT,
            Operand("feature_weights", Role.WEIGHTS),
            Operand("time_weights", Role.WEIGHTS),
            Operand("bias", Role.BIAS, optional=True),
            Operand("state", Role.STATE),
        ),
        options_type=6,
        options=(Option("rank", 0), fused_activation(1), Option("asymmetric_quantize_inputs", 2, False)),
    ),
    _bookkeeping(
        "VAR_HANDLE",
        shapes=_as_stated,
        options_type=111,
        options=(Option("container", 0, ""), Option("shared_name", 1, "")),
    ),
    _variable(
        "READ_VARIABLE", shapes=_as_stated, operands=(_HANDLE,), options_type=112, plain_types=PLAIN_TYPES
    ),
    _variable(
        "ASSIGN_VARIABLE",
        shapes=lambda _: (),
        operands=(_HANDLE, INPUT),
        options_type=113,
        plain_types=PLAIN_TYPES,
    ),
    _bookkeeping("CALL_ONCE", shapes=lambda _: (), options_type=103),
)
